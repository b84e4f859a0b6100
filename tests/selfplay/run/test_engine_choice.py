"""The engines that a run trains, resumes and evaluates on. The accelerator and the engines' speeds are made up."""

from types import SimpleNamespace

import jax
import pytest

import arena
from arena import DohyoError
from arena.engines import choice, speeds
from arena.motion import clip
from selfplay import Trainer, train
from selfplay.cli import playing
from selfplay.cli.main import run
from selfplay.config.recipes import resolve
from selfplay.report import bouts
from selfplay.run import loop, opening
from selfplay.store.folder import Record, RunFolder
from selfplay.store.players import load_trained
from selfplay.training import engines
from selfplay.utils import devices
from tests import toys

TWO_STAGES = [{"task": {"name": "stand"}}, {}]


@pytest.fixture
def timed(monkeypatch):
    """An accelerator on which `simd` is the quickest that can run a scene, and then `mjx`. Lists the timed scenes."""
    scenes = []

    def speed_of(name, scene, worlds):
        scenes.append(scene)
        is_refused = name == "simd" and scene.physics.solver == "cg"
        return 0 if is_refused else {"simd": 3, "mjx": 2}.get(name, 1)

    monkeypatch.setattr(choice, "_chosen", {})
    monkeypatch.setattr(choice, "find_obstacle", {"warp": "It isn't installed."}.get)
    monkeypatch.setattr(speeds, "speed_of", speed_of)
    for module in (choice, engines):
        monkeypatch.setattr(module, "on_accelerator", lambda: True)
    return scenes


def engines_of(folder, **settings):
    plan = opening.plan_run(RunFolder(folder), toys.recipe("sumo", engine="auto", **settings), None)
    return [trainer.task.engine_name for trainer in loop._build_trainers(RunFolder(folder), plan, plan.record.config)]


def test_only_the_last_stage_is_timed_and_all_take_its_engine(timed, tmp_path):
    assert engines_of(tmp_path, stages=TWO_STAGES) == ["simd", "simd"]
    assert {scene.num_players for scene in timed} == {2}


def test_a_stage_that_can_t_run_the_last_one_s_engine_picks_for_all(timed, tmp_path):
    stages = [{"task": {"name": "stand", "physics": {"solver": "cg"}}}, {}]
    assert engines_of(tmp_path, stages=stages) == ["mjx", "mjx"]


def test_on_a_cpu_such_a_stage_puts_all_on_native(tmp_path):
    stages = [{"task": {"name": "stand", "physics": {"solver": "cg"}}}, {}]
    assert engines_of(tmp_path, stages=stages) == ["native", "native"]


def test_a_resumed_run_s_variants_need_only_the_run_s_copy_of_a_clip(tmp_path):
    original = tmp_path / "mine.npz"
    original.write_bytes(clip.encode(arena.make("deepmimic", "native").clips))
    recipe = toys.recipe("deepmimic", engine="auto", stages=[{"variants": [{"randomise": {"push": [0.0, 0.5]}}]}])
    recipe["task"]["motion"] = str(original)
    folder = RunFolder(tmp_path / "run")
    plan = opening.plan_run(folder, recipe, None)
    opening.commit_plan(folder, plan, [each.shown for each in loop._build_trainers(folder, plan, plan.record.config)])
    original.unlink()
    (trainer,) = loop._build_trainers(folder, plan._replace(is_new=False), plan.record.config)
    assert (trainer.config.engine, trainer.motion) == ("simd", str(folder.motion(0)))


def test_so_does_such_a_variant(tmp_path):
    assert engines_of(tmp_path, stages=[{"variants": [{"physics": {"solver": "cg"}}]}]) == ["native"]


@pytest.mark.parametrize(("episodes", "expected"), [(256, "native"), (2000, "simd")])
def test_an_accelerator_compiles_no_physics_for_a_small_evaluation(timed, episodes, expected):
    trainer = Trainer(toys.recipe("stand", engine="simd", evaluation={"episodes": episodes}))
    assert (trainer.evaluation_task.engine_name, timed) == (expected, [])
    assert engines.engine_for_judging("warp") == "native"


def test_a_cpu_evaluates_on_the_engine_that_was_named():
    assert [engines.engine_for_judging(name) for name in ("simd", "mjx", "native")] == ["native", "mjx", "native"]


@pytest.mark.parametrize(("episodes", "expected"), [(100, "native"), (2000, "simd")])
def test_a_match_times_the_engines_only_if_it_is_long(timed, monkeypatch, episodes, expected):
    def play(task, *_, **__):
        raise StopIteration(task.engine_name)

    monkeypatch.setattr(playing, "worlds_for", lambda episodes: episodes)
    monkeypatch.setattr(playing, "play", play)
    with pytest.raises(StopIteration, match=expected):
        run(["match", "pusher", "pusher", f"--episodes={episodes}"])
    assert bool(timed) == (expected == "simd")


def test_a_report_plays_and_films_on_native(timed, monkeypatch):
    filmed_on = []
    monkeypatch.setattr(bouts, "worlds_for", lambda episodes: 4096)
    monkeypatch.setattr(bouts, "_snapshots", lambda run, latest, *_: [latest])
    monkeypatch.setattr(bouts, "tournament", lambda *_: SimpleNamespace(report=lambda anchor: {}))
    monkeypatch.setattr(bouts, "_clips", lambda task, *_: filmed_on.append(task.engine_name) or [])
    findings = bouts.Findings()
    bouts._judge_field(
        [(SimpleNamespace(name="run"), load_trained("pretrained:sumo"))], bouts.Judging(), True, findings
    )
    assert (filmed_on, timed, len(findings.ladders)) == (["native"], [], 1)


@pytest.mark.parametrize(
    ("then", "now", "obstacle", "expected"),
    [
        ("gpu", "gpu", None, "warp"),
        ("gpu", "gpu", "The GPU is too old.", "auto"),
        ("gpu", "tpu", None, "auto"),
        ("cpu", "gpu", None, "auto"),
    ],
)
def test_a_run_keeps_its_engine_on_the_same_kind_of_device(monkeypatch, tmp_path, then, now, obstacle, expected):
    folder = RunFolder(tmp_path)
    folder.write_record(Record(resolve(toys.recipe(engine="warp")), None, then))
    folder.metrics.touch()
    monkeypatch.setattr(jax, "default_backend", lambda: now)
    monkeypatch.setattr(opening, "find_obstacle", lambda name: obstacle)
    assert opening.plan_run(folder, toys.recipe(engine="auto"), None).record.config.engine == expected


def test_training_stops_before_it_writes_if_the_gpu_s_plugin_is_idle(monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "find_idle_plugin", lambda: "JAX found no GPU.")
    with pytest.raises(DohyoError, match="found no GPU"):
        train(toys.recipe(), tmp_path)
    assert RunFolder(tmp_path).read_record() is None
