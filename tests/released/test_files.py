"""What the release stored opens whole, and its runs, sweeps and studies go on."""

import hashlib
import json
from pathlib import Path

import pytest

import selfplay
from selfplay.adapters import wandb
from selfplay.config import recipe_files
from selfplay.store.folder import RunFolder
from selfplay.store.players import load_trained
from selfplay.study.subjects import guide_file
from tests.helpers import ROOT
from tests.released import commands, contents
from tests.released.commands import RELEASE, dohyo
from tests.released.contents import losses

SHIPPED = json.loads((RELEASE / "interface.json").read_text())["shipped"]
FROZEN = {
    "data/run_format_1.zip": "220a3305d2cc5b4daa24991fb5043b2e202d6cac6c119d8dbae8c77d0bf68f87",
    "data/episode_format_1.h5": "bfc9a5e64b1a4fce25c1a936972f354cd78a42963ffaa09135f8740abbc7555e",
    "data/episode_format_1.jsonl": "34b3208c7c7987676da0da588451302ea801c0502b23e0a17e4087e64977f2d7",
    "released/e8b8dcf/files.zip": "ce7c662b49d3f8de817d3a6a9e73c06d233ff98de0402e9dd19e6eb9ede3bc58",
    "released/e8b8dcf/interface.json": "36552ca092eaeb47294b439df5510889c3b5992e6ad95d5cffc71dd3fc5c6c94",
    "released/e8b8dcf/python.md": "091d798426a2cb483e43db1accd22b9f681691dc35e1a9b3aec84530f08de190",
    "released/e8b8dcf/toys.py": "74c461179819e805d348ce0ef6815001f6fe1ab1e726dfdd9baa4e0532f1208d",
}


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_json(path):
    return json.loads(Path(path).read_text())


def read_run(workdir):
    return json.loads(json.dumps(contents.run(Path(workdir))))


@pytest.fixture(autouse=True)
def toy_tasks():
    """Some of the files name the tasks that this recipe registers."""
    recipe_files.load(RELEASE / "toys.py")


@pytest.mark.parametrize("name", FROZEN)
def test_what_the_release_wrote_has_not_been_regenerated(name):
    assert sha256(ROOT / "tests" / name) == FROZEN[name]


@pytest.mark.parametrize("pattern", contents.READERS)
def test_stored_files_open_whole(pattern, files):
    assert files[pattern]
    assert losses(files[pattern], contents.read_all(pattern)) == []


def test_the_comparison_of_contents_allows_only_new_keys():
    old = {"step": 7, "rows": [{"rate": 0.5}], "name": "sumo"}
    assert losses(old, old | {"added": 1, "rows": [{"rate": 0.5, "added": 1}]}) == []
    assert losses(old, {"step": 7, "rows": [{"rate": 0.51}]}) == ["/name is gone", "/rows/0/rate was 0.5, and is 0.51"]
    assert losses(old, old | {"rows": []}) == ["/rows was [{'rate': 0.5}], and is []"]


def test_the_command_that_began_a_run_of_the_default_recipe_resumes_it(files):
    before, pool = files["runs/*"]["runs/arena"], read_json("runs/arena/pool.json")["opponents"]
    assert (before["metrics"][-1]["task"], len(pool)) == ("sumo", 3)

    assert dohyo(commands.DEFAULT_RECIPE, commands.STOPPED)["step"] == 2 * commands.STOP_EVERY

    after = read_run("runs/arena")
    assert after["config"]["engine"] == "native"
    assert losses(before["config"], after["config"]) == []
    assert after["metrics"][: len(before["metrics"])] == before["metrics"]
    # The schedules go on as they did when the release itself resumed this run.
    scheduled = ("step", "stage", "task", "shaping", "agent/learning_rate", "pool/size")
    expected = [{key: row[key] for key in scheduled if key in row} for row in files["resumed"]["metrics"]]
    assert losses(expected, after["metrics"]) == []
    assert after["snapshots"] == files["resumed"]["snapshots"]
    for old, new in zip(pool, read_json("runs/arena/pool.json")["opponents"][: len(pool)], strict=True):
        assert losses({key: old[key] for key in ("serial", "step", "file", "parent", "wall_seconds")}, new) == []
        assert new["games"] >= old["games"]


