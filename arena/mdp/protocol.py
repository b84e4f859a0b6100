"""The task protocol, which is all that a learner may know about a task."""

import copy
import dataclasses
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float

from arena.bodies.body import twin_of
from arena.engines import Physics
from arena.mdp import pictures
from arena.motion.clip import Clip
from arena.scene.scene import Scene
from arena.utils.errors import DohyoError
from arena.utils.settings import Settings

Observation = dict[str, Array]
DIFFERENCE = "difference."
"""The prefix of features that are a reference motion minus the simulated one. They are zero under perfect tracking."""
TEACHER = "teacher."
"""The prefix of features that hold a good action, under the actions' names. `teacher.valid` is 0 if there is none,
and `teacher.strict` is 1 where it should be followed closely."""


@dataclasses.dataclass(frozen=True)
class Mirror:
    """A left-right reflection of a vector: entry `i` becomes `signs[i] * x[order[i]]`."""

    order: tuple[int, ...]
    signs: tuple[float, ...]

    @classmethod
    def from_names(cls, signs: Mapping[str, float], pairs: Mapping[str, str] | None = None) -> "Mirror | None":
        """Builds a reflection from the entries' names, or returns None if an entry has no mirror image.

        It swaps the `pairs`, and any other entries whose names differ by `left_` and `right_`.
        """
        names = list(signs)
        twins = [(pairs or {}).get(name, twin_of(name)) for name in names]
        if set(twins) != set(names):
            return None
        return cls(tuple(names.index(twin) for twin in twins), tuple(signs.values()))

    def __call__(self, x: Array) -> Array:
        return x[..., np.array(self.order)] * jnp.broadcast_to(np.array(self.signs, np.float32), x.shape)


@dataclasses.dataclass(frozen=True)
class Style:
    """The reference motion that a learner of style compares `obs["motion"]` with."""

    features: tuple[str, ...]
    mirror: Mirror | None
    demonstrate: Callable[[Array], Array]
    """Takes a random key, and returns the features of a random moment of the clips."""
    example: Callable[[Array], tuple[Array, Array]] | None = None
    """Takes a random key, and returns `obs["state"]` at a random moment of the clips with an action that follows them.
    """


@dataclasses.dataclass(frozen=True)
class Spaces:
    """The names of a player's observations and actions. Policies are matched to tasks by these names."""

    features: tuple[str, ...]
    """One name for each entry of `obs["state"]`."""
    actions: tuple[str, ...]
    """One name for each entry of an action, which lies in [-1, 1]. If `discrete`, there is one name for each choice."""
    discrete: bool = False
    feature_mirror: Mirror | None = None
    """The left-right reflection of the features, if the task is symmetric. `action_mirror` reflects the actions."""
    action_mirror: Mirror | None = None
    entities: tuple[str, ...] = ()
    """One name for each entry of a row of `obs["entities"]`, if there are any. `obs["mask"]` marks the valid rows."""
    entity_mirror: Mirror | None = None
    style: Style | None = None
    critic: tuple[str, ...] = ()
    """One name for each entry of `obs["critic"]`. If there are none, the critic reads `obs["state"]`."""
    critic_mirror: Mirror | None = None
    extra: tuple[str, ...] = ()
    """One name for each entry of `obs["extra"]`, which only other policies read. `Task.showing` adds them."""
    zero_if_hidden: tuple[str, ...] = ()
    """The optional features that `read` takes as zero, with a warning, if they aren't shown."""

    @property
    def shown(self) -> tuple[str, ...]:
        """The names of all the entries that a policy can read."""
        return self.features + self.extra

    def merged(self) -> "Spaces":
        """These spaces for a policy that reads all that is `shown`."""
        return dataclasses.replace(self, features=self.shown, extra=(), feature_mirror=None) if self.extra else self

    def read(self, obs: Observation, names: Sequence[str] | None = None) -> Array:
        """Picks entries out of an observation by name. Without `names`, it returns all that are `shown`."""
        values = jnp.concatenate([obs["state"], obs["extra"]], axis=-1) if self.extra else obs["state"]
        if names is None:
            return values
        hidden = tuple(name for name in self.zero_if_hidden if name in names and name not in self.shown)
        if hidden:
            message = f"The task doesn't show {hidden[0]}, so it is read as 0. Play in `task.showing(policy.features)`."
            warnings.warn(message, stacklevel=2)
            values = jnp.concatenate([values, jnp.zeros((*values.shape[:-1], len(hidden)), values.dtype)], axis=-1)
        places = {name: place for place, name in enumerate(self.shown + hidden)}
        if missing := [name for name in names if name not in places]:
            raise DohyoError(f"The task doesn't show {missing[0]}. Play in `task.showing(policy.features)`.")
        return values[..., np.array([places[name] for name in names])]


