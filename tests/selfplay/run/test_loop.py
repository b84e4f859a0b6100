import dataclasses
import json
import logging
import os
import shutil
import signal
import struct

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from tensorboardX.proto.event_pb2 import Event

import arena
from agents import SCRIPTED
from arena import DohyoError
from arena.utils.settings import merge
from selfplay import Trainer, save_policy, train
from selfplay.store.checkpoints import Checkpoints
from selfplay.store.folder import RunFolder
from selfplay.store.players import load_trained
from tests import toys
from tests.helpers import ROOT, assert_same, assert_same_run, last_checkpoint, rows, stop_at
from tests.toys import BATCH


def two_stages(**overrides):
    return merge(toys.get_config(), overrides)


def contents(workdir):
    return {
        path: path.read_bytes()
        for path in workdir.rglob("*")
        if path.is_file() and path.name not in (".lock", ".owner")
    }


def test_a_run_records_itself(unbroken):
    record = json.loads((unbroken / "config.json").read_text())
    assert (record["format"], record["versions"]["jax"]) == (1, jax.__version__)
    assert (record["config"]["engine"], record["config"]["matmul_precision"]) == ("native", "highest")
    assert [(row["step"], row["task"]) for row in rows(unbroken)] == [
        (i * BATCH, "reach" if i <= 4 else "duel") for i in range(1, 13)
    ]
    learning = ["kl", "clip_fraction", "entropy", "explained_variance", "grad_norm", "action_saturation"]
    first = json.loads((unbroken / "metrics.jsonl").read_text().splitlines()[0])
    assert {"wall_seconds", "steps_per_second", "reward/near", *(f"agent/{name}" for name in learning)} <= set(first)
    assert sorted(int(path.name) for path in (unbroken / "checkpoints").iterdir()) == [
        8 * BATCH,
        10 * BATCH,
        12 * BATCH,
    ]
    assert last_checkpoint(unbroken).arrays["pool:games"].sum() > 0


def test_tensorboard_has_what_the_json_lines_have(unbroken):
    data, logged = next((unbroken / "tensorboard").iterdir()).read_bytes(), []
    while data:  # a record is a length, a checksum, an event and a checksum
        end = 12 + struct.unpack("<Q", data[:8])[0]
        event, data = Event.FromString(data[12:end]), data[end + 4 :]
        logged += [(event.step, value.simple_value) for value in event.summary.value if value.tag == "agent/kl"]
    assert logged == [(row["step"], row["agent/kl"]) for row in rows(unbroken)]


