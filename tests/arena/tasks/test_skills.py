import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import agents
import arena
from arena.bodies.body import BODIES, Lengths
from arena.bodies.kinematics import Skeleton
from arena.mdp import commands
from arena.motion import clip as clip_files
from arena.motion import generated, shadow_boxing
from arena.tasks.imitation.lying import lying_poses
from arena.tasks.imitation.repertoire import Repertoire
from arena.utils import frames

SKELETON = Skeleton(BODIES["agile"])
KEY = jax.random.key(0)


def move(name, /, **changes):
    return dataclasses.replace(shadow_boxing.make(name, Lengths()), **changes)


def get_up():
    clip = move("guard", name="get_up.bvh", loop=False)
    qpos = clip.qpos.copy()
    qpos[0, 2] = 0.1
    return clip.moving(qpos)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    path = tmp_path_factory.mktemp("skills") / "moves.yaml"
    entries = ["'generated:jab'", "'generated:advance', name: left_lead", "'generated:duck', weight: 0"]
    path.write_text("motions:" + "".join(f"\n  - {{file: {entry}}}" for entry in entries))
    return arena.make("skills", engine="native", motion=str(path), other_skills="kick")


@pytest.fixture(scope="module")
def starts(task):
    return jax.jit(jax.vmap(task.reset))(jax.random.split(KEY, 64))


def test_the_set_of_all_generated_clips_leaves_out_the_boxing_moves():
    assert [clip.name for clip in generated.generate("generated:all", Lengths())] == [
        f"generated:{name}" for name in ("walk", "squat", "wave")
    ]
    assert len(generated.generate("generated:boxing", Lengths())) == len(shadow_boxing.MOVES)


@pytest.mark.parametrize("name", [*shadow_boxing.MOVES, "kick"])
def test_a_fighting_move_loops_on_the_floor_within_the_joints_limits(name):
    (clip,) = generated.generate(f"generated:{name}", Lengths())
    low, high = np.array([(axis.low, axis.high) for axis in clip_files.AXES]).T
    assert ((low <= clip.qpos[:, 7:]) & (clip.qpos[:, 7:] <= high)).all()
    np.testing.assert_allclose(clip.qpos[0, 2:], clip.qpos[-1, 2:], atol=1e-6)
    lowest = SKELETON.clearance(SKELETON.pose(clip.qpos.astype(np.float32))).min(axis=1)
    assert np.abs(lowest).max() < 0.005


@pytest.mark.parametrize(("name", "hand"), [("jab", "left_hand"), ("cross", "right_hand")])
def test_a_straight_punch_ends_ahead_of_the_body_at_the_height_of_a_head(name, hand):
    places = SKELETON.pose(move(name).qpos.astype(np.float32)).positions[:, SKELETON.names.index(hand)]
    np.testing.assert_allclose(places[places[:, 0].argmax()], [0.69, 0.0, 1.35], atol=0.06)


def test_long_clips_are_cut_and_clips_that_begin_on_the_floor_are_no_skills():
    guard = move("guard")
    long = dataclasses.replace(guard, name="my take.01.bvh", qpos=np.tile(guard.qpos, (8, 1)), loop=False)
    repertoire = Repertoire([move("jab"), long, get_up()], SKELETON)
    assert repertoire.names == ("jab", "my-take-01#1", "my-take-01#2")
    assert repertoire.weights.tolist() == [1, 0.5, 0.5]
    assert [clip.name for clip in repertoire.get_ups] == ["get_up.bvh"]
    assert repertoire.periods == [0.5, 1.8, 1.8]


@pytest.mark.parametrize(("clips", "count"), [([get_up()], 0), ([move("jab")] * 65, 65)])
def test_too_few_or_too_many_skills_are_refused(clips, count):
    with pytest.raises(arena.DohyoError, match=f"1 to 64 skills, and these clips make {count}"):
        Repertoire(clips, SKELETON)


@pytest.mark.parametrize(
    ("given", "name"),
    [("walk.fast", "walk-fast"), ("kick 1.5m", "kick-1-5m"), ("in/out", "in-out"), ("Jab (2).BVH", "Jab-2")],
)
def test_a_name_loses_nothing_but_the_suffix_of_a_file(given, name):
    assert Repertoire([move("jab", name=given)], SKELETON).names == (name,)


@pytest.mark.parametrize("name", [".", "mirrored_jab"])
def test_a_name_that_is_empty_or_that_of_a_mirror_image_is_refused(name):
    with pytest.raises(arena.DohyoError, match="can't name a skill"):
        Repertoire([move("jab", name=name)], SKELETON)


def test_a_skill_that_goes_down_to_the_floor_is_named_in_a_warning(caplog):
    roll = move("guard", name="roll")
    qpos = roll.qpos.copy()
    qpos[5:10, 2] = 0.15
    Repertoire([move("duck"), roll.moving(qpos)], SKELETON)
    assert "won't learn all of: roll." in caplog.text


