import base64
import os
import re

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from tests.helpers import ROOT, rows

SMALL = "--config.num_envs=4 --config.total_steps=512 --config.evaluation.every=0 --config.task.seconds=0.2"
SMALL += " --config.agent.unroll=32 --config.engine=native"
DISCONNECT = """
import os, pathlib, signal

def once(row):
    if row["step"] == 384 and not os.path.exists("dropped"):
        pathlib.Path("dropped").touch()
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_notebook_checks_trains_resumes_after_a_disconnect_plots_and_shows_a_match(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    (tmp_path / "disconnect.py").write_text(DISCONNECT)
    for name in ("launch.py", "agents.py"):  # The user's own files mustn't be imported in the place of Dohyo's.
        (tmp_path / name).write_text("raise SystemExit(9)")
    notebook = nbformat.read(ROOT / "notebooks" / "colab.ipynb", as_version=4)
    tagged = {tag: cell for cell in notebook.cells for tag in cell.metadata.get("tags", ())}
    flags = f"{SMALL} --config.report=False --hook=disconnect:once"
    tagged["parameters"].source += f"\nRUN, FLAGS, BOUTS, BOUTS_TO_WATCH = 'my drive/arena', {flags!r}, 2, 1"
    tagged["parameters"].source += "\nCHECK = False"
    resources = {"metadata": {"path": tmp_path}}
    with pytest.raises(CellExecutionError, match="status -9"):
        NotebookClient(notebook, resources=resources).execute()
    tagged["parameters"].source += "\nCHECK, CHECK_FLAGS = True, '--engines=native --worlds=8 --minutes=20'"
    NotebookClient(notebook, resources=resources).execute()

    checked = "".join(output.text for output in tagged["check"].outputs)
    assert re.search(r"native +ok .*training +ok .*resuming +ok .*Dohyo works on this machine", checked, re.DOTALL)
    assert "Resuming from step 128" in "".join(output.text for output in tagged["train"].outputs)
    assert [row["step"] for row in rows(tmp_path / "my drive" / "arena")] == [128, 256, 384, 512]
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in data for data in shown)
    assert b"ftyp" in base64.b64decode(re.search(r'base64,([^"]+)', shown[-1]["text/html"])[1])[:12]
