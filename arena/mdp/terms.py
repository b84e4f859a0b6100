"""Registries of terms: the named reward terms, endings and starts that a task's settings choose from."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from arena.mdp import parameters
from arena.utils.errors import DohyoError, unknown
from arena.utils.registry import Registry

if TYPE_CHECKING:
    from arena.mdp.settings import HumanoidSettings

Argument = TypeVar("Argument")
Result = TypeVar("Result")


class Terms(Registry[Callable[..., Result]], Generic[Argument, Result]):
    """The terms of one kind. Each is a function of a task, one more argument and any parameters.

    A task looks for a name in three places, in this order: among the entries that users have registered, among its
    own methods, whose names are `prefix` and then the term's name, and among the `shared` terms, which suit any task.
    """

    def __init__(self, kind: str, prefix: str, shared: Mapping[str, Callable[..., Result]]) -> None:
        super().__init__(kind, {})
        self.key = f"{prefix.removesuffix('_')}s"
        """The setting that chooses among these terms, such as `rewards`."""
        self._prefix = prefix
        self._shared = dict(shared)
        self._tasks: Registry[Any] = Registry("task", {})

    def include(self, tasks: Registry[Any]) -> None:
        """Makes the registry also list the own terms of these task classes, including classes that are added later."""
        self._tasks = tasks

    def find(self, task_class: type, name: str, task_name: str) -> Callable[..., Result]:
        """Returns the term that a name means in a task. `task_name` is used in errors."""
        if name in self._entries:
            return self._entries[name]
        return self._find_built_in(task_class, name, task_name)

    def bind(self, task_class: type, name: str, settings: "HumanoidSettings") -> Callable[[Any, Argument], Result]:
        """Returns the term that a name means in a task, with the parameters that the task's settings give it."""
        term = self.find(task_class, name, settings.name)
        given = settings.parameters_of(self.key, name)
        return functools.partial(term, **parameters.check(term, given, f"task.{self.key}.{name}"))

    def check_name(self, task_class: type, name: str) -> None:
        """Raises an error if neither this task nor any registered task has a term of that name."""
        known = {*self, *self._owned_by(task_class)}
        if name not in known:
            raise unknown(self._kind, name, known)

    def __getitem__(self, name: str) -> Callable[..., Result]:
        if name not in self:
            raise unknown(self._kind, name, self)
        return self._entries.get(name) or self._shared.get(name) or functools.partial(self._call_built_in, name)

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __iter__(self) -> Iterator[str]:
        owned = [name for task in self._tasks for name in self._owned_by(self._tasks[task])]
        return iter(dict.fromkeys([*self._shared, *owned, *self._entries]))

    def _owned_by(self, task_class: type) -> list[str]:
        methods = [name for name in dir(task_class) if name.startswith(self._prefix)]
        return [name.removeprefix(self._prefix) for name in methods if callable(getattr(task_class, name))]

    def _call_built_in(self, name: str, task: Any, argument: Argument, **given: Any) -> Result:
        return self._find_built_in(type(task), name, task.settings.name)(task, argument, **given)

    def _find_built_in(self, task_class: type, name: str, task_name: str) -> Callable[..., Result]:
        if name in self._owned_by(task_class):
            return getattr(task_class, self._prefix + name)
        if name in self._shared:
            return self._shared[name]
        self.check_name(task_class, name)
        owners = ", ".join(task for task in self._tasks if name in self._owned_by(self._tasks[task]))
        raise DohyoError(
            f"The {self._kind} {name!r} belongs to another game ({owners}), so the task {task_name!r} can't use it."
        )
