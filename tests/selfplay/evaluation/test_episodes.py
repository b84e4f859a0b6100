import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from flax import struct

import arena
from selfplay import load_player, play
from selfplay.evaluation import stepping
from selfplay.evaluation.replay import Recorder
from tests import toys
from tests.helpers import ROOT


class Lopsided(toys.Duel):
    """Team 0 always wins, unless the physics breaks."""

    def step(self, state, action):
        broken = state.obs["state"][0, 0] > 0.4
        outcome = jnp.where(broken, 0.0, jnp.array([1.0, -1.0]))
        return state.replace(outcome=outcome, reward=outcome, terminated=~broken, truncated=broken, broken=broken)


class Countdown(arena.Task):
    """An episode lasts from 1 to 100 steps, and each step pays 1 and reports the steps that are left."""

    spaces = arena.Spaces(("x",), ("push",))

    def reset(self, key):
        steps = jax.random.randint(key, (), 1, 101).astype(float)
        state = arena.State.start(steps, {"state": jnp.zeros((1, 1))})
        return state.replace(metrics={"left": steps}, summary={"push": jnp.zeros(())})

    def step(self, state, action):
        left = state.world - 1
        figures = {"metrics": {"left": left}, "summary": {"push": action[0, 0]}}
        return state.replace(world=left, reward=jnp.ones(1), terminated=left <= 0, **figures)


def test_steps_played_on_the_device_give_the_same_results_as_watched_ones():
    task, calls = Countdown(arena.TaskSettings()), []
    player = load_player("random", task)
    alone = play(task, player, episodes=200)
    watched = play(task, player, episodes=200, watcher=lambda numbers, *_: calls.append(np.sum(numbers >= 0)))
    assert (len(alone.lengths), sum(calls)) == (200, alone.lengths.sum())
    np.testing.assert_array_equal(alone.returns, alone.lengths)
    np.testing.assert_array_equal(alone.summary["left"], (alone.lengths - 1) / 2)
    np.testing.assert_equal(vars(alone), vars(watched))


def pushing(force):
    class Pusher(struct.PyTreeNode):
        def act(self, obs, spaces, key):
            return jnp.full((1, 1), force)

    return Pusher()


def test_players_that_differ_only_in_their_class_are_never_confused():
    """JAX's caches confuse two such classes by chance, so it takes many of them to show the fault."""
    task, forces = Countdown(arena.TaskSettings()), np.arange(100) / 128
    players = [pushing(force) for force in forces]
    groups = stepping.group_players(players)
    assert [type(group.players) for group in groups] == [type(player) for player in players]
    key, first = jax.random.PRNGKey(0), np.zeros(1, int)
    batch = stepping.begin(task, groups[:1], key, first, first[None])
    played = [stepping.advance(task, stepping.group_players([each]), key, batch) for each in players[:40]]
    assert [each.state.summary["push"].item() for each in played] == forces[:40].tolist()


def test_still_and_random_are_different_arguments_to_a_user_s_jitted_function():
    task = Countdown(arena.TaskSettings())
    still, random = (jax.tree.structure(load_player(name, task)) for name in ("still", "random"))
    assert still != random


def test_sides_swap_and_broken_episodes_are_left_out():
    task = Lopsided(arena.TaskSettings())
    results = play(task, load_player("still", task), episodes=401)
    report = results.report()
    assert report["broken"] == pytest.approx(100, abs=30)
    assert report["wins"] + report["losses"] + report["broken"] == 401
    np.testing.assert_array_equal(results.outcome, 1 - 2 * results.side)
    assert results.side.mean() == pytest.approx(0.5, abs=0.05)


def test_an_episode_depends_on_the_seed_and_its_number_alone():
    task = arena.make("reach")
    few, many, other = (play(task, load_player("random", task), None, *args) for args in [(5, 0), (200, 0), (5, 1)])
    np.testing.assert_allclose(few.returns, many.returns[:5])
    assert len({*many.returns, *other.returns}) == 205


@pytest.mark.parametrize("body", ["quick", "full"])
def test_pusher_walks_up_to_its_opponent_and_beats_one_that_stands_still(body):
    task = arena.make("sumo", engine="native", body=body)
    report = play(task, load_player("pusher", task), load_player("still", task), episodes=20).report()
    assert report["win_rate"] >= 0.9
    assert report["contact"] >= 0.9


def test_the_shipped_policies_are_small_and_good_at_their_tasks():
    walk, sumo = (arena.make(name, engine="native") for name in ("walk", "sumo"))
    assert play(walk, load_player("pretrained:walk", walk), episodes=8).report()["targets_reached"] > 4
    champion, pusher = (load_player(name, sumo) for name in ("pretrained:sumo", "pusher"))
    assert play(sumo, champion, pusher, episodes=20).report()["win_rate"] >= 0.9
    assert all(path.stat().st_size < 2e6 for path in (ROOT / "selfplay" / "store" / "pretrained").iterdir())


def test_a_replay_plays_in_plain_mujoco(tmp_path):
    task = arena.make("sumo", engine="native")
    recorder = Recorder(task, 70)
    results = play(task, load_player("random", task), episodes=70, watcher=recorder)
    recorder.replay().save(tmp_path / "bouts.npz")
    replay = np.load(tmp_path / "bouts.npz", allow_pickle=False)
    model = mujoco.MjModel.from_xml_string(str(replay["mjcf"]))
    np.testing.assert_allclose(model.body_mass, task.scene.model.body_mass, rtol=1e-4)
    assert (replay["qpos"].shape[1], replay["qvel"].shape[1], replay["dt"]) == (model.nq, model.nv, 1 / 30)
    np.testing.assert_array_equal(np.bincount(replay["episode"]), results.lengths + 1)
    same_episode = np.diff(replay["episode"]) == 0
    moves = np.diff(replay["qpos"][:, :3], axis=0)[same_episode]
    assert np.abs(moves).max() < 0.3
    # The stored velocities, over the stored time step, account for the root's moves.
    predicted = (replay["dt"] * (replay["qvel"][:-1, :3] + replay["qvel"][1:, :3]) / 2)[same_episode]
    assert np.abs(moves - predicted).mean() < 0.35 * np.abs(moves).mean()


def test_the_shipped_soccer_player_scores():
    task = arena.make("soccer", engine="native")
    report = play(task, load_player("pretrained:soccer", task), load_player("still", task), episodes=16).report()
    assert report["win_rate"] >= 0.7


def test_the_shipped_striker_stays_up_and_is_paid_for_its_shots():
    only_shots = dict.fromkeys(arena.TASKS["strike"].Settings().rewards, 0.0) | {"shot": 1.0}
    task = arena.make("strike", engine="native", rewards=only_shots, seconds=10)
    striker, still = (play(task, load_player(name, task), episodes=8) for name in ("pretrained:strike", "still"))
    assert striker.report()["success_rate"] >= 0.75
    assert striker.returns.mean() > 3
    assert abs(still.returns.mean()) < 0.5