def test_a_run_that_was_stopped_and_moved_equals_an_unbroken_one(unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    places = ["my runs/été [1]", "~/a@b", "./[c]"]
    # Within the first stage, between the stages, and within the second.
    for place, then, iteration in zip(places, [*places[1:], "last"], [3, 4, 7], strict=True):
        with pytest.raises(KeyboardInterrupt, match="saved"):
            train(two_stages(), place, hooks=[stop_at(iteration, signal.SIGTERM if iteration == 4 else signal.SIGINT)])
        assert last_checkpoint(RunFolder(place).path).step == iteration * BATCH
        RunFolder(place).path.rename(RunFolder(then).path)
    assert train(two_stages(), "last") == 12 * BATCH
    assert_same_run(tmp_path / "last", unbroken)


@pytest.mark.parametrize("engine", ["native", "simd"])
def test_a_humanoid_run_resumes_bit_for_bit(tmp_path, engine):
    recipe = toys.recipe("sumo", 5, engine=engine, evaluation={"every": 5 * BATCH, "episodes": 2})
    train(recipe, tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    for step in (4 * BATCH, 5 * BATCH):
        shutil.rmtree(tmp_path / "b" / "checkpoints" / str(step))
    train(recipe, tmp_path / "b")
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert "eval/win_rate" in rows(tmp_path / "a")[-1]


def test_a_run_whose_features_have_moved_does_not_resume(finished, monkeypatch):
    duel = arena.TASKS["duel"]  # not `toys.Duel`, since running that file as a recipe registers another class
    monkeypatch.setattr(duel, "spaces", dataclasses.replace(duel.spaces, features=("side", "x")))
    with pytest.raises(DohyoError, match="features or actions have changed"):
        train(two_stages(total_steps=15 * BATCH), finished)


def test_a_finished_run_is_left_alone(finished):
    before = contents(finished)
    assert train(two_stages(), finished) == 12 * BATCH
    assert contents(finished) == before


def test_extending_lengthens_only_the_last_stage(finished, unbroken):
    assert train(two_stages(total_steps=15 * BATCH, keep_checkpoints=1), finished) == 15 * BATCH
    assert rows(finished)[:12] == rows(unbroken)
    assert {(row["task"], row["agent/learning_rate"]) for row in rows(finished)[12:]} == {
        ("duel", rows(finished)[-1]["agent/learning_rate"])
    }
    assert os.listdir(finished / "checkpoints") == [str(15 * BATCH)]


def test_a_run_passes_two_to_the_31_steps(finished):
    checkpoint, skipped = last_checkpoint(finished), 2**31 // BATCH - 13
    arrays = checkpoint.arrays | {
        "iteration": np.int32(8 + skipped),
        "agent:observations:count": np.float32(2**31),
    }
    far = checkpoint._replace(step=2**31 - BATCH, arrays={name: np.asarray(array) for name, array in arrays.items()})
    Checkpoints(finished / "checkpoints", keep=1).save(far)
    assert train(two_stages(total_steps=2**31 + BATCH), finished) == 2**31 + BATCH
    assert rows(finished)[-1]["step"] == load_trained(str(finished)).step == 2**31 + BATCH
    assert last_checkpoint(finished).arrays["agent:observations:count"] == pytest.approx(2**31 + 768, abs=512)


def test_a_run_starts_from_a_policy_object_and_resumes(unbroken, tmp_path):
    parent = load_trained(str(unbroken)).policy
    recipe = toys.recipe(iterations=1, agent={"hidden": None})
    train(recipe | {"init_from": parent}, tmp_path)
    assert_same(load_trained(str(RunFolder(tmp_path).parent_policy)).policy, parent)
    assert train(recipe | {"total_steps": 2 * BATCH}, tmp_path, init_from=parent) == 2 * BATCH
    assert train(recipe | {"total_steps": 2 * BATCH}, tmp_path) == 2 * BATCH
    with pytest.raises(DohyoError, match="already holds a run"):
        train(recipe, tmp_path, init_from=parent.replace(log_std=parent.log_std + 1))
    with pytest.raises(DohyoError, match="needs a trained Policy, and got a Still"):
        train(recipe, tmp_path / "other", init_from=SCRIPTED["still"])


@pytest.mark.parametrize("name", ["mine.npz", "mine.onnx"])
def test_a_program_saves_a_policy(unbroken, tmp_path, name):
    policy = load_trained(str(unbroken)).policy
    save_policy(policy, tmp_path / name, arena.make("duel"), step=7)
    stored = load_trained(str(tmp_path / name))
    assert_same(stored.policy, policy)
    assert (stored.task["name"], stored.step) == ("duel", 7)
    with pytest.raises(DohyoError, match="can't play quiz"):
        save_policy(policy, tmp_path / name, arena.make("quiz"))
    with pytest.raises(DohyoError, match=r"must end with \.npz"):
        save_policy(policy, tmp_path / "mine.pkl", arena.make("duel"))


def test_init_from_starts_a_new_run_from_a_policy(unbroken, tmp_path):
    source = shutil.copy(unbroken / "policy.npz", tmp_path / "source.npz")
    recipe = toys.recipe(iterations=1, agent={"hidden": None, "learning_rate": 1e-12})
    train(recipe, tmp_path / "heir", init_from=str(source))
    parent, heir = (load_trained(str(run)).policy for run in (unbroken, tmp_path / "heir"))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), parent, heir)
    source.unlink()
    assert train(recipe | {"total_steps": 2 * BATCH}, tmp_path / "heir", init_from=str(source)) == 2 * BATCH
    with pytest.raises(DohyoError, match="has layers"):
        train(toys.recipe(agent={"hidden": [5]}), tmp_path / "misfit", init_from=str(unbroken))
    assert not (tmp_path / "misfit" / "config.json").exists()