@pytest.mark.parametrize("workdir", commands.RUNS)
def test_the_command_that_trained_a_run_takes_up_its_checkpoint(workdir, files):
    """The run is finished, so this checks the config and every array of the state, and trains no further."""
    before = files["runs/*"][workdir]
    assert dohyo(f"{commands.RUNS[workdir]} --workdir={workdir}")["step"] == before["metrics"][-1]["step"]
    assert losses(before, read_run(workdir)) == []


@pytest.mark.parametrize("workdir", ["runs/league", "runs/ase"])
def test_a_finished_run_can_be_extended(workdir, files):
    before = files["runs/*"][workdir]
    steps = 2 * before["metrics"][-1]["step"]
    assert dohyo(f"--workdir={workdir} --config.total_steps={steps}")["step"] == steps
    after = read_run(workdir)
    assert losses(before["config"] | {"total_steps": steps}, after["config"]) == []
    assert after["metrics"][: len(before["metrics"])] == before["metrics"]


def test_a_run_keeps_its_place_in_weights_and_biases(files):
    stored = read_json("runs/ppo/wandb.json")["id"]
    assert wandb._identity(RunFolder("runs/ppo")) == stored


def test_a_stored_robot_plays_without_its_file(files):
    assert dohyo("test policies/robot.npz --episodes=2 --config.task.seconds=0.1")["num_eps"] == 2


def test_a_sweep_finds_its_runs_and_gives_the_same_means(files):
    """Intervals aren't compared, here or in a study, because a release may estimate them better."""
    (stored,) = read_json("sweep/sweep.json")["cells"]
    expected = {key: stored[key] for key in ("settings", "runs", "step", "iqm")}
    assert losses([expected], dohyo(commands.SWEEP)["cells"]) == []
    assert losses(files["sweep/*/seed_*"], contents.read_all("sweep/*/seed_*")) == []


@pytest.mark.parametrize("workdir", commands.STUDIES)
def test_a_study_reports_the_same_means(workdir, files):
    expected = {
        name: phase | {"measures": {figure: {"mean": each["mean"]} for figure, each in phase["measures"].items()}}
        for name, phase in read_json(f"{workdir}/report.json")["phases"].items()
    }
    assert losses(expected, dohyo(f"study --workdir={workdir}")["phases"]) == []


def test_a_study_takes_more_episodes(files):
    workdir = "studies/jsonl"
    report = dohyo(f"{commands.STUDIES[workdir]} --workdir={workdir} --episodes=3")
    assert [phase["episodes"] for phase in report["phases"].values()] == [3, 3]
    kept = [episode for episode in contents.read_all("studies/*")[workdir]["episodes"] if episode["number"] < 2]
    assert losses(files["studies/*"][workdir]["episodes"], kept) == []


@pytest.mark.parametrize("stem", SHIPPED)
def test_a_shipped_policy_is_unchanged_or_kept_under_name_v1(stem):
    candidates = [path for name in (stem, f"{stem}-v1") for path in Path(selfplay.__file__).parent.rglob(f"{name}.npz")]
    released = [path for path in candidates if sha256(path) == SHIPPED[stem]]
    assert released, f"To replace {stem}.npz, keep the released file as {stem}-v1.npz, under a name that ends in -v1."
    prefix, path = "" if stem == "pusher" else "pretrained:", released[0]
    if stem in ("guide", "two_faced"):
        assert guide_file(prefix + path.stem) == path
        assert guide_file(prefix + stem).exists()
    else:
        assert contents.policy(prefix + path.stem) == contents.policy(path)
        assert load_trained(prefix + stem).task["name"] == load_trained(str(path)).task["name"]
