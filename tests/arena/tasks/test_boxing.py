import ast
import itertools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import arena
import selfplay
from arena.engines.simd.pairs import find_pairs
from arena.motion import shadow_boxing
from arena.tasks.games import boxing as package
from arena.tasks.games.boxing import scoring
from arena.tasks.games.boxing.bout import Boxing
from arena.tasks.games.boxing.scoring import Parts, Posture, Scorecard
from arena.tasks.games.boxing.settings import BoxingSettings
from selfplay.evaluation.replay import Recorder, Replay
from tests.robots import HUMANOID

KEY = jax.random.key(0)
RULES = BoxingSettings()
DT = 1 / 30
HEAD, TORSO = range(2)


def standing(gap=0.8, speed=0.0, turn=0.0):
    """Two boxers on the X axis. The first moves toward the second at `speed`, and is turned by `turn` radians."""
    return arena.Players(*[np.zeros((2, 2), np.float32)] * len(arena.Players._fields))._replace(
        position=np.float32([[0, 0, 0.9], [gap, 0, 0.9]]),
        orientation=np.float32([[np.cos(turn / 2), 0, 0, np.sin(turn / 2)], [0, 0, 0, 1]]),
        velocity=np.float32([[speed, 0, 0], [0, 0, 0]]),
    )


@jax.jit
def judge_a_step(card, players, parts, forces):
    card = scoring.judge(RULES, card, forces, players, DT)
    return card._replace(posture=Posture.of(RULES, players, parts, forces))


def spar(steps, target=HEAD, **stance):
    """Each step gives the first boxer's left fist its distance from the target, its speed and its force."""
    card, players = Scorecard.blank(RULES), standing(**stance)
    targets = players.position[:, None] + np.float32([[0, 0, 0.6], [0, 0, 0.3]])
    for distance, speed, force in steps:
        fists, velocities, forces = np.zeros((2, 2, 3), np.float32), np.zeros((2, 2, 3)), np.zeros((2, 2, 2))
        fists[0, 0] = targets[1, target] - (distance, 0, 0)
        velocities[0, 0, 0] = speed
        forces[0, 0, target] = force
        card = judge_a_step(card, players, Parts(fists, velocities, targets, np.zeros((2, 2, 3))), forces)
    return card


def punch(*forces, start=0.4, speed=4.0):
    return [(start, speed, 0), *((0.15, 0, force) for force in forces), (0.17, 0, 0)]


@pytest.mark.parametrize(
    ("steps", "options", "hits", "points"),
    [
        pytest.param(punch(250), {}, 1, 1.0, id="on the head"),
        pytest.param(punch(250), {"target": TORSO}, 1, 0.5, id="on the torso"),
        pytest.param(punch(30), {}, 1, 0.12, id="at the least force"),
        pytest.param(punch(29, 29), {}, 0, 0, id="too weak"),
        pytest.param(punch(5000), {}, 1, 2.0, id="capped"),
        pytest.param(punch(50, 200), {}, 1, 1.0, id="across two steps"),
        pytest.param(punch(*[100] * 20), {}, 1, 0.8, id="and then a push"),
        pytest.param(punch(250) + 5 * punch(250, start=0.2), {}, 1, 1.0, id="and then taps"),
        pytest.param(punch(250) + punch(250), {}, 2, 2.0, id="twice"),
        pytest.param([(0.4, 4, 0), *[(0.4, 4, 250)] * 9], {}, 1, 2.0, id="rubbing far from the centre"),
        pytest.param(punch(250, speed=0.5), {}, 0, 0, id="slow"),
        pytest.param(punch(250, speed=1.4), {"speed": 1.4}, 0, 0, id="carried by the legs"),
        pytest.param(punch(250), {"gap": 0.35}, 0, 0, id="in a clinch"),
    ],
)
def test_what_a_punch_scores(steps, options, hits, points):
    card = spar(steps, **options)
    assert card.hits.tolist() == [hits, 0]
    np.testing.assert_allclose(card.points, [points, 0], atol=1e-5)
    assert (card.since_hit < RULES.knock_down_seconds).tolist() == [False, hits > 0]


