"""Whole control steps, under JAX's transformations and with XLA's optimisations on, as users run them."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
import selfplay
from arena.engines import Physics
from arena.engines.base import lenient_and_precise
from arena.engines.simd import bits, lanes

OPTIMISED = {"xla_backend_optimization_level": 3, "xla_llvm_disable_expensive_passes": False}
ONE_GROUP = pytest.mark.xdist_group("simd bouts")
BIPED = {
    "mjcf": str(Path(__file__).parents[3] / "data" / "biped.xml"),
    "root": "trunk",
    "feet": "left_foot,right_foot",
    "self_collision": False,
}


def stepper(task):
    return lambda qpos, qvel, ctrl: task.engine.step(Physics.at(task.scene, qpos, qvel), ctrl)


@functools.cache
def bouts():
    """70 worlds, which is two tiles and a bit, from all through the shipped champion's bouts."""
    task, seen = arena.make("sumo", "native"), []
    champion = selfplay.load_player("pretrained:sumo-v1", task)

    def watch(episodes, before, after):
        ctrl = jax.vmap(lambda action: task.joint_layout.ctrl(task.servo_targets(None, action)))(after.world.action)
        seen.append((before.world.physics.qpos, before.world.physics.qvel, ctrl))

    selfplay.play(task, champion, champion, episodes=5, watcher=watch)
    states = [np.concatenate(rows[:56:4]) for rows in zip(*seen, strict=True)]
    step = jax.jit(jax.vmap(stepper(arena.make("sumo", "simd"))), compiler_options=OPTIMISED)
    return states, step, jax.jit(jax.vmap(stepper(task)))(*states)


@ONE_GROUP
def test_a_control_step_of_the_champions_bouts_is_mujocos():
    states, step, expected = bouts()
    actual = step(*states)
    errors = np.abs(actual.qpos - expected.qpos).max(axis=1)
    assert len(errors) == 70
    assert np.median(errors) < 1e-5
    assert np.percentile(errors, 95) < 5e-3  # The rest are worlds in which a contact began a substep sooner or later.
    assert np.mean(actual.contacts == expected.contacts) > 0.98
    assert expected.contacts[:, -1].any()
    assert not (actual.overflow | actual.broken).any()


@ONE_GROUP
def test_a_world_does_not_depend_on_its_neighbours_even_if_they_break():
    (qpos, qvel, ctrl), step, _ = bouts()
    expected = step(qpos, qvel, ctrl)
    order, is_poisoned = np.random.default_rng(0).permutation(70), np.arange(70) % 3 == 0
    actual = step(np.where(is_poisoned[:, None], np.nan, qpos[order]), qvel[order], ctrl[order])
    assert actual.broken.tolist() == is_poisoned.tolist()
    np.testing.assert_allclose(actual.qpos[~is_poisoned], expected.qpos[order][~is_poisoned], atol=2e-4)
    np.testing.assert_array_equal(step(qpos, qvel, ctrl).qvel, expected.qvel)


@ONE_GROUP
def test_nested_vmaps_step_their_worlds_as_one_does():
    (qpos, qvel, ctrl), step, _ = bouts()
    inner = jax.vmap(stepper(arena.make("sumo", "simd")), in_axes=(0, 0, None))
    nested = jax.jit(jax.vmap(inner), compiler_options=OPTIMISED)
    actual = nested(qpos.reshape(7, 10, -1), qvel.reshape(7, 10, -1), ctrl[:7])
    expected = step(qpos, qvel, ctrl[:7].repeat(10, axis=0))
    np.testing.assert_allclose(actual.qpos.reshape(70, -1), expected.qpos, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("soccer", {"team_size": 3, "randomise": {"mass": (0.7, 1.3), "gains": (0.7, 1.3), "friction": (0.4, 1)}}),
        ("sumo", {"rival": {"mjcf": "built-in"}, "robot": "capsule biped"}),
        ("walk", {"robot": BIPED}),
    ],
    ids=["six randomised players", "two bodies", "boxes on the floor"],
)
def test_tasks_play_as_on_native(name, settings, tmp_path):
    if settings.get("robot") == "capsule biped":
        rounded = Path(BIPED["mjcf"]).read_text().replace('type="box"', 'type="capsule"')
        (path := tmp_path / "round.xml").write_text(rounded.replace("0.1 0.04 0.015", "0.04 0.02"))
        settings = settings | {"robot": BIPED | {"mjcf": str(path), "self_collision": True}}

    def play(task):
        def step(state, action):
            return jax.vmap(task.step)(state, action), None

        actions = 0.3 * jax.random.normal(jax.random.key(1), (5, 3, task.num_players, task.action_size))
        start = jax.vmap(task.reset)(jax.random.split(jax.random.key(0), 3))
        return jax.lax.scan(step, start, actions)[0].world.physics

    expected, actual = (jax.jit(play, static_argnums=0)(arena.make(name, e, **settings)) for e in ("native", "simd"))
    assert expected.contacts.any()
    np.testing.assert_allclose(actual.qpos, expected.qpos, atol=1e-2)
    assert np.median(np.abs(actual.qpos - expected.qpos)) < 1e-4


