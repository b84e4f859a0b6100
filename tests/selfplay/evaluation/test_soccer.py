"""Each figure is tested on staged episodes. Players 0 and 1 attack the goal at +X, and players 2 and 3 that at -X."""

import functools

import jax
import numpy as np
import pytest

import arena
from arena.utils import trees
from selfplay.evaluation.soccer import TeamStatistics

pytestmark = pytest.mark.xdist_group("soccer statistics")
APART = [(-1.0, 1.0), (-1.0, -1.0), (3.0, 2.0), (3.0, -2.0)]
GOAL = {"ball": (4.6, 0), "winner": 0}


@functools.cache
def soccer(team_size=2):
    task = arena.make("soccer", engine="native", team_size=team_size)
    return task, jax.jit(task.reset)(jax.random.key(0)), TeamStatistics(task)


def staged(steps, places=APART, ball=(0, 0), speed=(0, 0), touch=(), floor=(), low=(), winner=None, **flags):
    """A batch of one world. The players in `floor` touch it with more than their feet, and those in `low` lie on it."""
    task, first, _ = soccer(len(places) // 2)
    world = jax.tree.map(np.array, first.world.replace(key=None))
    physics = world.physics
    bodies = physics.qpos[:-7].reshape(len(places), -1)
    bodies[:, :2] = places
    bodies[list(low), 2] = 0.2
    world.memory.out[list(low)] = True
    physics.qpos[-7:-5] = ball
    physics.qvel[-6:-4] = speed
    for sensor in [*(f"{player}/ball" for player in touch), *(f"{player}/floor" for player in floor)]:
        physics.contacts[task.scene.model.sensor(sensor).adr[0]] = 1
    outcome = np.zeros(len(places)) if winner is None else np.where(np.equal(task.teams, winner), 1, -1)
    flags = {name: np.bool_(flags.get(name, False)) for name in ("terminated", "truncated", "broken")}
    state = arena.State(world.replace(steps=np.int32(steps)), {}, None, outcome=outcome.astype(np.float32), **flags)
    return trees.take(state, None)


def figures(*episodes, sides=None, start=None, places=APART):
    """Plays the episodes, each a list of staged steps, one after another in the same world."""
    watcher = soccer(len(places) // 2)[2]  # It is shared, so that it compiles once.
    watcher._episodes.clear()
    for number, steps in enumerate(episodes):
        before = staged(0, places, **start or {})
        for count, step in enumerate(steps, start=1):
            after = staged(count, **{"places": places, "terminated": count == len(steps)} | step)
            watcher(np.array([number]), before, after)
            before = after
    return watcher.report(np.array(sides or [0] * len(episodes)))


def touches(*players):
    return [{"touch": each} for each in players]


def of_both(name, found):
    return found[name], found[f"opponent/{name}"]


@pytest.mark.parametrize(
    ("kick", "shots"),
    [
        ({"touch": [0], "speed": (2.1, 0)}, (1, 0)),
        ({"touch": [0], "speed": (1.9, 0)}, (0, 0)),
        ({"touch": [0], "speed": (4.5, 1.2)}, (1, 0)),
        ({"touch": [0], "speed": (4.5, 1.4)}, (0, 0)),
        ({"touch": [0], "speed": (2.5, -2.5), "ball": (2, 2.5)}, (1, 0)),
        ({"touch": [0], "speed": (0, 4)}, (0, 0)),
        ({"touch": [0], "speed": (-4, 0)}, (0, 0)),
        ({"touch": [3], "speed": (-4, 0)}, (0, 1)),
        ({"speed": (4, 0)}, (0, 0)),
    ],
)
def test_a_shot_is_a_fast_ball_that_leaves_a_player_for_the_other_goal(kick, shots):
    assert of_both("shots", figures([kick, {}])) == shots


def test_each_contact_is_judged_once_as_it_ends():
    kick = {"touch": [0], "speed": (4, 0)}
    assert figures([kick, kick, {"speed": (4, 0)}, {}])["shots"] == 1
    assert figures([kick, {"touch": [0]}, {}])["shots"] == 0
    assert figures([kick, {}, kick, kick | GOAL])["shots"] == 2


@pytest.mark.parametrize(
    ("steps", "passes"),
    [
        (touches([0], [], [1], [1], []), (1, 0)),
        (touches([0], [1], [0]), (2, 0)),
        (touches([3], [], [2]), (0, 1)),
        (touches([0], [], [0]), (0, 0)),
        (touches([0], [2], [1]), (0, 0)),
        (touches([0, 2], [1]), (0, 0)),
        (touches([0], [1, 2]), (0, 0)),
        (touches([0, 1], [0, 1]), (0, 0)),
    ],
)
def test_a_pass_is_two_touches_in_a_row_by_teammates(steps, passes):
    assert of_both("passes", figures(steps)) == passes


@pytest.mark.parametrize(("gap", "passes"), [(1.49, 0), (1.5, 1)])
def test_a_pass_needs_the_teammates_apart_when_it_arrives(gap, passes):
    assert figures([{"touch": [0]}, {"touch": [1], "places": [(0, 0), (0, gap), *APART[2:]]}])["passes"] == passes


def test_the_ball_belongs_to_the_team_that_alone_touched_it_last():
    assert of_both("possession", figures(touches([], [0], [], [1], [1, 2], [], [3]))) == (0.75, 0.25)


def test_spacing_is_averaged_over_time():
    crowd = {"places": [(0.9, 0), (-0.9, 0), (0, 0.9), (0, -1.1)]}
    found = figures([crowd], [{}, {}, {}])
    assert of_both("crowding", found) == (0.25, 0)
    assert of_both("teammate_distance", found) == pytest.approx(((1.8 + 3 * 2) / 4, (2 + 3 * 4) / 4))


def test_spacing_in_a_team_of_three_is_that_of_its_pairs():
    found = figures([{"ball": (0, 0.5)}], places=[(0, 0), (0, 1), (0, 3), (2, 0), (2, 1), (2, 2)])
    assert of_both("crowding", found) == (1, 0)
    assert of_both("teammate_distance", found) == pytest.approx((2, 4 / 3))


def test_a_player_must_stand_up_before_it_can_fall_again():
    lying, bouncing = {"floor": [0], "low": [0]}, {"low": [0]}
    assert of_both("falls", figures([lying, bouncing, lying])) == (1, 0)
    assert of_both("falls", figures([lying, {}, lying])) == (2, 0)
    assert of_both("falls", figures([{"floor": [1, 2, 3]}] * 2)) == (1, 2)
    assert of_both("falls", figures([lying], start=bouncing)) == (0, 0)


@pytest.mark.parametrize(("steps_down", "share"), [(180, 1), (181, 0)])
def test_a_recovery_takes_at_most_six_seconds(steps_down, share):
    assert figures([*[{"floor": [0], "low": [0]}] * steps_down, {}])["recoveries"] == share


def test_the_falls_of_the_last_six_seconds_count_neither_for_nor_against_recovery():
    lying = {"floor": [0], "low": [0]}
    found = figures([lying, {}, *[lying] * 181, {}, lying, {}, lying])
    assert (found["falls"], found["recoveries"]) == (4, 0.5)
    assert "opponent/recoveries" not in found


@pytest.mark.parametrize(
    ("steps", "share"),
    [(touches([0], [1], [], [1]), 1), (touches([0]), 0), (touches([0], [1], [2], [1]), 0), (touches([2], [3]), 0)],
)
def test_a_goal_follows_a_pass_unless_an_opponent_touched_the_ball_since(steps, share):
    assert figures([*steps, GOAL])["goals_after_pass"] == share


def test_episodes_are_counted_apart_and_follow_the_player_from_side_to_side():
    other_goal = {"ball": (-4.6, 0), "winner": 1}
    found = figures([*touches([0], [1]), GOAL], [*touches([0]), GOAL], [other_goal], [{}], sides=[0, 1, 1, 0])
    assert of_both("passes", found) == (0.25, 0)
    assert of_both("goals_after_pass", found) == (0.5, 0)


def test_an_episode_whose_physics_broke_is_left_out():
    broken = [*touches([0], [1]), {"broken": True}]
    assert figures(broken, [{}], sides=[0])["passes"] == 0
    assert figures(broken) == {}


def test_a_share_of_nothing_is_left_out():
    names = [name for name in figures([{}], places=APART[1:3]) if not name.startswith("opponent/")]
    assert names == ["shots", "passes", "falls"]


def test_a_match_reports_each_player_whichever_side_it_is_on(dohyo):
    flags = "--episodes=4", "--engine=native", "--config.task.team_size=2", "--config.task.seconds=3"
    found = dohyo("match", "pretrained:soccer-v1", "random", *flags, "--save=games.npz")
    assert found["shots"] > found["opponent/shots"] == 0
    assert found["possession"] > 0.5
    assert found["falls"] < found["opponent/falls"]
    assert sum(of_both("falls", found)) == 4 * found["fallen"]  # Neither policy gets up.