@pytest.mark.parametrize(
    ("stance", "is_evading"),
    [
        ({"gap": 2.0, "speed": -1.0}, True),
        ({"gap": 1.0, "speed": -1.0}, False),
        ({"gap": 2.0, "speed": 1.0}, False),
        ({"turn": 2.5}, True),
        ({"turn": 1.2}, False),
    ],
)
def test_running_away_and_turning_the_back_cost_points_down_to_zero(stance, is_evading):
    for points in (0.0, 1.0):
        card = Scorecard.blank(RULES)._replace(points=jnp.full(2, points))
        card = scoring.judge(RULES, card, jnp.zeros((2, 2, 2)), standing(**stance), DT)
        np.testing.assert_allclose(card.points, [points * (1 - DT * is_evading), points], atol=1e-6)


class Ring:
    """A task with compiled methods, and the means to stage a bout in it."""

    def __init__(self, engine):
        self.task = task = arena.make("boxing", engine, pose_noise=0)
        self.step = jax.jit(task.step)
        self.first = jax.jit(task.reset)(KEY)
        self._stand_at = jax.jit(task.stand_at)

    def action(self, *boxers):
        """The action that asks for these angles of each boxer's named joints, and for the stance of the others."""
        stance = zip(self.task.spaces.actions, self.task.scene.stance, strict=True)
        return np.float32([[boxer.get(name, angle) - angle for boxer in boxers] for name, angle in stance]).T

    def qpos(self, xs):
        physics = self._stand_at(KEY, jnp.array([[xs[0], 0.0], [xs[1], 0.0]]), jnp.array([0.0, np.pi]))
        return np.array(physics.qpos).reshape(2, -1)

    def stage(self, qpos, speed=0.0, steps=0, **card):
        world = self.first.world
        physics = world.physics.replace(qpos=jnp.ravel(qpos), qvel=world.physics.qvel.at[0].set(speed))
        card = {name: jnp.array(value, jnp.float32) for name, value in card.items()}
        world = world.replace(physics=physics, steps=jnp.int32(steps), memory=world.memory._replace(**card))
        return self.first.replace(world=world)

    def jab(self, change_qpos=lambda qpos: qpos, change_action=lambda action: action):
        """The states of a real punch with the right hand, after which the arm stays out."""
        arms_down = {"left_shoulder_y": 0.2, "right_shoulder_y": 0.2, "left_elbow": -0.3, "right_elbow": -0.3}
        guard = {"right_shoulder_y": -0.4, "right_elbow": -2.2, "right_shoulder_x": 0, "left_shoulder_y": 0.2}
        action = self.action(guard | {"right_shoulder_y": -1.75, "right_elbow": -0.2}, arms_down)
        qpos = self.qpos((0.0, 0.7))
        qpos[0, 1] = 0.17
        qpos[:, 7:] += self.action(guard, arms_down)
        states = [self.stage(change_qpos(qpos))]
        for _ in range(10):
            states.append(self.step(states[-1], change_action(action)))
        return states


@pytest.fixture(scope="module")
def ring():
    return Ring("native")


def test_a_real_punch_scores_once_and_is_rewarded(ring):
    states = ring.jab()
    summary = states[-1].summary
    assert (summary["hits"], summary["own_hits"].tolist()) == (1, [1, 0])
    points = float(summary["points"][0])
    assert 0.3 < points <= RULES.head_points
    for term, expected in {"points": [points, -points], "punch": [points, 0]}.items():
        total = sum(state.reward_terms[term] for state in states) / RULES.rewards[term]
        np.testing.assert_allclose(total, expected, atol=1e-5)
    landed = next(state for state in states if state.summary["hits"])
    seen = dict(zip(ring.task.spaces.features, landed.obs["state"].T.tolist(), strict=True))
    assert (seen["right_fist.may_score"], seen["left_fist.may_score"], seen["ahead"]) == ([0, 1], [1, 1], [1, -1])


