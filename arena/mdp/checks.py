"""Finds the usual mistakes in a task, first from the shapes of its states and then by playing it."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from arena.mdp.protocol import State, Task
from arena.utils import trees
from arena.utils.errors import DohyoError, mistakes_in

_LONGEST = 10_000  # steps that are played of a task without `max_steps`
_BY_CHANCE = 1e-5  # A difference between the sides counts only if a fair game shows it less often than this.
_TOLERANCE = 1e-3  # A smaller relative difference between two sums may be due to rounding.
_NAMED = 5  # the most entries that one message names
_KINDS = {"float32": jnp.float32, "bool": jnp.bool_}


class _Episodes(NamedTuple):
    """What was seen in play. The arrays have one row for each episode."""

    mistakes: list[str]
    last: State
    """The last state, without its world and its observation."""
    lengths: np.ndarray
    totals: dict[str, np.ndarray]
    """Each player's sum of each reward term."""


def check_task(task: Task, episodes: int = 64, seed: int = 0) -> None:
    """Raises a `DohyoError` that names every mistake that it finds in a task.

    It checks the shapes and types of a state, and that a step keeps its structure. If those are right, it plays
    `episodes` episodes at once, half with random actions and half with none. It looks for NaN and infinity, episodes
    that end at once or never, results that contradict each other, and an advantage for one of two sides that have the
    same roles. More episodes find a smaller advantage.
    """
    if not isinstance(task, Task):
        raise DohyoError(f"check_task takes a task, such as arena.make(NAME) returns, and not {task!r}.")
    if episodes < 1:
        raise DohyoError(f"check_task needs at least one episode, not {episodes}.")
    mistakes = list(_in_shapes(task))
    if not mistakes:
        played = _play(task, episodes, jax.random.key(seed))
        mistakes = [*played.mistakes, *_in_endings(task, played), *_in_fairness(task, played)]
    if mistakes := list(dict.fromkeys(mistakes)):
        raise mistakes_in(task.settings.name, mistakes)


def _in_shapes(task: Task) -> Iterator[str]:
    key = jax.random.key(0)
    first = jax.eval_shape(task.reset, key)
    if not isinstance(first, State):
        yield f"reset returns a {type(first).__name__}. It must return an arena.State."
        return
    yield from _in_fields(task, first)
    try:
        second = jax.eval_shape(task.step, first, _random_action(task, key))
    except DohyoError as error:
        yield str(error)
        return
    if not isinstance(second, State):
        yield f"step returns a {type(second).__name__}. It must return an arena.State."
        return
    yield from _in_fields(task, second)
    for change in trees.changes(first, second, "state"):
        yield f"A step must keep the state's structure, but {change}."


def _in_fields(task: Task, state: State) -> Iterator[str]:
    each = (task.num_players,)
    wanted: list[tuple[str, Any, list[tuple[int, ...]], str | None]] = [
        (f"state.{name}", getattr(state, name), [shape], kind)
        for names, shape, kind in (("reward outcome", each, "float32"), ("terminated truncated broken", (), "bool"))
        for name in names.split()
    ]
    wanted += [(f"The reward term {name!r}", term, [each], "float32") for name, term in state.reward_terms.items()]
    wanted += [(f"The metric {name!r}", value, [()], None) for name, value in state.metrics.items()]
    wanted += [(f"The summary {name!r}", value, [(), each], None) for name, value in state.summary.items()]
    if isinstance(state.obs, dict) and "state" in state.obs:
        named = {key: names for key, names in _entry_names(task).items() if key in state.obs and key != "entities"}
        wanted += [(f"obs[{key!r}]", state.obs[key], [(*each, len(names))], "float32") for key, names in named.items()]
    else:
        yield "state.obs must be a dict with the key 'state'."
    for what, value, shapes, kind in wanted:
        if not hasattr(value, "shape"):
            yield f"{what} is a {type(value).__name__}. It must be an array."
        elif value.shape not in shapes:
            yield f"{what} has the shape {value.shape}. It must have the shape {' or '.join(map(str, shapes))}."
        elif kind and value.dtype != _KINDS[kind]:
            yield f"{what} has the type {value.dtype}. It must have the type {kind}."


def _entry_names(task: Task) -> dict[str, tuple[str, ...]]:
    spaces = task.spaces
    named = {"critic": spaces.critic, "extra": spaces.extra, "entities": spaces.entities}
    return {"state": spaces.features} | {key: names for key, names in named.items() if names}


def _random_action(task: Task, key: Array) -> Array:
    if task.discrete:
        return jax.random.randint(key, (task.num_players,), 0, task.action_size)
    return jax.random.uniform(key, (task.num_players, task.action_size), minval=-1.0, maxval=1.0)


