"""Turns a humanoid task's features into its observation: it adds noise, keeps a history, and picks the entries."""

import collections
import copy
import dataclasses
import logging
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from arena.bodies.body import twin_of
from arena.mdp.protocol import Mirror, Observation, Spaces
from arena.mdp.world import Moment, World
from arena.observations import observations
from arena.observations.observations import Feature
from arena.observations.selection import Catalogue, Entry
from arena.utils.errors import DohyoError

if TYPE_CHECKING:
    from arena.mdp.humanoid import HumanoidTask

# These are folded into the world's key. They differ from the numbers that the task folds in.
_NOISE = 102
_OPTIONAL_NOISE, _FEATURE_NOISE = range(200, 202)
_log = logging.getLogger("dohyo")

T = TypeVar("T", bound="HumanoidTask[Any]")


class Observer:
    """Computes the observations of one task. It learns the names of the features from an `example` of a moment."""

    def __init__(self, task: "HumanoidTask[Any]", example: Moment) -> None:
        self._task = task
        default = _signs(task.features(example))
        offered = _signs(task.optional_features(example))
        self._signs = offered | default  # A task may observe a `last_action` of its own by default.
        self._offered = tuple(offered)
        optional = tuple(name for name in offered if name not in default)
        self.catalogue = Catalogue(tuple(default), optional, task.settings.observations)
        self._deviations = self.catalogue.deviations()
        self._entries = {"state": self.catalogue.actor(), "critic": self.catalogue.critic(), "extra": []}
        seen = task.entities(example)
        self.spaces = self._describe(seen.signs if seen is not None else {})
        self._copies: dict[tuple[Entry, ...], Any] = {}

    def start(self, now: Moment) -> tuple[World, Observation]:
        """Returns the world with its history begun afresh, and its first observation."""
        now = self.record(now.replace(world=now.world.replace(past=None)))
        return now.world, self.observe(now)

    def observe(self, now: Moment) -> Observation:
        """The observation of a moment. The earlier steps come from its world, where `record` has put them."""
        state_key, entities_key = jax.random.split(jax.random.fold_in(now.world.key, _NOISE))
        columns, values = self._present(now, state_key)
        if stacked := self._stacked:
            past = _pick(columns, values, stacked)[:, None] if now.world.past is None else now.world.past
            past = jnp.broadcast_to(past, (len(values), self._depth, len(stacked)))
            columns += [entry._replace(age=age) for age in range(1, self._depth) for entry in stacked]
            values = jnp.hstack([values, past[:, 1:].reshape(len(values), -1)])
        obs = {key: _pick(columns, values, entries) for key, entries in self._entries.items() if entries}
        if (seen := self._task.entities(now)) is not None:
            sensed = now.world.conditions.sensed(entities_key, seen.values, list(seen.signs))
            obs |= {"entities": sensed, "mask": seen.mask}
        return obs

    def record(self, now: Moment) -> Moment:
        """Adds a new step to the world's history. A world that has none yet gets this step for all earlier ones."""
        if not (stacked := self._stacked):
            return now
        state_key, _ = jax.random.split(jax.random.fold_in(now.world.key, _NOISE))
        newest = _pick(*self._present(now, state_key), stacked)[:, None]
        earlier = jnp.repeat(newest, self._depth, axis=1) if now.world.past is None else now.world.past
        return now.replace(world=now.world.replace(past=jnp.concatenate([newest, earlier[:, :-1]], axis=1)))

    def extend(self, task: T, features: Iterable[str]) -> T:
        """Returns a copy of `task`, whose observer this is, that has these features in `obs["extra"]` if it can."""
        shown = {*self._entries["state"], *self._entries["extra"]}
        missing = tuple(sorted(set(self.catalogue.find(features)) - shown))
        if not missing:
            return task
        if missing not in self._copies:  # The same copy is returned again, so that JAX reuses what it compiled for it.
            wider = copy.copy(task)
            wider.observer = observer = copy.copy(self)
            observer._entries = self._entries | {"extra": [*self._entries["extra"], *missing]}
            observer._copies = {}
            wider.spaces = dataclasses.replace(task.spaces, extra=_names(observer._entries["extra"]))
            self._copies[missing] = wider
        return self._copies[missing]

    @property
    def _wanted(self) -> list[Entry]:
        return [entry for entries in self._entries.values() for entry in entries]

    @property
    def _stacked(self) -> list[Entry]:
        """The entries that the history keeps."""
        return list(dict.fromkeys(entry._replace(age=0) for entry in self._wanted if entry.age))

    @property
    def _depth(self) -> int:
        """The number of steps that the history keeps, counting the current one."""
        return 1 + max(entry.age for entry in self._wanted)

    def _present(self, now: Moment, key: Array) -> tuple[list[Entry], Float[Array, "players columns"]]:
        """Computes the current step. An entry's noise is the same whichever other entries are wanted."""
        catalogue = self.catalogue
        sensed = now.world.conditions.sensed
        sources = catalogue.default
        clean = _join(self._task.features(now))
        noisy = sensed(key, clean, sources)
        if not set(sources).issuperset(entry.source for entry in self._wanted):
            sources = catalogue.sources
            optional = _pick(self._offered, _join(self._task.optional_features(now)), catalogue.optional)
            clean = jnp.hstack([clean, optional])
            noisy = jnp.hstack([noisy, sensed(jax.random.fold_in(key, _OPTIONAL_NOISE), optional, catalogue.optional)])
        if self._deviations:
            draws = jax.random.normal(jax.random.fold_in(key, _FEATURE_NOISE), (len(noisy), len(catalogue.sources)))
            deviations = np.array([[self._deviations.get(source, 0) for source in sources]], np.float32)
            noisy = noisy + deviations * draws[:, : len(sources)]
        columns = [Entry(source) for source in sources]
        if not any(entry.clean for entry in self._wanted):
            return columns, noisy
        return columns + [Entry(source, clean=True) for source in sources], jnp.hstack([noisy, clean])

    def _describe(self, entity_signs: dict[str, float]) -> Spaces:
        layout = self._task.joint_layout
        actor = self._entries["state"]
        critic = self._entries["critic"]
        moved = {joint.name: joint.mirror_sign for joint in layout.joints}
        spaces = Spaces(_names(actor), tuple(moved), entities=tuple(entity_signs), critic=_names(critic))
        if not layout.is_symmetric:
            return spaces
        return dataclasses.replace(
            spaces,
            feature_mirror=self._mirror(actor),
            action_mirror=Mirror.from_names(moved, {joint.name: joint.twin for joint in layout.joints}),
            entity_mirror=Mirror.from_names(entity_signs) if entity_signs else None,
            critic_mirror=self._mirror(critic) if critic else None,
        )

    def _mirror(self, entries: Sequence[Entry]) -> Mirror | None:
        twins = observations.twins(self._task.joint_layout, self.catalogue.sources)
        images = {entry: entry._replace(source=twins.get(entry.source, twin_of(entry.source))) for entry in entries}
        unpaired = [entry.name for entry, image in images.items() if image not in images]
        if unpaired and all(image.source in self._signs for image in images.values()):
            _log.warning("%s is observed without its mirror image, so learning can't use symmetry.", unpaired[0])
        signs = {entry.name: self._signs[entry.source] for entry in entries}
        return Mirror.from_names(signs, {entry.name: image.name for entry, image in images.items()})


def _signs(features: Sequence[Feature]) -> dict[str, float]:
    for name, count in collections.Counter(name for feature in features for name in feature.signs).items():
        if count > 1:
            raise DohyoError(f"The task has {count} features called {name!r}. Give each a name of its own.")
    return {name: sign for feature in features for name, sign in feature.signs.items()}


def _names(entries: Sequence[Entry]) -> tuple[str, ...]:
    return tuple(entry.name for entry in entries)


def _join(features: Sequence[Feature]) -> Float[Array, "players entries"]:
    return jnp.concatenate([feature.values for feature in features], axis=1)


def _pick(columns: Sequence[Hashable], values: Float[Array, "players columns"], wanted: Sequence[Hashable]) -> Array:
    if wanted == columns:
        return values
    places = {entry: place for place, entry in enumerate(columns)}
    return values[:, np.array([places[entry] for entry in wanted])]