def test_a_stored_value_is_not_fused_into_its_readers_whatever_the_flags():
    def program(keep):
        return jax.jit(lambda x: keep(x * x + 1)[::2] * 3).lower(jnp.ones((8, 32))).compile(OPTIMISED).as_text()

    assert (program(lambda x: x).count(" fusion("), program(lanes.store).count(" fusion(")) == (1, 2)


def test_the_series_for_sine_and_cosine_reach_float32s_precision():
    angles = np.linspace(-np.pi / 2, np.pi / 2, 1001, dtype=np.float32)
    expected = np.sin(angles.astype(float)), np.cos(angles.astype(float))
    np.testing.assert_allclose(lanes.sine_and_cosine(jnp.asarray(angles)), expected, atol=2e-7)


def test_a_step_can_be_sharded_with_jaxs_default_checks():
    task = arena.make("walk", "simd", robot=BIPED)
    mesh, split = jax.sharding.Mesh(jax.devices()[:1], ("worlds",)), jax.sharding.PartitionSpec("worlds")
    step = jax.shard_map(jax.vmap(task.step), mesh=mesh, in_specs=split, out_specs=split)
    state = jax.jit(jax.vmap(task.reset))(jax.random.split(jax.random.key(0), 3))
    stepped = jax.jit(step)(state, jnp.zeros((3, 1, task.action_size)))
    assert (stepped.world.physics.qpos[:, 2] != state.world.physics.qpos[:, 2]).all()
    assert not stepped.done.any()


def test_the_smallest_members_of_a_set_are_those_that_popping_gives():
    members = np.random.default_rng(0).random((96, 50)) < np.linspace(0, 0.3, 50)[None]
    members[[0, 31, 32, 95], 1] = True
    expected = [np.r_[np.flatnonzero(column), np.zeros(9)][:9] for column in members.T]
    with lenient_and_precise():
        np.testing.assert_array_equal(bits.smallest(bits.pack(jnp.asarray(members)), 9).T, expected)


@ONE_GROUP
@pytest.mark.parametrize(("backend", "platform"), [("gpu", "cuda"), ("tpu", "tpu")])
def test_an_accelerators_form_steps_as_the_cpus_form_and_mujoco_do(backend, platform, monkeypatch):
    states, cpu_step, mujocos = bouts()
    on_cpu, task = cpu_step(*states), arena.make("sumo", "simd")
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    traced = jax.jit(jax.vmap(stepper(task))).trace(*states)
    monkeypatch.undo()

    program = traced.lower(lowering_platforms=(platform,)).as_text()
    assert not [
        word for word in ("stablehlo.sort", "optimization_barrier", "xla_cpu", "custom_call") if word in program
    ]
    assert program.count("dot_general") == program.count("precision = [HIGHEST, HIGHEST]") > 0
    actual = traced.lower().compile()(*states)
    for expected in (on_cpu, mujocos):
        errors = np.abs(actual.qpos - expected.qpos).max(axis=1)
        assert np.median(errors) < 1e-5
        assert np.percentile(errors, 95) < 5e-3
        assert np.mean(actual.contacts == expected.contacts) > 0.98
    assert not (actual.overflow | actual.broken).any()


def test_an_accelerators_form_can_be_randomised_sharded_and_differentiated(monkeypatch):
    task = arena.make("walk", "simd", robot=BIPED, randomise={"mass": (0.7, 1.3), "friction": (0.4, 1)})
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    mesh, split = jax.sharding.Mesh(jax.devices()[:1], ("worlds",)), jax.sharding.PartitionSpec("worlds")
    step = jax.shard_map(jax.vmap(task.step), mesh=mesh, in_specs=split, out_specs=split)
    state = jax.eval_shape(jax.vmap(task.reset), jax.random.split(jax.random.key(0), 3))
    action = jnp.zeros((3, 1, task.action_size))
    slope = jax.grad(lambda action, state: step(state, action).world.physics.qvel.sum())
    assert jax.eval_shape(slope, action, state).shape == action.shape
