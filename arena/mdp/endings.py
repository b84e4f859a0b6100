"""The endings that suit any humanoid task. Each is a function of the task and of the moment after a step."""

from typing import TYPE_CHECKING, NamedTuple

from jaxtyping import Array
from pydantic import NonNegativeFloat

from arena.mdp.terms import Terms
from arena.mdp.world import Moment

if TYPE_CHECKING:
    from arena.mdp.humanoid import HumanoidTask


class Ending(NamedTuple):
    """What one rule says about whether an episode is over."""

    terminated: Array | bool = False
    """Whether the rule ends the episode."""
    truncated: Array | bool = False
    """Whether the rule cuts the episode short, so that a learner should bootstrap from its last observation."""
    lost: Array | bool = False
    """For each player, whether it loses by this rule."""


def fall(task: "HumanoidTask", now: Moment, *, min_height: NonNegativeFloat = 0.0) -> Ending:
    """A player loses if it touches the floor with anything but its feet, or its root is below `min_height` metres."""
    fallen = now.players.fallen
    if min_height:
        fallen |= now.players.position[:, 2] < min_height
    return Ending(terminated=fallen.any(), lost=fallen)


def clock(task: "HumanoidTask", now: Moment) -> Ending:
    """Terminates a game when its time is up. The clock is part of the rules, so players must observe the time left."""
    return Ending(terminated=now.world.steps >= task.max_steps)


def time_limit(task: "HumanoidTask", now: Moment) -> Ending:
    """Truncates an episode that has reached its longest allowed length."""
    return Ending(truncated=now.world.steps >= task.max_steps)


ENDINGS: Terms[Moment, Ending] = Terms("ending", "ending_", {"fall": fall, "clock": clock, "time_limit": time_limit})