def test_a_body_earns_for_leaning_as_far_as_its_skill_does(tmp_path):
    clip = move("guard", name="lean")
    qpos = clip.qpos.copy()
    qpos[:, 3:7] = [np.cos(0.5), 0, np.sin(0.5), 0]  # The pelvis tilts by 57°, and the hips keep the feet below it.
    qpos[:, [7 + clip_files.JOINTS.index(f"{side}_hip_y") for side in ("left", "right")]] -= 1.0
    (tmp_path / "lean.npz").write_bytes(clip_files.encode([clip.moving(qpos)]))
    task = arena.make("skills", engine="native", motion=str(tmp_path / "lean.npz"), recovery_share=0.0)
    state = jax.jit(task.step)(jax.jit(task.reset)(KEY), jnp.zeros((1, 28)))
    assert not task.is_up(task.moment(state))
    assert state.reward_terms["key_points"][0] > 0
    assert state.reward_terms["rise"][0] == pytest.approx(0.4)


def test_leaving_out_a_kick_ends_an_episode_but_not_an_evaluation():
    task = arena.make("skills", engine="native", motion="generated:kick", recovery_share=0.0)
    now = jax.jit(task.first_moment)(KEY)
    in_guard = task.repertoire.motion(jnp.array(0), jnp.array(0.0))

    def ends(began, seconds_held):
        memory = now.memory._replace(command=jnp.array(0), motion=in_guard, began=began, seconds_held=seconds_held)
        return bool(task.ending_off_clip(now.replace(world=now.world.replace(memory=memory))).terminated)

    assert [ends(0.4, 1.0), ends(0.0, 1.0), ends(0.4, 0.2)] == [True, False, False]
    assert "off_clip" in task.settings.endings
    assert "off_clip" not in task.settings.for_evaluation().endings


def test_only_a_kick_in_an_episode_that_began_on_the_feet_is_held_strictly_to_its_clip(tmp_path):
    clips = [move("advance"), *generated.generate("generated:kick", Lengths())]
    (tmp_path / "moves.npz").write_bytes(clip_files.encode(clips))
    task = arena.make("skills", engine="native", motion=str(tmp_path / "moves.npz"), recovery_share=0.0)
    assert task.repertoire.is_kick.tolist() == [False, True]
    state = jax.jit(task.reset)(KEY)
    step = jax.jit(task.step)

    def is_strict(command, recovering):
        held = task.holding(state, command)
        world = held.world.replace(memory=held.world.memory._replace(recovering=jnp.array(recovering)))
        after = step(held.replace(world=world), jnp.zeros((1, 28)))
        marked = after.obs["critic"][0, task.spaces.critic.index("teacher.strict")]
        return bool(marked), bool(after.reward_terms["heights"][0] < 0)

    assert is_strict(6, recovering=False) == (True, True)
    assert is_strict(6, recovering=True) == (False, False)
    assert is_strict(0, recovering=False) == (False, False)


def test_the_suggestion_gets_no_sensor_noise():
    task = arena.make("skills", engine="native", motion="generated:jab", recovery_share=1.0, randomise={"noise": 0.05})
    critic = dict(zip(task.spaces.critic, jax.jit(task.reset)(KEY).obs["critic"][0].tolist(), strict=True))
    assert (critic["teacher.valid"], critic["recovering"]) == (0.0, 1.0)


def test_a_skill_is_retimed_to_the_nearest_period_and_repeats():
    slow = move("advance", fps=25.0)  # It takes 0.6 s for the stride that the generated clip makes in 0.5 s.
    repertoire = Repertoire([slow], SKELETON)
    assert repertoire.periods == [0.5]
    first, later = (repertoire.motion(jnp.array(0), jnp.array(seconds)) for seconds in (0.1, 3.1))
    np.testing.assert_array_equal(first.angles, later.angles)
    np.testing.assert_allclose(first.velocity[0], 0.9 * Lengths().leg, rtol=1e-3)


def test_every_task_offers_the_beat_and_two_players_are_out_of_step():
    game = arena.make("sumo", engine="native", observations={"actor": "beat.500ms", "critic": "privileged"})
    assert game.spaces.features == ("beat.500ms.sin", "beat.500ms.cos")
    assert not any("beat" in name for name in game.spaces.critic)
    np.testing.assert_allclose(jax.jit(game.reset)(KEY).obs["state"], [[0, 1], [1, 0]], atol=1e-6)


def test_a_mirrored_skill_punches_with_the_other_hand(task):
    hands = [task.repertoire.motion(jnp.array(row), jnp.array(0.25)).key_points.reshape(5, 3)[1:3] for row in (0, 1)]
    np.testing.assert_allclose(hands[0], np.asarray(hands[1])[::-1] * [1, -1, 1], atol=1e-5)


def test_lying_poses_are_level_and_just_above_the_floor():
    qpos = lying_poses(SKELETON, [])
    up = frames.up_in_body(qpos[:, 3:7])
    assert np.abs(up[:, 2]).max() < 1e-5
    assert up[:, 0].min() < -0.99
    assert up[:, 0].max() > 0.99
    np.testing.assert_allclose(SKELETON.clearance(SKELETON.pose(qpos)).min(axis=1), 0.01, atol=1e-5)
    assert len(lying_poses(SKELETON, [get_up()])) == 3 * len(qpos)