class State(struct.PyTreeNode):
    """The state of one world after a reset or a step."""

    world: Any
    """Whatever the task needs for its next step."""
    obs: Observation
    reward: Float[Array, "*worlds players"]
    terminated: Bool[Array, "*worlds"]
    """Whether the rules ended the episode, so that no more reward follows. A game's clock counts as a rule."""
    truncated: Bool[Array, "*worlds"]
    """Whether the episode was cut short, so that a learner should bootstrap from `obs`."""
    broken: Bool[Array, "*worlds"]
    """Whether the physics failed. If so, the episode is truncated, and a learner should ignore this step."""
    outcome: Float[Array, "*worlds players"]
    """1 for a win and -1 for a loss, on the step that decides the game. It is 0 otherwise."""
    reward_terms: dict[str, Array] = struct.field(default_factory=dict)
    """The weighted terms that sum to `reward`."""
    metrics: dict[str, Array] = struct.field(default_factory=dict)
    """Scalars that are averaged over steps."""
    summary: dict[str, Array] = struct.field(default_factory=dict)
    """Figures that are read on an episode's last step, and averaged over episodes: scalars, or one for each player."""

    @classmethod
    def start(cls, world: Any, obs: Observation) -> "State":
        """Returns the first state of an episode."""
        zeros = jnp.zeros(len(obs["state"]), jnp.float32)
        no = jnp.zeros((), bool)
        return cls(world, obs, reward=zeros, terminated=no, truncated=no, broken=no, outcome=zeros)

    @property
    def done(self) -> Bool[Array, "*worlds"]:
        return self.terminated | self.truncated

    def summary_of(self, *index: Any) -> dict[str, Array]:
        """Returns the summary as some player sees it. `index` picks from a figure that has a value for each player."""
        shared = np.ndim(self.terminated)
        return {name: value[index] if np.ndim(value) > shared else value for name, value in self.summary.items()}


class TaskSettings(Settings):
    """The base class of a task's settings."""

    name: str = ""
    """The name of the task."""

    def for_evaluation(self) -> Self:
        """Returns the settings with which a trained policy is played."""
        return self


S = TypeVar("S", bound=TaskSettings)


class Task(Generic[S]):
    """The rules of one world, as pure functions. Every episode must come to an end."""

    Settings: ClassVar[type[TaskSettings]] = TaskSettings
    teams: tuple[int, ...] = (0,)
    """Each player's team, which is 0 or 1. A task with only team 0 is not a game."""
    spaces: Spaces
    engine_name: str | None = None
    """The engine that steps its physics, if that is one of Dohyo's."""
    has_scene: bool = False
    """Whether the task can be drawn. If so, it sets `scene`, `dt` and `max_steps`, and its world has `physics`."""
    scene: Scene
    dt: float
    """The length of a control step, in seconds."""
    max_steps: int
    """The most control steps in an episode."""
    clips: Sequence[Clip] = ()
    """The motion clips that the task uses. A run keeps a copy of them."""
    imitates: Literal["reference", "style"] | None = None
    """Whether a player should track its clip frame by frame, or only move in the style of the clips."""
    resets_itself: bool = False
    """Whether `step` begins a new episode when one ends, as it does under `AutoReset`."""
    adapts_starts: bool = False
    """Whether `AutoReset` begins episodes with `restart`."""

    def __init__(self, settings: S, engine: str = "auto", max_worlds: int = 1024) -> None:
        self.settings = settings

    @classmethod
    def check_settings(cls, settings: S) -> None:
        """Raises `DohyoError` if settings that are valid in themselves don't suit this class."""

    def reset(self, key: jax.Array) -> State:
        raise NotImplementedError

    def restart(self, key: jax.Array, ended: State) -> State:
        """Like `reset`, but the start may depend on the last state of the episode before."""
        return self.reset(key)

    def step(self, state: State, action: Array) -> State:
        """Plays one action for each player. It doesn't reset at the end of an episode, but `AutoReset` does."""
        raise NotImplementedError

    def get_physics(self, state: State) -> Physics:
        """Returns the physical state of one world or of a batch. Its `qpos` and `qvel` are those of `scene.model`."""
        self._require_scene()
        return state.world.physics

    def set_physics(self, state: State, physics: Physics) -> State:
        """Returns the state of one world with other physics, and with a fresh observation of it. It is pure.

        The clock, the task's memory and the last step's results stay. A history of observations begins afresh.
        """
        self._require_scene()
        raise DohyoError(f"{type(self).__name__} doesn't define set_physics, so it can't observe another state.")

    def render(self, state: State, camera: str = "side", size: tuple[int, int] = (640, 360)) -> np.ndarray:
        """Returns a picture of one world, as RGB bytes. `size` is its width and height.

        `camera` is `side`, `behind`, `top`, `AZIMUTH,ELEVATION[,DISTANCE]` or the name of a camera of the scene.
        """
        self._require_scene()
        return pictures.draw(self, state.world, camera, size)

    def marks(self, world: Any) -> dict[str, Float[Array, " 3"]]:
        """The x, y and radius of each painted disc that moves or shrinks, in metres. Only pictures use them."""
        return {}

    def ghost(self, world: Any) -> Float[Array, " nq"] | None:
        """A pose that pictures show faintly, beside the real one."""
        return None

    def scoreboard(self, world: Any) -> Float[Array, " 2"] | None:
        """Each of the two teams' points, which a video shows below its name."""
        return None

    def export_data(self) -> dict[str, Any]:
        """JSON data that an exported policy needs in order to play this task without Dohyo."""
        return {}

    def showing(self, features: Iterable[str]) -> "Task":
        """The same task, with those of `features` that it can compute but doesn't show added in `obs["extra"]`.

        A policy that was trained with other `observations` settings can play there. `obs["state"]` stays as it is. If
        there is nothing to add, the result is this task itself.
        """
        return self

    @property
    def unwrapped(self) -> "Task":
        """The task inside all wrappers."""
        return self

    @property
    def roles(self) -> tuple[str, ...]:
        """Each player's role. If they differ, a feature `role.NAME` is 1 for that role's players and 0 for others."""
        return ("player",) * self.num_players

    @property
    def num_players(self) -> int:
        return len(self.teams)

    @property
    def is_game(self) -> bool:
        return len(set(self.teams)) > 1

    @property
    def action_size(self) -> int:
        return len(self.spaces.actions)

    @property
    def discrete(self) -> bool:
        """Whether an action is one index below `action_size`, and not a vector of that size."""
        return self.spaces.discrete

    def _require_scene(self) -> None:
        if not self.has_scene:
            raise DohyoError(f"The task {self.settings.name!r} has no scene, so there is nothing to read, set or draw.")


