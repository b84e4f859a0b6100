"""Explains why a humanoid task can't be traced, in terms of the method that returned the wrong thing."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from arena.engines import Physics
from arena.mdp.endings import Ending
from arena.mdp.rewards import REWARDS
from arena.mdp.starts import STARTS
from arena.mdp.world import Moment, Step, World
from arena.observations.observations import Feature
from arena.utils.errors import DohyoError

if TYPE_CHECKING:
    from arena.mdp.humanoid import HumanoidTask


def mistakes(task: "HumanoidTask") -> list[str]:
    """Traces each of the task's methods once, and describes the results that have the wrong type or shape."""
    found: list[str] = []
    with contextlib.suppress(Exception):  # If a method itself raises, the caller's error says more than this could.
        jax.eval_shape(lambda key: found.extend(_find(task, key)), jax.random.key(0))
    return found


def _find(task: "HumanoidTask", key: Array) -> Iterator[str]:
    starts = {name: task._term(STARTS, name)(key) for name, weight in task.settings.starts.items() if weight}
    if wrong := [name for name, start in starts.items() if not isinstance(start, Physics)]:
        yield from (f"The start {name!r} must return an arena.Physics, as stand_at does." for name in wrong)
        return
    now = task.first_moment(key)
    each = (task.num_players,)
    with contextlib.suppress(DohyoError):  # A task needn't have a target.
        yield from _in_shape("The target", task.target(now), (*each, 2), (2,))
    yield from _in_features(task, now)
    for name, ending in task.endings(now).items():
        if not isinstance(ending, Ending):
            yield f"The ending {name!r} must return an arena.Ending."
            continue
        yield from _in_shape(f"`terminated` of the ending {name!r}", ending.terminated, ())
        yield from _in_shape(f"`truncated` of the ending {name!r}", ending.truncated, ())
        yield from _in_shape(f"`lost` of the ending {name!r}", ending.lost, each, ())
        if any(jnp.result_type(value) != jnp.bool_ for value in ending):
            yield f"The ending {name!r} must hold booleans."
    step = Step(now, now, jnp.zeros(each), jnp.zeros((), bool))
    for name in (name for name, weight in task.settings.rewards.items() if weight):
        yield from _in_shape(f"The reward term {name!r}", task._term(REWARDS, name)(step), each)
    if not isinstance(world := task.advance(key, now), World):
        yield "advance must return the whole world. To return only the memory, override next_memory."
    elif world.memory is None and now.memory is not None:
        yield "next_memory returns None. It must return the new memory."


def _in_features(task: "HumanoidTask", now: Moment) -> Iterator[str]:
    for feature in [*task.features(now), *task.optional_features(now)]:
        if isinstance(feature, Feature):
            shape = (task.num_players, len(feature.signs))
            yield from _in_shape(f"The feature {', '.join(map(repr, feature.signs))}", feature.values, shape)
        else:
            yield f"Each feature must be an arena.Feature, not a {type(feature).__name__}."


def _in_shape(what: str, value: Any, *shapes: tuple[int, ...]) -> Iterator[str]:
    if not hasattr(value, "shape") and not isinstance(value, int | float):
        yield f"{what} is a {type(value).__name__}. It must be an array."
    elif jnp.shape(value) not in shapes:
        yield f"{what} has the shape {jnp.shape(value)}. It must have the shape {shapes[0]}."