def test_the_actor_sees_its_body_and_the_command_but_no_reference(task):
    assert task.names == ("jab", "left-lead", "kick")
    assert task.spaces.features[-7:] == task.table.columns
    assert not any(name.startswith("difference") for name in task.spaces.features)
    assert "difference.turn" in task.spaces.critic
    assert task.spaces.feature_mirror
    assert task.spaces.critic_mirror


def test_starts_are_within_a_skill_or_on_the_floor_and_a_world_keeps_its_kind(task, starts):
    recovering = np.asarray(starts.world.memory.recovering)
    assert 6 < recovering.sum() < 28
    np.testing.assert_array_equal(frames.up_in_body(starts.world.physics.qpos[:, 3:7])[:, 2] < 0.5, recovering)
    again = jax.jit(jax.vmap(task.restart))(jax.random.split(jax.random.key(1), 64), starts)
    np.testing.assert_array_equal(again.world.memory.recovering, recovering)


def test_only_a_body_that_is_up_earns_for_a_skill_that_has_a_clip(task, starts):
    stepped = jax.jit(jax.vmap(task.step))(starts, jnp.zeros((64, 1, 28)))
    memory = starts.world.memory
    earns = np.asarray(~memory.recovering & (memory.command < 12))
    np.testing.assert_array_equal(stepped.reward_terms["key_points"][:, 0] > 0, earns)
    np.testing.assert_array_equal(stepped.reward_terms["rise"][:, 0] < 0.39, memory.recovering)
    assert not stepped.terminated.any()


def test_holding_shows_the_command(task, starts):
    names = [name for name, _ in task.table.rows]
    first = jax.tree.map(lambda leaf: leaf[0], starts)
    state = jax.jit(task.holding)(first, names.index("mirrored-left-lead turn_right"))
    assert state.obs["state"][0, -7:].tolist() == [0, 1, 0, 0, -1, 0, -1]


def test_the_cloning_loss_pulls_toward_the_suggestion_of_a_body_that_is_up(task, starts):
    agent = agents.AGENTS["bc_ppo"](agents.AGENTS["bc_ppo"].Settings(cloning_weight=0.5), task.spaces)
    critic = starts.obs["critic"][:, 0]
    suggested = critic[:, np.array([task.spaces.critic.index(f"teacher.{name}") for name in task.spaces.actions])]
    memory = starts.world.memory
    loss, _ = agent.privileged_loss(critic, suggested + 0.1)
    np.testing.assert_allclose(loss, np.where(~memory.recovering & (memory.command < 12), 0.5 * 28 * 0.01, 0), 1e-4)
    for strict, excess in [(0.0, 0.0), (1.0, 6 * 0.1**2)]:
        marked = critic.at[:, task.spaces.critic.index("teacher.strict")].set(strict)
        beyond_margin, _ = agent.privileged_loss(marked, suggested.at[:, 0].add(0.45))
        np.testing.assert_allclose(beyond_margin[loss > 0], 0.5 * 0.45**2 + excess, 1e-4)
    with pytest.raises(arena.DohyoError, match="suggests actions"):
        agents.AGENTS["bc_ppo"](agent.settings, dataclasses.replace(task.spaces, critic=()))


def test_a_step_that_draws_a_new_command_is_left_out_of_the_update(task, starts, monkeypatch):
    monkeypatch.setattr(agents.AGENTS["ppo"], "update", lambda self, state, experience, *_: experience)
    obs = {"state": starts.obs["state"][:3, 0]}
    later = {"state": obs["state"].at[1:, -1].add(1.0).at[0, 0].add(1.0)}
    no, zeros = jnp.zeros(3, bool), jnp.zeros(3)
    experience = agents.Experience(obs, zeros, zeros, zeros, later, no.at[2].set(True), no, valid=~no)
    used = agents.AGENTS["bc_ppo"](agents.AGENTS["bc_ppo"].Settings(), task.spaces).update(None, experience, KEY, 0.0)
    assert used.valid.tolist() == [True, False, True]  # A fall counts, whatever is drawn with it.
    assert used.truncated.tolist() == [False, True, False]


def test_a_prior_is_a_controller_whose_table_can_be_mirrored(task):
    agent = agents.AGENTS["ppo"](agents.AGENTS["ppo"].Settings(hidden=(8,)), task.spaces)
    controller = agents.Controller.of(agent.policy(agent.init(KEY)), None, repeat=4)
    assert controller.table == task.table
    spaces = controller.spaces(task.spaces)
    assert spaces.actions[spaces.action_mirror.order[1]] == "mirrored-jab turn_right"


def test_a_table_can_be_narrowed_to_some_skills():
    table = commands.skills(["jab", "run"])
    assert [name for name, _ in table.only(["run"]).rows] == ["run", "run turn_left", "run turn_right"]
    with pytest.raises(arena.DohyoError, match="rum"):
        table.only(["rum"])
    with pytest.raises(arena.DohyoError, match="continuous"):
        commands.latents(4).only(["run"])
