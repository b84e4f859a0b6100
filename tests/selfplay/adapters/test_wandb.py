import json
import sys

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

from tests.helpers import TOYS, rows
from tests.toys import BATCH


@pytest.fixture
def offline(tmp_path, monkeypatch):
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    yield
    wandb.teardown()


def records(path):
    """Of a log that fits one block: a file header, and then for each a checksum, a length and a kind."""
    content, at = path.read_bytes(), 7
    while at < len(content):
        end = at + 7 + int.from_bytes(content[at + 4 : at + 6], "little")
        yield Record.FromString(content[at + 7 : end])
        at = end


def test_rows_and_the_config_are_logged_and_a_resume_keeps_its_run(dohyo, finished, tmp_path, offline):
    for iterations in (13, 15):
        dohyo(TOYS, f"--workdir={finished}", f"--config.total_steps={iterations * BATCH}", "--wandb=team/sumo")
    logged = [record for path in sorted(tmp_path.glob("wandb/offline-*/*.wandb")) for record in records(path)]
    runs = [record.run for record in logged if record.HasField("run")]
    assert len({(run.run_id, run.entity, run.project) for run in runs}) == 1
    assert (runs[0].entity, runs[0].project) == ("team", "sumo")
    assert {item.key: item.value_json for item in runs[0].config.update}["num_envs"] == "32"
    history = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in record.history.item}
        for record in logged
        if record.HasField("history")
    ]
    assert [(row["step"], row["agent/kl"]) for row in history] == [
        (r["step"], r["agent/kl"]) for r in rows(finished)[12:]
    ]


def test_without_the_extra_the_message_names_it(dohyo, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert "-m pip install 'wandb>=" in dohyo(TOYS, "--wandb=sumo", status=2)