@pytest.mark.parametrize(("moment", "iteration"), [("50%", 8), ("0%", 4), ("100%", 12), ("1600", 6), ("1e3", 4)])
def test_snapshots_are_found_by_step_or_by_share_of_the_last_stage(unbroken, moment, iteration):
    assert load_trained(f"{unbroken}@{moment}").step == iteration * BATCH


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed is 0 there, not 1"),
        ({"num_envs": 7}, r"num_envs is \d+ there, not 7"),
        ({"agent": {"hidden": [4]}}, r"agent.hidden is \[16\] there, not \[4\]"),
        ({"stages": [{}]}, "2 stages, not 1"),
        ({"total_steps": 100}, "not shrink"),
    ],
)
def test_a_conflicting_config_is_refused_and_changes_nothing(finished, change, message):
    before = contents(finished)
    with pytest.raises(DohyoError, match=message):
        train(two_stages(**change), finished)
    assert contents(finished) == before


def flip_bytes(checkpoint):
    for path in checkpoint.rglob("d/*"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 0xFF
        path.write_bytes(content)


def cut_short(checkpoint):
    for path in checkpoint.rglob("d/*"):
        os.truncate(path, 10)


def empty(checkpoint):
    shutil.rmtree(checkpoint)
    checkpoint.mkdir()


@pytest.mark.parametrize("damage", [flip_bytes, cut_short, empty])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(finished, unbroken, damage, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("dohyo"), "handlers", [caplog.handler])
    damage(finished / "checkpoints" / str(12 * BATCH))
    with (finished / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 33')
    train(two_stages(), finished)
    assert f"step {12 * BATCH} is damaged" in caplog.text
    assert f"Falling back to step {10 * BATCH}" in caplog.text
    assert len(list(finished.glob("checkpoints/*.damaged-*"))) == 1
    assert_same_run(finished, unbroken)


def test_with_every_checkpoint_damaged_nothing_is_overwritten(finished):
    for checkpoint in (finished / "checkpoints").iterdir():
        cut_short(checkpoint)
    before = contents(finished)
    with pytest.raises(DohyoError, match="Every checkpoint"):
        train(two_stages(), finished)
    assert contents(finished) == before


@pytest.mark.parametrize(
    ("content", "message"), [(None, "no config.json"), ("{", "damaged"), ('{"format": 9}', "Upgrade")]
)
def test_a_bad_record_is_explained(finished, content, message):
    (finished / "config.json").unlink()
    if content:
        (finished / "config.json").write_text(content)
    with pytest.raises(DohyoError, match=message):
        train(two_stages(), finished)


def test_a_save_that_fails_in_the_background_stops_the_run_with_its_cause(finished, monkeypatch):
    async def fail(*args, **kwargs):
        raise ValueError("RESOURCE_EXHAUSTED: No space left on device [os_error_code='28']")

    before = contents(finished / "checkpoints")
    monkeypatch.setattr(ocp.type_handlers.NumpyHandler, "_background_serialize", fail)
    with pytest.raises(DohyoError, match="No space left on device"):
        train(two_stages(total_steps=14 * BATCH), finished)
    assert contents(finished / "checkpoints") == before


def test_a_run_without_its_checkpoints_is_not_trained_over(finished):
    shutil.rmtree(finished / "checkpoints")
    before = contents(finished)
    with pytest.raises(DohyoError, match="lost its checkpoints"):
        train(two_stages(), finished)
    assert contents(finished) == before


@pytest.mark.parametrize("name", ["report.html", "parent.npz", "snapshots/512.npz", "motions/0.npz"])
def test_a_new_run_does_not_write_over_other_files(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(DohyoError, match=f"would overwrite .*{name}"):
        train(two_stages(), tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_a_lost_or_stale_policy_is_written_again_from_the_checkpoint(finished, unbroken):
    shutil.copy(finished / "snapshots" / f"{10 * BATCH}.npz", finished / "policy.npz")
    train(two_stages(), finished)
    assert_same(load_trained(str(finished)).policy, load_trained(str(unbroken)).policy)


def test_a_run_from_before_a_setting_existed_resumes(finished, unbroken):
    record = json.loads((finished / "config.json").read_text())
    del record["config"]["agent"]["clip"], record["config"]["league"]["delta"]
    (finished / "config.json").write_text(json.dumps(record))
    shutil.rmtree(finished / "checkpoints" / str(12 * BATCH))  # so that there is training left to do
    assert train(two_stages(), finished) == 12 * BATCH
    assert_same_run(finished, unbroken)


def test_a_run_that_ran_out_of_memory_can_be_given_another_config(tmp_path, monkeypatch):
    def exhaust(state):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "compile", lambda self: exhaust)
        with pytest.raises(DohyoError, match="Lower num_envs"):
            train(two_stages(num_envs=64), tmp_path)
    assert train(two_stages(), tmp_path) == 12 * BATCH


def test_each_stage_compiles_once_and_starts_from_the_one_before(tmp_path, monkeypatch):
    traced, collect = [], Trainer.collect
    monkeypatch.setattr(Trainer, "collect", lambda self, state: traced.append(self) or collect(self, state))
    train(two_stages(), tmp_path)
    assert len(traced) == 2
    pool = Checkpoints(tmp_path / "checkpoints", keep=3)
    for step in (10, 12):
        shutil.rmtree(tmp_path / "checkpoints" / str(step * BATCH))
    oldest = pool.restore().arrays["pool:policies:layers:layer_1:kernel"][0]
    np.testing.assert_array_equal(oldest, load_trained(f"{tmp_path}@0%").policy.layers["layer_1"]["kernel"])


def test_diverged_weights_are_never_saved(tmp_path):
    with pytest.raises(DohyoError, match="diverged"):
        train(toys.recipe("reach", agent={"learning_rate": 1e30}), tmp_path)
    assert last_checkpoint(tmp_path) is None


@pytest.mark.parametrize("failure", [ZeroDivisionError, SystemExit])
def test_a_hook_that_raises_loses_no_training(finished, unbroken, failure):
    def hook(row):
        raise failure

    for step in (10, 12):
        shutil.rmtree(finished / "checkpoints" / str(step * BATCH))
    seen = []
    with pytest.raises(failure) as raised:
        train(two_stages(), finished, hooks=[hook, seen.append])
    assert f"saved at step {9 * BATCH:,}" in raised.value.__notes__[0]
    assert last_checkpoint(finished).step == load_trained(str(finished)).step == seen[-1]["step"] == 9 * BATCH
    train(two_stages(), finished)
    assert_same_run(finished, unbroken)


class Faulty(toys.Reach):
    """Its second reward term is NaN to the left of zero."""

    def reset(self, key):
        return super().reset(key).replace(reward_terms={"near": jnp.zeros(1), "root": jnp.zeros(1)})

    def step(self, state, action):
        state = super().step(state, action)
        root = jnp.sqrt(state.world[0][:, 0])
        return state.replace(reward=state.reward + root, reward_terms=state.reward_terms | {"root": root})


class Wrecked(toys.Reach):
    def step(self, state, action):
        return state.replace(broken=jnp.ones((), bool), truncated=jnp.ones((), bool))


def test_a_reward_term_that_gives_nan_is_named(tmp_path):
    arena.TASKS["faulty"] = Faulty
    with pytest.raises(DohyoError, match="The reward term 'root' gave nan"):
        train(toys.recipe("faulty"), tmp_path)
    assert last_checkpoint(tmp_path) is None


def test_no_reward_term_is_blamed_when_every_step_breaks(tmp_path):
    arena.TASKS["wrecked"] = Wrecked
    assert train(toys.recipe("wrecked", iterations=1), tmp_path) == BATCH
    assert rows(tmp_path)[0]["physics/broken"] == BATCH


def test_a_run_of_format_1_opens_and_resumes(tmp_path):
    workdir = shutil.unpack_archive(ROOT / "tests" / "data" / "run_format_1.zip", tmp_path) or tmp_path
    before = load_trained(str(workdir))
    longer = RunFolder(workdir).read_record().config.to_dict() | {"total_steps": 2 * before.step, "report": False}
    assert train(longer, workdir) > before.step
    assert_same(load_trained(f"{workdir}@{before.step}").policy, before.policy)
    assert rows(workdir)[-1]["task"] == "sumo"