def _play(task: Task, episodes: int, key: Array) -> _Episodes:
    """Half of the worlds get the action 0, because a humanoid that acts at random falls before much else happens."""

    @jax.jit
    @jax.vmap
    def step(state: State, key: Array, is_still: Array) -> tuple[State, Array]:
        key, action_key = jax.random.split(key)
        action = _random_action(task, action_key)
        return task.step(state, jnp.where(is_still, jnp.zeros_like(action), action)), key

    start_keys, keys = jax.random.split(key, (2, episodes))
    state = jax.jit(jax.vmap(task.reset))(start_keys)
    is_still = (np.arange(episodes) % 2 == 1) & (not task.discrete)
    is_live = np.ones(episodes, bool)
    lengths = np.zeros(episodes, int)
    faulty = _not_finite(task, state, is_live)
    mistakes: list[str] = []
    last = _results(state)
    totals = {name: np.zeros(term.shape) for name, term in _terms(last).items()}
    while is_live.any() and lengths.max() < getattr(task, "max_steps", _LONGEST):
        state, keys = step(state, keys, is_still)
        seen = _results(state)
        faulty |= _not_finite(task, state, is_live & ~seen.broken)
        mistakes += _in_step(task, trees.take(seen, is_live))
        for name, term in _terms(seen).items():
            totals[name][is_live] += term[is_live]
        for old, new in zip(jax.tree.leaves(last), jax.tree.leaves(seen), strict=True):
            old[is_live] = new[is_live]
        lengths += is_live
        is_live &= ~seen.done
    if faulty:
        more = f" and {len(faulty) - _NAMED} more" * (len(faulty) > _NAMED)
        mistakes.insert(0, f"NaN or infinity appears in {', '.join(list(faulty)[:_NAMED])}{more}.")
    return _Episodes(mistakes, last, lengths, totals)


def _results(state: State) -> State:
    """A NumPy copy of the state, without its world, its observation and any fields that a wrapper has added."""
    fields = {field.name: getattr(state, field.name) for field in dataclasses.fields(State)}
    return jax.tree.map(np.array, State(**fields).replace(world=None, obs={}))


def _terms(state: State) -> dict[str, Any]:
    terms = {f"the reward term {name!r}": term for name, term in state.reward_terms.items()}
    return terms or {"the reward": state.reward}


def _not_finite(task: Task, state: State, worlds: np.ndarray) -> dict[str, None]:
    """Names the values that aren't finite in those worlds, as the keys of a dict, which keeps their order."""
    named = trees.by_path(state.world, "state.world") | _terms(state) | {"state.outcome": state.outcome}
    named |= {f"the metric {name!r}": value for name, value in state.metrics.items()}
    named |= {f"obs[{key!r}]": values for key, values in state.obs.items()}
    entries = {f"obs[{key!r}]": names for key, names in _entry_names(task).items()}
    rows = dict.fromkeys(named, worlds)
    for name, value in state.summary.items():  # Until the last step, a summary may well be 0/0.
        named[f"the summary {name!r}"] = value
        rows[f"the summary {name!r}"] = worlds & np.asarray(state.terminated | state.truncated)
    faulty = []
    for what, values in named.items():
        if jnp.issubdtype(values.dtype, jnp.floating) and (bad := ~np.isfinite(np.asarray(values)[rows[what]])).any():
            columns = np.unique(np.nonzero(bad)[-1])
            faulty += [f"the feature {entries[what][column]!r}" for column in columns] if what in entries else [what]
    return dict.fromkeys(faulty)


def _in_step(task: Task, states: State) -> Iterator[str]:
    total = sum(states.reward_terms.values())
    if states.reward_terms and not np.allclose(total, states.reward, _TOLERANCE, _TOLERANCE, equal_nan=True):
        yield "state.reward_terms don't sum to state.reward."
    if states.outcome[~states.done].any():
        yield "A player wins or loses on a step that doesn't end the episode. An ending with `lost` needs `terminated`."
    for_first_team = states.outcome * np.where(task.teams, -1, 1)[None]
    if task.is_game and np.ptp(for_first_team, axis=1).any():
        yield "state.outcome must be the same within a team, and opposite for the two teams."


def _in_endings(task: Task, played: _Episodes) -> Iterator[str]:
    count = len(played.lengths)
    if unended := int(np.sum(~played.last.done)):
        yield f"{unended} of {count} episodes hadn't ended after {played.lengths.max():,} steps. Every episode must."
    if (broken := int(played.last.broken.sum())) > count / 10:
        yield f"The physics broke in {broken} of {count} episodes. Check that the starts are finite and don't overlap."
    elif getattr(task, "max_steps", 1) > 1 and (played.lengths == 1).all():
        causes = [name for name, hit in played.last.summary.items() if name.startswith("ended_by/") and hit.any()]
        yield f"Every episode ends on its first step{''.join(f' ({name})' for name in causes)}. Check the starts."


def _in_fairness(task: Task, played: _Episodes) -> Iterator[str]:
    teams = np.array(task.teams)
    if sorted(np.array(task.roles)[teams == 0]) != sorted(np.array(task.roles)[teams == 1]):
        return
    compared = {"wins": played.last.outcome} | {f"gets more of {name}": sums for name, sums in played.totals.items()}
    for what, values in compared.items():
        first, second = (values[:, teams == team].mean(axis=1) for team in (0, 1))
        differ = np.isfinite([first, second]).all(axis=0) & ~np.isclose(first, second, _TOLERANCE, _TOLERANCE)
        ahead = [int(np.sum(differ & (first > second))), int(np.sum(differ & (first < second)))]
        if _is_lopsided(*ahead):
            yield (
                f"The sides are unfair: with both playing alike, team {np.argmax(ahead)} {what} in {max(ahead)}"
                f" episodes, and the other in {min(ahead)}. If the sides are meant to differ, give them different"
                " `positions`."
            )


def _is_lopsided(one: int, other: int) -> bool:
    """A two-sided sign test."""
    from scipy import stats  # It is slow to import.

    return bool(2 * stats.binom.cdf(min(one, other), one + other, 0.5) < _BY_CHANCE)
