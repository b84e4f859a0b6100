"""Replacing a shipped policy changes nothing for the runs, sweeps and studies that began with the old one."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import arena
import selfplay
from arena import DohyoError
from selfplay.config import bodies
from selfplay.config.recipes import plain, resolve
from selfplay.run.opening import plan_run
from selfplay.store import shipped
from selfplay.store.folder import Record, RunFolder
from selfplay.store.players import load_trained
from selfplay.study.config import StudyConfig
from selfplay.study.folder import StudyFolder
from selfplay.study.subjects import Subject, guide_file
from selfplay.sweep import runs
from tests.released import commands
from tests.released.commands import dohyo
from tests.released.test_files import SHIPPED, sha256

WALKER, OLD_WALKER = "pretrained:walk", "pretrained:walk-v1"


def has_weights_of(name, stored):
    pairs = zip(jax.tree.leaves(load_trained(name).policy), jax.tree.leaves(stored.policy), strict=True)
    return all(np.array_equal(*pair) for pair in pairs)


def edit(path, change):
    data = json.loads(Path(path).read_text())
    change(data)
    Path(path).write_text(json.dumps(data))


def begin_as_released(folder, recipe, init_from=None):
    """Writes the record that the release wrote for a recipe, without what has been added to it since."""

    def forget(record):
        del record["pretrained_versions"]
        for name in ("upright_posture", "arm_swing", "stride"):
            record["config"]["task"]["rewards"].pop(name, None)

    folder.write_record(Record(resolve(recipe, parent=init_from and load_trained(OLD_WALKER)), init_from, "cpu"))
    edit(folder.record_file, forget)
    folder.metrics.touch()
    if init_from:
        folder.write_policy(folder.parent_policy, load_trained(OLD_WALKER))


@pytest.mark.parametrize("stem", sorted(SHIPPED.keys() - {"pusher"}))
def test_name_v1_is_the_released_file(stem):
    name = f"pretrained:{stem}-v1"
    path = guide_file(name) or shipped.FOLDER / shipped.SHIPPED[shipped.usual_name(name)]
    assert sha256(path) == SHIPPED[stem]
    assert guide_file(name) or has_weights_of(name, load_trained(str(path)))


def test_only_versions_that_exist_have_names():
    assert has_weights_of("pretrained:walk-v2", load_trained(WALKER))
    assert not has_weights_of(OLD_WALKER, load_trained(WALKER))
    for name in ("pretrained:walk-v3", "pretrained:walk-v1-v1", "pretrained:sumo-v0", "pusher-v1"):
        with pytest.raises(DohyoError, match="Unknown policy"):
            load_trained(name)
    assert shipped.as_of({}, f"runs/walk-v1,{WALKER}") == f"runs/walk-v1,{OLD_WALKER}"


def test_the_new_walker_has_the_old_ones_body_features_and_network():
    new, old = load_trained(WALKER), load_trained(OLD_WALKER)
    assert jax.tree.structure(new.policy) == jax.tree.structure(old.policy)
    assert (new.policy.features, new.policy.hidden) == (old.policy.features, old.policy.hidden)
    assert not bodies.changes(old.task, new.task)


@pytest.mark.parametrize("overrides", [{}, {"alive": 2.0}])
def test_a_walk_run_of_the_release_keeps_its_rewards_and_its_state(overrides, tmp_path):
    released, recipe = selfplay.default_config("walk"), selfplay.shipped_config("walk")
    for each in (released, recipe):
        each.task.rewards.update(overrides)
    begin_as_released(folder := RunFolder(tmp_path), released)
    task = plan_run(folder, recipe, None).record.config.task
    assert task["rewards"] == released.task.rewards.to_dict()
    memory = jax.eval_shape(arena.make(engine="native", **task).reset, jax.random.key(0)).world.memory
    assert len(jax.tree.leaves(memory)) == 2


def test_a_run_resumes_from_the_walker_that_it_began_with(tmp_path):
    recipe = selfplay.default_config("sumo")
    begin_as_released(folder := RunFolder(tmp_path), recipe, WALKER)
    for name in (WALKER, OLD_WALKER):
        plan = plan_run(folder, recipe, name)
        assert has_weights_of(OLD_WALKER, plan.parent)
        folder.write_record(plan.record)
    with pytest.raises(DohyoError, match=f"started from {OLD_WALKER}"):
        plan_run(folder, recipe, "pretrained:walk-v2")


def test_a_released_run_keeps_its_evaluation_opponent(files, monkeypatch):
    def stop(name, *_):
        raise DohyoError(loaded.append(name))

    loaded = []
    monkeypatch.setattr("selfplay.run.loop.load_player", stop)
    edit("runs/arena/config.json", lambda record: record["config"]["evaluation"].update(opponent=WALKER))
    config = RunFolder("runs/arena").read_record().config.to_dict()
    for workdir in ("runs/arena", "runs/new"):
        with pytest.raises(DohyoError):
            selfplay.train(config, workdir)
    assert loaded == [OLD_WALKER, WALKER]


def test_the_rest_of_a_sweep_starts_from_the_walker_that_its_first_run_had(tmp_path, monkeypatch):
    def stop(recipe, workdir, init_from):
        raise DohyoError(plans.append(plan_run(RunFolder(workdir), recipe, init_from)))

    plans = []
    recipe = selfplay.default_config("sumo")
    recipe.league.seeds = [WALKER]
    cell = runs.Cell({}, plain(recipe))
    begin_as_released(first := RunFolder(cell.workdir(tmp_path, 0)), recipe, WALKER)
    first.write_policy(first.seed(0), load_trained(OLD_WALKER))
    first.write_policy(first.latest_policy, load_trained(OLD_WALKER))  # Its step is past the end of the run.
    monkeypatch.setattr("selfplay.run.loop.train", stop)
    monkeypatch.setattr(runs, "_series", lambda *_: ("metric", None))
    with pytest.raises(DohyoError):
        runs.sweep([cell], [0, 1], tmp_path, WALKER, None)
    (plan,) = plans
    assert plan.is_new
    assert all(has_weights_of(OLD_WALKER, each) for each in (plan.parent, *plan.seeds))


def test_a_released_study_keeps_the_walker_that_it_began_with(files):
    def name_the_walker(study):
        study["config"]["opponent"] = WALKER
        study["fingerprint"] = Subject(StudyConfig.parse(study["config"] | {"opponent": OLD_WALKER})).fingerprint

    workdir = "studies/jsonl"
    edit(f"{workdir}/study.json", name_the_walker)
    report = dohyo(f"{commands.STUDIES[workdir]} --config.opponent={WALKER} --workdir={workdir} --episodes=3")
    assert [phase["episodes"] for phase in report["phases"].values()] == [3, 3]
    assert StudyFolder(workdir).read().pretrained_versions == {}
