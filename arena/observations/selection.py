"""Chooses the entries of an observation by name.

An entry's name says all about its value. `up.z` is what a sensor reads now, `clean.up.z` is that without noise, and
`past2.up.z` is what the sensor read two control steps ago. So a task or a bot can compute any policy's observation from
the names of that policy's features.
"""

import dataclasses
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from arena.observations.settings import MAX_HISTORY, ObservationSettings
from arena.utils.errors import DohyoError, unknown

_CLEAN = "clean"
_ENTRY = re.compile(rf"(?:past([1-9]\d?)\.)?({_CLEAN}\.)?(.*)", re.DOTALL)
# Learners and controllers find commands, roles and the beat by name, so these keep their names, and have no history.
_BEAT = "beat."
_GIVEN = ("command.", "role.", _BEAT)
DERIVED = ("cover.", "footwork.")
"""The prefixes of the optional features that only restate what the default ones tell about the world."""
_NOT_PRIVILEGED = (_BEAT, *DERIVED)


class Entry(NamedTuple):
    """One number of an observation."""

    source: str
    """The name that the task's feature gives it."""
    clean: bool = False
    """Whether it is free of noise."""
    age: int = 0
    """The control steps since it was observed."""

    @classmethod
    def parse(cls, name: str, sources: Collection[str] = ()) -> "Entry":
        """The entry of this name. A task's own `sources` keep their names, even if those look like a prefix."""
        parts = _ENTRY.fullmatch(name)
        if parts is None or name in sources:
            return cls(name)
        return cls(parts[3], bool(parts[2]), int(parts[1] or 0))

    @property
    def name(self) -> str:
        name = f"{_CLEAN}.{self.source}" if self.clean else self.source
        return f"past{self.age}.{name}" if self.age else name


def is_in(source: str, group: str) -> bool:
    """Whether `group` is the name of this entry, or of a group that holds it."""
    return source == group or source.startswith(f"{group}.")


def groups(sources: Iterable[str]) -> dict[str, list[str]]:
    """Sorts names by their first part."""
    found: dict[str, list[str]] = {}
    for source in sources:
        found.setdefault(source.partition(".")[0], []).append(source)
    return found


@dataclasses.dataclass(frozen=True)
class Catalogue:
    """The entries that a task can show, from which its settings choose."""

    default: tuple[str, ...]
    optional: tuple[str, ...]
    settings: ObservationSettings

    @property
    def sources(self) -> tuple[str, ...]:
        return self.default + self.optional

    def find(self, names: Iterable[str]) -> list[Entry]:
        """The entries with exactly these names. Those that the task can't show are left out."""
        sources = set(self.sources)
        entries = (Entry.parse(name, sources) for name in names)
        return [entry for entry in entries if entry.source in sources and entry.age < MAX_HISTORY]

    def actor(self) -> list[Entry]:
        """What the actor observes: the current step, and then each earlier one."""
        chosen = self._choose("actor", self.settings.actor, {})
        sources = [entry.source for entry in chosen]
        dropped = {source for name in self.settings.drop for source in self._match("drop", name, sources)}
        now = [entry for entry in chosen if entry.source not in dropped]
        if not now:
            raise DohyoError("The actor would observe nothing. Name more in task.observations.actor, or drop less.")
        stacked = [entry for entry in now if not entry.source.startswith(_GIVEN)]
        return now + [entry._replace(age=age) for age in range(1, self.settings.history) for entry in stacked]

    def critic(self) -> list[Entry]:
        """What the critic observes. It is empty if the critic reads the actor's observation."""
        return self._choose("critic", self.settings.critic, {"actor": self.actor()})

    def deviations(self) -> dict[str, float]:
        """The standard deviation of each noisy entry. A longer name prevails over the group that holds it."""
        named = sorted(self.settings.deviations.items())
        found = {source: value for name, value in named for source in self._match("noise", name, self.sources)}
        if given := [source for source, value in found.items() if value and source.startswith(_GIVEN)]:
            raise DohyoError(f"{given[0]} is no sensor's reading, so take it out of task.observations.noise.")
        return {source: value for source, value in found.items() if value}

    def _choose(self, setting: str, names: Sequence[str], more_sets: dict[str, list[Entry]]) -> list[Entry]:
        hidden = tuple(source for source in self.optional if not source.startswith(_NOT_PRIVILEGED))
        sets = more_sets | {
            "default": [Entry(source) for source in self.default],
            _CLEAN: [Entry(source, clean=True) for source in self.default],
            "privileged": [Entry(source, clean=True) for source in self.default + hidden],
        }
        chosen: list[Entry] = []
        for name in names:
            if name in sets:
                chosen += sets[name]
                continue
            clean = name.startswith(f"{_CLEAN}.")
            chosen += [Entry(source, clean) for source in self._match(setting, name, self.sources, sets)]
        return list(dict.fromkeys(Entry(each.source) if each.source.startswith(_GIVEN) else each for each in chosen))

    def _match(self, setting: str, name: str, sources: Sequence[str], sets: Iterable[str] = ()) -> list[str]:
        """The `sources` that a name chooses. The error for an unknown name also offers the names of the `sets`."""
        group = name.removeprefix(f"{_CLEAN}.") if sets else name
        found = [source for source in sources if is_in(source, group)]
        if found or name in self.settings.if_present:
            return found
        if any(is_in(source, group) for source in self.sources):
            raise DohyoError(f"task.observations.drop names {name!r}, which the actor doesn't observe. Leave it out.")
        known = groups(sources)
        choices = known.get(group.split(".")[0], [*known, *sets])
        dotted = group.replace("_", ".", 1)
        if any(is_in(source, dotted) for source in sources):
            choices = [name.removesuffix(group) + dotted]
        raise unknown(f"feature in task.observations.{setting}:", name, choices)