def test_a_punch_scores_the_same_on_simd_while_all_feet_are_flat(ring):
    ours, theirs = Ring("simd").jab()[-1], ring.jab()[-1]
    assert ours.summary["hits"] == 1
    assert ours.summary["points"][0] < RULES.torso_points  # The cap would hide a difference in force.
    np.testing.assert_allclose(ours.summary["points"], theirs.summary["points"], rtol=0.02)
    np.testing.assert_allclose(ours.obs["state"], theirs.obs["state"], atol=0.02)


def test_boxing_is_the_same_in_a_mirror_and_for_both_sides(ring):
    spaces = ring.task.spaces

    def near_the_ropes(qpos):
        return qpos + np.pad(np.float32([[1.4, 1.6]]), ((0, 0), (0, qpos.shape[1] - 2)))

    def reflect(qpos):
        qpos = near_the_ropes(qpos)
        return jnp.hstack([qpos[:, :7] * np.float32([[1, -1, 1, 1, -1, 1, -1]]), spaces.action_mirror(qpos[:, 7:])])

    plain = ring.jab(near_the_ropes)
    mirrored = ring.jab(reflect, lambda action: np.asarray(spaces.action_mirror(action)))
    swapped = ring.jab(lambda qpos: near_the_ropes(qpos)[::-1], lambda action: action[::-1])
    for a, b, c in list(zip(plain, mirrored, swapped, strict=True))[1:]:
        np.testing.assert_allclose(spaces.feature_mirror(a.obs["state"]), b.obs["state"], atol=1e-2)
        np.testing.assert_allclose(a.obs["state"], c.obs["state"][::-1], atol=1e-2)
        np.testing.assert_allclose([b.reward, c.reward[::-1]], [a.reward, a.reward], atol=1e-2)


@pytest.mark.parametrize(
    ("stage", "ending", "result", "fall"),
    [
        ({}, None, [0, 0], None),
        ({"lying": True, "since_hit": (9, 1.4), "points": (0, 5)}, "fall", [1, -1], "knock_down"),
        ({"lying": True, "since_hit": (0, 1.6)}, "fall", [0.25, -1], "slip"),
        ({"xs": (-2.6, 1)}, "ring_out", [-1, 0.25], None),
        ({"steps": 598, "points": (1, 1.1)}, "clock", [-1, 1], None),
        ({"steps": 598}, "clock", [0, 0], None),
    ],
)
def test_how_a_bout_ends(ring, stage, ending, result, fall):
    stage = dict(stage)
    qpos = ring.qpos(stage.pop("xs", (-1, 1)))
    if stage.pop("lying", False):
        qpos[1, 2:7] = 0.05, 0.707, 0, 0.707, 0
    state = ring.step(ring.stage(qpos, **stage), ring.action({}, {}))
    if not state.terminated:
        state = ring.step(state, ring.action({}, {}))
    assert state.outcome.tolist() == np.sign(result).tolist()
    np.testing.assert_allclose(state.reward_terms["result"] / RULES.rewards["result"], result)
    flags = {name for name, value in state.summary.items() if not value.ndim and value}
    assert flags == {ending and f"ended_by/{ending}", fall} - {None}


@pytest.mark.parametrize(
    ("speed", "hip", "gap", "is_foul"), [(4, 0, 0.6, True), (0.5, 0, 0.5, False), (1, -1.6, 0.9, True)]
)
def test_a_charge_and_a_kick_are_fouls(ring, speed, hip, gap, is_foul):
    arms_down = {"left_shoulder_y": 0.2, "right_shoulder_y": 0.2, "left_elbow": -0.3, "right_elbow": -0.3}
    action = ring.action(arms_down | ({"right_hip_y": hip, "right_knee": 0} if hip else {}), arms_down)
    qpos = ring.qpos((0.0, gap))
    qpos[:, 7:] += action
    qpos[0, 2] += 0.05  # The feet don't brake the charge.
    state = ring.stage(qpos, speed)
    for _ in range(4):
        state = state if state.terminated else ring.step(state, action)
    assert (bool(state.summary["ended_by/foul"]), state.outcome.tolist()) == (is_foul, [-is_foul, is_foul])
    assert bool(state.metrics["clinch"]) == (not hip)
    assert (state.reward_terms["clinch"] < 0).tolist() == [not hip] * 2


