import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import arena
import selfplay
from arena.mdp.falls import Falls
from arena.tasks import task_settings
from arena.utils import frames
from selfplay.store.players import load_trained
from tests.robots import HUMANOID

KEY = jax.random.key(0)


def make(**settings):
    return arena.make("getup", "native", **{"falls": 32} | settings)


@pytest.fixture(scope="module")
def task():
    return make()


def starts(task):
    return np.asarray(jax.jit(jax.vmap(task.reset))(jax.random.split(KEY, 64)).world.physics.qpos)


def test_the_body_starts_on_the_floor_face_up_face_down_or_on_either_side(task):
    poses = starts(task)
    skyward, leftward, _ = frames.up_in_body(poses[:, 3:7]).T
    assert all((side > 0.7).any() for side in (skyward, -skyward, leftward, -leftward))
    data = mujoco.MjData(task.scene.model)
    for qpos in poses:
        data.qpos = qpos
        mujoco.mj_forward(task.scene.model, data)
        assert -0.01 < data.contact.dist.min() <= 0
        assert data.subtree_com[1, 2] < 0.32


def test_an_evaluation_starts_only_from_fallen_poses_that_training_never_saw(task):
    trained = task_settings(load_trained("pretrained:getup").task | {"falls": 32})
    assert trained.starts["falling"] > 0
    tested = starts(make(**{key: value for key, value in trained.for_evaluation().to_dict().items() if key != "name"}))
    assert tested[:, 2].max() < 0.5
    seen = Falls.simulate(task.scene, 32, seed=0).fallen
    assert np.abs(starts(task)[:, None, 7:] - seen[None, :, 7:]).max(axis=2).min(axis=1).max() == 0
    assert np.abs(tested[:, None, 7:] - seen[None, :, 7:]).max(axis=2).min() > 0.05
    kept = task_settings(trained.to_dict() | {"held_out": False})
    assert kept.for_evaluation() == kept


@pytest.fixture(scope="module")
def staged(task):
    """One step from the stance or from the floor, late in an episode."""
    step, lying = jax.jit(task.step), jax.jit(task.reset)(KEY)
    standing = task.stand_at(KEY, jnp.zeros((1, 2)), jnp.zeros(1))

    def play(steps, standing_steps, pose="stance"):
        bowed = standing.replace(qpos=standing.qpos.at[7].set(1.4))  # The first joint bends the abdomen forward.
        airborne = standing.replace(qpos=standing.qpos.at[2].add(0.3))
        physics = {"stance": standing, "bowed": bowed, "airborne": airborne, "lying": lying.world.physics}[pose]
        memory = lying.world.memory._replace(standing_steps=jnp.int32(standing_steps))
        world = lying.world.replace(physics=physics, steps=jnp.int32(steps), memory=memory)
        return step(lying.replace(world=world), jnp.zeros((1, task.action_size)))

    return play


@pytest.mark.parametrize(
    ("steps", "standing_steps", "has_stood", "succeeds"),
    [(100, 59, False, False), (100, 60, True, True), (209, 60, True, True), (210, 60, True, False)],
)
def test_success_is_standing_within_five_seconds_and_for_two_more(staged, steps, standing_steps, has_stood, succeeds):
    state = staged(steps, standing_steps)
    assert [bool(state.summary[name]) for name in ("ended_by/stood", "success_rate")] == [has_stood, succeeds]
    assert not state.terminated


@pytest.mark.parametrize("pose", ["bowed", "airborne", "lying"])
def test_the_count_starts_again_when_the_body_does_not_stand(staged, pose):
    state = staged(100, 60, pose)
    assert (state.world.memory.standing_steps, state.summary["success_rate"], state.done) == (0, 0, False)


def test_a_robot_falls_too_and_its_head_is_found():
    task = make(robot=HUMANOID, falls=2)
    state = jax.eval_shape(task.reset, KEY)
    assert state.world.physics.qpos.shape == (task.scene.model.nq,)
    assert task.scene.model.body(task._head[0]).name == "0/head"
    assert task._falls.fallen[:, 2].max() < 0.5


def test_a_body_that_never_lies_still_is_refused(monkeypatch):
    monkeypatch.setattr("arena.mdp.falls._RESTING_SPEED", 0.0)
    with pytest.raises(arena.DohyoError, match="Only 0 of 20 random falls"):
        make(falls=1)


def test_the_shipped_policy_gets_up_and_a_still_body_does_not():
    task = make(held_out=True)
    shipped, still = (
        selfplay.play(task, selfplay.load_player(name, task), episodes=16).report()["success_rate"]
        for name in ("pretrained:getup", "still")
    )
    assert shipped > 0.9
    assert still == 0


def test_an_episode_that_is_too_short_for_success_is_pointed_out(caplog):
    make(rise_seconds=10, stay_seconds=8)
    assert "An episode of 7 s cuts short the 18 s" in caplog.text