W = TypeVar("W", bound=Task)
_FORWARDED = (
    "Settings",
    "settings",
    "teams",
    "spaces",
    "engine_name",
    "has_scene",
    "scene",
    "dt",
    "max_steps",
    "clips",
    "imitates",
    "resets_itself",
    "adapts_starts",
)


class Wrapper(Task, Generic[W]):
    """The base of tasks that change another task, which they hold in `task`.

    It forwards every member of `Task`, so a subclass overrides only what it changes. A subclass must leave
    `state.world` usable as the inner task's world, because pictures and other wrappers read it.
    """

    def __init__(self, task: W) -> None:
        self.task = task
        for name in _FORWARDED:
            if hasattr(task, name):  # A task without a scene lacks some of them.
                setattr(self, name, getattr(task, name))

    def reset(self, key: jax.Array) -> State:
        return self.task.reset(key)

    def restart(self, key: jax.Array, ended: State) -> State:
        """A wrapper that overrides `reset` begins every episode with it, unless it overrides this method too."""
        if type(self).reset is not Wrapper.reset:
            return self.reset(key)
        return self.task.restart(key, ended)

    def step(self, state: State, action: Array) -> State:
        return self.task.step(state, action)

    def get_physics(self, state: State) -> Physics:
        return self.task.get_physics(state)

    def set_physics(self, state: State, physics: Physics) -> State:
        """A wrapper that overrides `reset` may change the observation, so it must override this method too."""
        if type(self).reset is not Wrapper.reset:
            return super().set_physics(state, physics)
        return self.task.set_physics(state, physics)

    def render(self, state: State, camera: str = "side", size: tuple[int, int] = (640, 360)) -> np.ndarray:
        """The inner task draws the picture, unless this wrapper changes the marks or the ghost that it shows."""
        if (type(self).marks, type(self).ghost) != (Wrapper.marks, Wrapper.ghost):
            return super().render(state, camera, size)
        return self.task.render(state, camera, size)

    def marks(self, world: Any) -> dict[str, Float[Array, " 3"]]:
        return self.task.marks(world)

    def ghost(self, world: Any) -> Float[Array, " nq"] | None:
        return self.task.ghost(world)

    def scoreboard(self, world: Any) -> Float[Array, " 2"] | None:
        return self.task.scoreboard(world)

    def export_data(self) -> dict[str, Any]:
        return self.task.export_data()

    def showing(self, features: Iterable[str]) -> Task:
        inner = self.task.showing(features)
        if inner is self.task:
            return self
        wider = copy.copy(self)
        wider.task = cast(W, inner)
        wider.spaces = dataclasses.replace(self.spaces, extra=inner.spaces.extra)
        return wider

    @property
    def unwrapped(self) -> Task:
        return self.task.unwrapped

    @property
    def roles(self) -> tuple[str, ...]:
        return self.task.roles