def test_closing_pays_only_the_boxer_that_moves_and_only_out_of_reach(ring):
    def closing(start, end):
        before, after = (ring.task.moment(ring.stage(ring.qpos((x, 1.0)))) for x in (start, end))
        return ring.task.reward_closing(arena.Step(before, after, jnp.zeros(2), jnp.array(False)))

    np.testing.assert_allclose([closing(-1, -0.9), closing(0.1, 0.4)], [[0.1, 0], [0.1, 0]], atol=1e-5)


def test_a_replay_keeps_the_score(ring, tmp_path):
    recorder = Recorder(ring.task, 1)
    states = [jax.tree.map(lambda leaf: leaf[None], state) for state in ring.jab()[::10]]
    recorder(np.zeros(1, int), *states)
    recorder.replay().save(tmp_path / "bout.npz")
    score = Replay.load(tmp_path / "bout.npz").frames.score
    np.testing.assert_array_equal(score, [[0, 0], states[1].summary["points"][0]])


def test_the_boxers_start_apart_and_all_their_parts_collide(ring):
    model = ring.task.scene.model
    data = mujoco.MjData(model)
    for data.qpos in np.asarray(jax.jit(jax.vmap(ring.task.reset))(jax.random.split(KEY, 100)).world.physics.qpos):
        mujoco.mj_forward(model, data)
        assert data.contact.dist.min(initial=0) > -1e-4
        assert 1.199 < np.linalg.norm(data.body("0/pelvis").xpos[:2] - data.body("1/pelvis").xpos[:2]) < 2.001
    pairs = {frozenset(model.body(body).name for body in pair) for pair in model.geom_bodyid[find_pairs(model).geoms]}
    for one, other in itertools.product(["left_hand", "right_hand", "left_forearm", "head", "torso"], repeat=2):
        assert {f"0/{one}", f"1/{other}"} in pairs


def test_its_body_and_physics_are_those_of_the_imitation_tasks():
    imitation = arena.TASKS["ase"].Settings()
    assert (imitation.body, imitation.physics) == (RULES.body, RULES.physics.model_copy(update={"max_contacts": 8}))
    assert BoxingSettings.parse({"body": "quick"}).body == arena.BODIES["quick"]


def test_a_robot_boxes_once_its_parts_are_named():
    with pytest.raises(arena.DohyoError, match=r"no solid body 'left_hand'\. Set task\.fists from these: .*hand_left"):
        arena.make("boxing", "native", robot=HUMANOID)
    parts = {"fists": "hand_left,hand_right", "feet": ("foot_left", "foot_right")}
    assert "left_fist.to_head.x" in arena.make("boxing", "native", robot=HUMANOID, **parts).spaces.features


def test_its_recipe_uses_only_the_public_interface_and_has_every_boxing_move():
    recipe = ast.parse((Path(arena.__file__).parents[1] / "configs" / "boxing.py").read_text())
    imports = {node.module: node.names for node in ast.walk(recipe) if isinstance(node, ast.ImportFrom)}
    assert set(imports) == {"ml_collections", "selfplay"}
    assert {each.name for each in imports["selfplay"]} <= set(selfplay.__all__)
    assert selfplay.shipped_config("boxing").control.skills == list(shadow_boxing.MOVES)


def test_it_uses_only_the_public_interface():
    manual = (Path(arena.__file__).parents[1] / "docs" / "own-game.md").read_text()
    documented = set(re.findall(r"`(?:self\.)?(\w+)", manual))
    for path in Path(package.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.ImportFrom(module=module) if module.startswith(("arena", "agents", "selfplay")):
                    assert module.startswith(package.__name__)
                case ast.Import(names=names):
                    assert not any(each.name.startswith(("arena.", "agents", "selfplay")) for each in names)
                case ast.Attribute(value=ast.Name(id="arena"), attr=name):
                    assert name in arena.__all__
                case ast.Attribute(value=ast.Name(id="self"), attr=name) if path.stem == "bout":
                    assert name in documented or name in vars(Boxing)
    inherited = {name for name in vars(Boxing) if hasattr(arena.Game, name) and not name.startswith("__")}
    assert inherited <= documented
