"""Ways for an episode to end. Each is a function of the task and the moment after a step."""

from typing import TYPE_CHECKING, NamedTuple

from jaxtyping import Array

from arena.mdp.terms import Terms
from arena.mdp.world import Moment

if TYPE_CHECKING:
    from arena.mdp.humanoid import HumanoidTask


class Ending(NamedTuple):
    terminated: Array | bool = False
    truncated: Array | bool = False
    lost: Array | bool = False
    """For each player, whether this ending is their defeat."""


def fall(task: "HumanoidTask", now: Moment) -> Ending:
    """Whoever touches the floor with anything but the feet has lost."""
    return Ending(terminated=now.players.fallen.any(), lost=now.players.fallen)


def clock(task: "HumanoidTask", now: Moment) -> Ending:
    """A game's time is up. That is a rule, so a task with this ending lets its players see the time left."""
    return Ending(terminated=now.world.steps >= task.max_steps)


def time_limit(task: "HumanoidTask", now: Moment) -> Ending:
    """Cuts short an episode that could have gone on."""
    return Ending(truncated=now.world.steps >= task.max_steps)


ENDINGS: Terms[Moment, Ending] = Terms("ending", "ending_", {"fall": fall, "clock": clock, "time_limit": time_limit})
