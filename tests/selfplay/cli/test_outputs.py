import json
import shutil
from pathlib import Path

import pytest

from arena import DohyoError
from arena.utils import archives
from selfplay.cli import outputs, playing
from selfplay.report import charts
from tests.helpers import ROOT
from tests.toys import BATCH

SHIPPED = ROOT / "selfplay" / "store" / "pretrained"
BRIEF = ("--episodes=1", "--config.task.seconds=0.1")


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def refusal(dohyo, *arguments):
    """The error of a command, which must have changed no file."""
    before = contents()
    error = dohyo(*arguments, status=2)
    assert contents() == before
    return error


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("test mine.npz --save=mine.npz", "isn't a replay"),
        (f"match still random --save=run/snapshots/{2 * BATCH}.npz", "belongs to the run"),
        ("match still random --save=run/snapshots/1.npz", "belongs to the run"),
        ("match still random --save=shortcut/1.npz", "belongs to the run"),
        ("match still random --save=run", "is a folder"),
        ("match still random --save=mine.npz/bouts.npz", "not a folder"),
        ("motion generated:walk --out=run/policy.npz", "belongs to the run"),
        ("motion generated:walk --out=run/motions/0.npz", "belongs to the run"),
        ("motion generated:walk --out=mine.npz", "isn't an imported clip"),
        ("tournament still random --csv=run/metrics.jsonl", "belongs to the run"),
        ("tournament still random --csv=study/episodes/00/table.csv", "belongs to the study"),
        ("tournament still random --csv=notes.csv", "isn't a tournament's table"),
        ("test still --sweep=mass=1,2 --plot=notes.png", "isn't a PNG"),
        ("render generated:walk --out=notes.mp4", "isn't an MP4"),
        ("export pusher --out=notes.onnx", "isn't an export"),
        ("report run --out=notes.html", "isn't a report"),
        ("report run --out=study/report.html", "belongs to the study"),
        ("report run other", "isn't a report"),
        ("teach --out=mine.npz", "isn't a guide"),
        ("teach --init_from=guide.npz", "which this command reads"),
        ("sweep --config=walk --workdir=.", "isn't a sweep's results"),
    ],
)
def test_an_output_that_would_lose_a_file_is_refused_before_any_work(dohyo, finished, monkeypatch, command, message):
    monkeypatch.setattr(playing, "_set_up", pytest.fail)
    shutil.copy(SHIPPED / "walk.npz", "mine.npz")
    shutil.copy(SHIPPED / "guide.npz", "guide.npz")
    for name in ("notes.csv", "notes.png", "notes.mp4", "notes.onnx", "notes.html", "report.html", "sweep.json"):
        Path(name).write_text("My notes")
    Path("shortcut").symlink_to(finished / "snapshots")
    Path("study").mkdir()
    Path("study/study.json").write_text(json.dumps({"kind": "study", "format": 1, "phases": []}))
    assert message in refusal(dohyo, *command.split())


def test_a_clip_replaces_an_earlier_one_but_none_that_it_is_made_from(dohyo):
    for _ in range(2):
        dohyo("motion", "generated:walk", "--out=clips/walk.npz")
    Path("clips/set.yaml").write_text("motions:\n- file: generated:walk\n- file: walk.npz")
    Path("link").symlink_to("clips")
    for source in ("clips/set.yaml", "link/walk.npz"):
        assert "which this command reads" in refusal(dohyo, "motion", source, "--out=clips/walk.npz")


def test_a_replay_replaces_an_earlier_one_but_not_the_bank(dohyo, finished):
    Path("run/bouts").write_bytes(archives.encode({"kind": "replay", "format": 1}, {}))
    dohyo("test", "still", *BRIEF, "--save=run/bouts")
    assert "this command reads" in refusal(dohyo, "test", "still", "--config.task.bank=run/bouts", "--save=run/bouts")


def test_an_export_replaces_an_earlier_one_but_not_its_source(dohyo):
    dohyo("export", "pusher")
    assert "which this command reads" in refusal(dohyo, "export", "policy.onnx")
    assert outputs.check("--out", "policy.onnx", outputs.EXPORT).name == "policy.onnx"


def test_a_table_and_a_report_replace_earlier_ones(dohyo, finished):
    dohyo("tournament", "run", "still", "--episodes=2", "--csv=table.csv")
    assert outputs.check("--csv", "table.csv", outputs.STANDINGS).exists()
    dohyo("report", "run", "--no_video", "--episodes=2", "--snapshots=2")
    assert outputs.check("--out", "run/report.html", outputs.PAGE).exists()


@pytest.mark.parametrize("kind", ["png", "svg", "pdf"])
def test_a_plot_replaces_an_earlier_one_or_an_empty_file(tmp_path, kind):
    path = tmp_path / f"plot.{kind}"
    for content in (b"", charts.responses("mass", {"return": [(1, 2, 1, 3)]}, kind)):
        path.write_bytes(content)
        assert outputs.check("--plot", path, *outputs.PLOTS) == path


def test_another_project_s_folder_is_not_taken_for_a_run(tmp_path):
    (tmp_path / "config.json").write_text('{"editor": "mine"}')
    assert outputs.check("--out", tmp_path / "motions" / "walk.npz", outputs.CLIP).name == "walk.npz"
    with pytest.raises(DohyoError, match=r"must end in \.npz"):
        outputs.check("--out", tmp_path / "config.json", outputs.CLIP)
