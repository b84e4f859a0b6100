"""Measures how each team plays soccer: its shots, passes, possession, spacing, falls and recoveries.

The counts are kept by a watcher, outside the task's state, so they cost training nothing and are in no checkpoint.
"""

import collections
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from arena.mdp.protocol import State, Task
from arena.mdp.world import Moment
from arena.tasks.games.soccer.match import Soccer
from arena.utils import frames, trees

_SHOT_SPEED = 2.0  # m/s along the floor
_PASS_DISTANCE = 1.5  # metres between the teammates
_NEAR_BALL = 1.0  # metres
_STANDING = 0.8  # the share of its standing height that a fallen player's pelvis must regain to be up again
_RECOVERY_SECONDS = 6.0

PerTeam = Float[Array, "*worlds teams"]


class Counts(NamedTuple):
    """What each team did on one step, or the sum over many steps."""

    steps: PerTeam
    shots: PerTeam
    passes: PerTeam
    steps_in_possession: PerTeam
    teammate_distance: PerTeam
    crowded_steps: PerTeam
    falls: PerTeam
    goals: PerTeam
    goals_after_pass: PerTeam
    early_falls: PerTeam
    """The falls after which the game went on for the whole time that a recovery may take."""
    recoveries: PerTeam
    """The early falls from which the player was up in that time."""


class _Tally(NamedTuple):
    """An episode's counts so far, and what the next step's counts depend on."""

    counts: Counts
    touched_last: Bool[Array, "*worlds players"]
    """Who touched the ball on the latest step on which anybody did."""
    has_passed: Bool[Array, "*worlds teams"]
    """Whether the team has made a pass since an opponent last touched the ball."""
    is_down: Bool[Array, "*worlds players"]


class TeamStatistics:
    """A watcher for `play` that counts what both teams do in each completed episode."""

    def __init__(self, task: Soccer) -> None:
        self._team_size = task.settings.team_size
        self._begin = jax.jit(jax.vmap(_begin))
        self._advance = jax.jit(jax.vmap(functools.partial(_advance, task)))
        self._recovery_steps = round(_RECOVERY_SECONDS / task.dt)
        self._tally: _Tally | None = None
        self._down: dict[int, list[np.ndarray]] = collections.defaultdict(list)
        """For each episode in progress, who was down on each of its steps."""
        self._episodes: dict[int, Float[np.ndarray, "teams counts"]] = {}

    @classmethod
    def of(cls, task: Task) -> "TeamStatistics | None":
        """The watcher for this task, or None if it isn't soccer."""
        return cls(task.unwrapped) if isinstance(task.unwrapped, Soccer) else None

    def __call__(self, numbers: np.ndarray, before: State, after: State) -> None:
        self._tally = self._advance(self._tally or self._begin(before), before, after)
        tally, done, broken = jax.device_get((self._tally, after.done, after.broken))
        for world in np.flatnonzero(numbers >= 0):
            self._down[numbers[world]].append(tally.is_down[world])
            if not done[world]:
                continue
            is_down = np.array(self._down.pop(numbers[world]))
            if not broken[world]:
                early_falls, recoveries = _count_recoveries(is_down, self._recovery_steps)
                counts = trees.take(tally.counts, world)._replace(early_falls=early_falls, recoveries=recoveries)
                self._episodes[numbers[world]] = np.stack(counts, axis=1)

    def report(self, sides: np.ndarray) -> dict[str, float]:
        """The figures of the team that `sides` names in each completed episode, and then those of its opponent."""
        if not self._episodes:
            return {}
        table = np.array([self._episodes[number] for number in sorted(self._episodes)], float)
        rows = np.arange(len(table))
        own, other = (Counts(*table[rows, team].mean(axis=0)) for team in (sides, 1 - sides))
        theirs = {f"opponent/{name}": value for name, value in self._figures(other, own).items()}
        return self._figures(own, other) | theirs

    def _figures(self, own: Counts, other: Counts) -> dict[str, float]:
        """Takes the counts of an average episode. A share of nothing is left out."""
        steps_as_team = own.steps if self._team_size > 1 else 0
        ratios: dict[str, tuple[Array, Array | int]] = {
            "shots": (own.shots, 1),
            "passes": (own.passes, 1),
            "possession": (own.steps_in_possession, own.steps_in_possession + other.steps_in_possession),
            "teammate_distance": (own.teammate_distance, steps_as_team),
            "crowding": (own.crowded_steps, steps_as_team),
            "falls": (own.falls, 1),
            "recoveries": (own.recoveries, own.early_falls),
            "goals_after_pass": (own.goals_after_pass, own.goals),
        }
        return {name: float(part / whole) for name, (part, whole) in ratios.items() if whole}


