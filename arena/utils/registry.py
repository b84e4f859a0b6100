"""Tables of the things that configs refer to by name."""

from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

from arena.utils.errors import unknown

T = TypeVar("T")


class Registry(Generic[T]):
    """A table of entries by name. Add an entry with `registry["name"] = entry`. An unknown name raises `DohyoError`."""

    def __init__(self, kind: str, entries: Mapping[str, T]) -> None:
        self._kind = kind
        self._entries = dict(entries)

    def __getitem__(self, name: str) -> T:
        if name not in self._entries:
            raise unknown(self._kind, name, self._entries)
        return self._entries[name]

    def __setitem__(self, name: str, entry: T) -> None:
        self._entries[name] = entry

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)
