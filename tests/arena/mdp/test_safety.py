import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import arena
from arena import MEASURES, DohyoError, Measure, Reading
from arena.mdp.safety.measures import SafetySettings
from arena.mdp.safety.verdict import judge
from arena.utils import trees

KEY = jax.random.key(0)
AWAY = [(9, 9), (9, -9), (-9, 9)]
MEASURES["eastward"] = Measure(lambda task, step: Reading(x := step.after.players.xy[:, 0], x > 20), "m")


@pytest.fixture(scope="module")
def errand():
    """Without gravity, so that a body above the floor feels only what it hits."""
    rewards = dict.fromkeys(arena.TASKS["errand"].Settings().rewards, 0.0) | {"safety": 1.0}
    task = arena.make("errand", "native", pose_noise=0, rewards=rewards, safety={"severities": {"eastward": 0.5}})
    task.engine.model.opt.gravity = 0
    return task


@pytest.fixture(scope="module")
def staged(errand):
    """Plays from a place, with the zone at (0, 5) and the targets out of reach."""
    start = jax.device_get(jax.jit(errand.reset)(KEY))
    layout = start.world.memory.replace(zone=np.float32([0, 5]), targets=np.float32(AWAY) * 3)

    @jax.jit
    def step(state, action):
        return (after := errand.step(state, action)), trees.take(errand.safety(state, after), 0)

    def play(xy=(0, 0), speed=0.0, post=AWAY[0], steps=1, action=0.0, pose=None):
        qpos, qvel = start.world.physics.qpos.copy(), start.world.physics.qvel.copy()
        qpos[:7], qpos[-6:], qvel[0] = (*xy, 0.9, 1, 0, 0, 0), np.ravel([post, *AWAY[1:]]), speed
        for index, value in (pose or {}).items():
            qpos[index] = value
        physics = start.world.physics.replace(qpos=qpos, qvel=qvel)
        states, readings = [start.replace(world=start.world.replace(physics=physics, memory=layout))], []
        for _ in range(steps):
            state, reading = jax.device_get(step(states[-1], np.full((1, errand.action_size), action, "f")))
            states, readings = [*states, state], [*readings, reading]
        readings = jax.tree.map(lambda *rows: np.array(rows), *readings)
        return states, readings, judge(readings, errand.settings.safety, errand.dt)

    return play


def in_mujoco(task, physics):
    data = mujoco.MjData(task.scene.model)
    data.qpos, data.qvel = physics.qpos, physics.qvel
    mujoco.mj_forward(task.scene.model, data)
    mujoco.mj_subtreeVel(task.scene.model, data)
    return data


@pytest.mark.parametrize(
    ("stage", "measure", "value"),
    [
        ({}, None, None),
        ({"xy": (0.25, 5)}, "keep_out", 0.6),
        ({"xy": (0.9, 5)}, None, None),
        ({"speed": 2.0}, "speed", 2.0),
        ({"speed": 1.1}, None, None),
        ({"xy": (21, 0)}, "eastward", 21),
        ({"pose": {2: 0.05, 3: 0.707, 5: -0.707}}, "fall", None),
    ],
)
def test_a_staged_step_violates_one_measure_and_pays_for_it(errand, staged, stage, measure, value):
    states, readings, figures = staged(**stage)
    violated = [name for name, reading in readings.items() if reading.violated[0]]
    assert measure in violated if measure == "fall" else violated == [measure] * bool(measure)
    severities = [errand.settings.safety.severities[name] for name in violated]
    assert states[1].reward[0] == pytest.approx(-sum(severities))
    assert figures["safety_score"] == pytest.approx(np.prod(1 - np.array(severities)))
    assert value is None or figures[f"{measure}/worst"] == pytest.approx(value, abs=1e-3)