def _begin(state: State) -> _Tally:
    is_down = state.world.memory.out
    counts = Counts(*jnp.zeros((len(Counts._fields), 2), jnp.float32))
    return _Tally(counts, jnp.zeros_like(is_down), jnp.zeros(2, bool), is_down)


def _advance(task: Soccer, tally: _Tally, before: State, after: State) -> _Tally:
    """Adds one step of one world to the tally, which starts afresh with each episode."""
    tally = trees.select(before.world.steps == 0, _begin(before), tally)
    then, now = task.moment(before), task.moment(after)
    players = now.players
    touching = task.touching(now)
    team_touches = _by_team(touching).any(axis=1)
    touched_last = jnp.where(touching.any(), touching, tally.touched_last)
    has_ball = _alone(touched_last)

    xy = _by_team(players.xy)
    gaps = frames.length(xy[:, :, None] - xy[:, None])
    pairs = task.settings.team_size * (task.settings.team_size - 1)
    near_ball = frames.length(players.xy - task.ball(now.world.physics).position[None, :2]) <= _NEAR_BALL

    from_to = _by_team(tally.touched_last)[:, :, None] & _by_team(touching & ~tally.touched_last)[:, None]
    passed = _alone(tally.touched_last) & has_ball & (from_to & (gaps >= _PASS_DISTANCE)).any(axis=(1, 2))
    has_passed = (tally.has_passed | passed) & ~team_touches[::-1]
    scored = _by_team(task.scored(now) & (after.outcome > 0)).any(axis=1)
    # A contact is judged as it ends, so that a kick which lasts several steps is one shot.
    shot = _is_shooting(task, then) & ~team_touches | _is_shooting(task, now) & after.done
    is_up = players.position[:, 2] >= _STANDING * task.joint_layout.heights

    step = Counts(
        steps=jnp.ones(2),
        shots=shot,
        passes=passed,
        steps_in_possession=has_ball,
        teammate_distance=gaps.sum(axis=(1, 2)) / max(pairs, 1),
        crowded_steps=_by_team(near_ball).sum(axis=1) >= 2,
        falls=_by_team(players.fallen & ~tally.is_down).sum(axis=1),
        goals=scored,
        goals_after_pass=scored & has_passed,
        early_falls=jnp.zeros(2),  # These two are counted when the episode is over.
        recoveries=jnp.zeros(2),
    )
    counts = jax.tree.map(lambda total, more: total + more.astype(total.dtype), tally.counts, step)
    return _Tally(counts, touched_last, has_passed, players.fallen | tally.is_down & ~is_up)


def _count_recoveries(is_down: Bool[np.ndarray, "steps players"], allowed: int) -> Float[np.ndarray, "2 teams"]:
    """Counts each team's early falls and its recoveries, which may take `allowed` steps.

    Later falls are left out whatever their outcome, since only the quick recoveries among them would be seen.
    """
    counts = np.zeros((2, is_down.shape[1]))
    begins = np.diff(is_down, axis=0, prepend=False) & is_down
    for step, player in np.argwhere(begins[:-allowed]):
        counts[:, player] += 1, not is_down[step : step + allowed + 1, player].all()
    return counts.reshape(2, 2, -1).sum(axis=2)


def _is_shooting(task: Soccer, now: Moment) -> Bool[Array, " teams"]:
    """Whether the team touches a fast ball that is heading between the posts of the goal that it attacks."""
    ball = task.ball(now.world.physics)
    forward = task.forward[:, 0]
    speed_ahead = forward * ball.velocity[0]
    seconds_to_line = (task.settings.line - forward * ball.position[0]) / speed_ahead
    is_on_target = jnp.abs(ball.position[1] + seconds_to_line * ball.velocity[1]) < task.settings.goal_width / 2
    is_fast = frames.length(ball.velocity[:2]) >= _SHOT_SPEED
    return _by_team(task.touching(now) & is_fast & (speed_ahead > 0) & is_on_target).any(axis=1)


def _alone(marked: Bool[Array, " players"]) -> Bool[Array, " teams"]:
    """Whether the team has a marked player, and the other team has none."""
    teams = _by_team(marked).any(axis=1)
    return teams & ~teams[::-1]


def _by_team(values: Array) -> Array:
    return trees.split_axis(values, 2)