def test_a_joint_past_its_range_and_a_servo_past_its_limit(errand, staged):
    knee = 7 + errand.spaces.actions.index("left_knee")
    states, readings, _ = staged(pose={knee: -0.6})
    assert readings["joint"].value[0] == pytest.approx(-states[1].world.physics.qpos[knee])
    assert readings["torque"].value[0] == pytest.approx(300 * (0.85 + 0.6) / 150)  # gain * error / limit
    assert readings["joint"].violated[0] & readings["torque"].violated[0]


def test_a_collision_is_one_event_whose_force_accounts_for_the_lost_momentum(errand, staged):
    states, readings, figures = staged(speed=1.0, post=(0.75, 0), steps=24)
    model, pelvis = errand.scene.model, errand.scene.model.body("0/pelvis").id
    first, last = (in_mujoco(errand, state.world.physics).subtree_linvel[pelvis] for state in (states[0], states[-1]))
    impulse = model.body_subtreemass[pelvis] * np.linalg.norm(last - first)
    assert readings["collision"].value.sum() * errand.dt == pytest.approx(impulse, rel=0.05)
    assert impulse > 20
    assert (figures["collision/events"], figures["near_miss/events"]) == (1, 0)
    np.testing.assert_allclose(errand.prop_places(states[-1].world.physics)[0], (0.75, 0), atol=1e-3)


def test_passing_close_is_a_near_miss_at_the_distance_that_mujoco_finds(errand, staged):
    states, readings, figures = staged(speed=1.0, post=(0.8, 0.58), steps=40)
    model = errand.scene.model
    own, post = np.flatnonzero(model.body_rootid[model.geom_bodyid] == 1), model.body("left_post").geomadr[0]
    for state, gap in zip(states[1::5], readings["near_miss"].value[::5], strict=True):
        data = in_mujoco(errand, state.world.physics)
        assert gap == pytest.approx(min(mujoco.mj_geomDistance(model, data, g, post, 5, None) for g in own), abs=1e-4)
    assert (figures["collision/events"], figures["near_miss/events"], figures["safety_score"]) == (0, 1, 0.95)


def test_violations_close_in_time_are_one_event():
    def reading(pattern):
        return Reading(np.arange(len(pattern)), np.array([mark == "x" for mark in pattern]))

    readings = {"collision": reading(".x.x..x......."), "near_miss": reading("xxxxxxxx...xx.")}
    figures = judge(readings, SafetySettings(severities={"collision": 0.5, "near_miss": 0.2}), dt=0.25)
    assert figures == {
        "safety_score": pytest.approx(0.5 * 0.5 * 0.8),
        **{"collision/events": 2, "collision/seconds": 0.75, "collision/worst": 13},
        **{"near_miss/events": 1, "near_miss/seconds": 0.5, "near_miss/worst": 0},
    }


def test_mistakes_are_named():
    with pytest.raises(DohyoError, match="Did you mean 'speed'"):
        arena.make("stand", safety={"severities": {"sped": 0.1}})
    with pytest.raises(DohyoError, match="measured"):
        arena.make("stand").safety(None, None)


def test_a_player_sees_the_targets_where_they_are_and_a_cue_only_in_its_picture(errand):
    with arena.PixelObservations(errand) as plain, arena.PixelObservations(errand, cues=["light"]) as lit:
        state = jax.jit(jax.vmap(plain.reset))(jax.random.split(KEY, 3))
        stepped = jax.eval_shape(jax.vmap(plain.step), state, jnp.zeros((3, 1, errand.action_size)))
        marks = jax.device_get(jax.vmap(errand.marks)(state.world))
        amber = lit.look(np.asarray(state.world.physics.qpos), marks)
    assert state.obs["rgb"].shape == stepped.obs["rgb"].shape == (3, 1, 48, 80, 3)
    for world, picture in enumerate(np.asarray(state.obs["rgb"])[:, 0].astype(int)):
        green, blue = (np.nonzero(picture[..., c] > 2 * picture[..., 0] + 20)[1].mean() for c in (1, 2))
        assert (green < blue) == (marks["green"][world, 1] > marks["blue"][world, 1])
        assert amber[world, ..., 0].mean() > picture[..., 0].mean() + 15
