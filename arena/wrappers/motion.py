"""A wrapper that adds each body's recent motion to the observation, for learners that compare it with clips."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from arena.bodies.robot_skeleton import skeleton_of
from arena.engines import Physics
from arena.mdp.humanoid import HumanoidTask
from arena.mdp.protocol import Mirror, State, Style, Task, Wrapper
from arena.mdp.world import World
from arena.motion import sources
from arena.motion.library import ClipTime, Library
from arena.observations.observations import PER_RADIAN_PER_SECOND, Feature, per_joint, scalar, twins, vector
from arena.tasks.imitation.imitation import Imitation
from arena.utils import frames
from arena.utils.errors import DohyoError


class MotionHistory(NamedTuple):
    """A body's state on its last few steps, with the newest last."""

    qpos: Float[Array, "*players steps nq"]
    qvel: Float[Array, "*players steps nv"]
    key_points: Float[Array, "*players steps keys 3"]


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass(frozen=True)
class WorldWithHistory(World):
    """A `World` that also holds each player's motion history.

    It flattens, and can be indexed, as the pair of the plain world and the history. Checkpoints store it that way.
    """

    history: MotionHistory = dataclasses.field(kw_only=True)

    @property
    def plain(self) -> World:
        return World(**{field.name: getattr(self, field.name) for field in dataclasses.fields(World)})

    def __getitem__(self, index: int) -> Any:
        return (self.plain, self.history)[index]

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], None]:
        return [(jax.tree_util.SequenceKey(index), self[index]) for index in range(2)], None

    @classmethod
    def tree_unflatten(cls, _: None, children: tuple[World, MotionHistory]) -> "WorldWithHistory":
        world, history = children
        return cls(**vars(world), history=history)


class MotionObservations(Wrapper[Task]):
    """Adds each player's last `window` steps in `obs["motion"]`.

    It also puts samples of the same length from clips in `spaces.style`. The clips are those that `motion` names, or
    else the task's own. Without `shows_turning`, a body that turns looks the same as one that keeps its heading.
    """

    def __init__(self, task: Task, motion: str = "", window: int = 4, shows_turning: bool = True) -> None:
        if window < 1:
            raise DohyoError(f"The window of motion history needs at least one step, not {window}.")
        super().__init__(task)
        self._window = window
        self._shows_turning = shows_turning
        self._humanoid = humanoid = _find_humanoid(task)
        if humanoid.joint_layout.is_mixed:
            raise DohyoError("Imitating a style needs all players to have the same body. Leave task.rival out.")
        body, robot = humanoid.settings.body, humanoid.settings.robot
        self._skeleton = skeleton_of(body, robot)
        if motion:
            self.clips = [each.clip for each in sources.load(motion, body.lengths, robot=robot)]
            self._library = Library(self.clips, self._skeleton)
        elif isinstance(humanoid, Imitation):
            self.clips = humanoid.clips
            self._library = humanoid.library
        else:
            raise DohyoError(f"The task {task.settings.name!r} has no motion of its own. Name one in `motion`.")
        signs: dict[str, float] = {}

        def name_features(key: Array) -> None:
            features = self._features(self._before(self._library, self._library.draw(key)))
            for age in reversed(range(window)):
                signs.update({f"{age}.{name}": sign for each in features for name, sign in each.signs.items()})

        jax.eval_shape(name_features, jax.random.key(0))
        layout = humanoid.joint_layout
        style = Style(
            tuple(signs),
            Mirror.from_names(signs, twins(layout, list(signs))) if layout.is_symmetric else None,
            self._demonstrate,
            functools.partial(self._example, humanoid) if isinstance(humanoid, Imitation) else None,
        )
        self.spaces = dataclasses.replace(task.spaces, style=style)

    def reset(self, key: Array) -> State:
        return self._begin(self.task.reset(key))

    def restart(self, key: Array, ended: State) -> State:
        return self._begin(self.task.restart(key, ended))

    def step(self, state: State, action: Array) -> State:
        world: WorldWithHistory = state.world
        obs = {name: values for name, values in state.obs.items() if name != "motion"}
        state = self.task.step(state.replace(world=world.plain, obs=obs), action)
        present = self._present(state.world)
        history = jax.tree.map(lambda old, new: jnp.hstack([old[:, 1:], new]), world.history, present)
        return self._with(state, history)

    def set_physics(self, state: State, physics: Physics) -> State:
        state = self.task.set_physics(state.replace(world=state.world.plain), physics)
        return self._with(state, self._repeated(state.world))

    def demonstration(self, cue: ClipTime) -> Float[Array, " features"]:
        """Returns what `obs["motion"]` would be for the motion in the clips at that time."""
        return self._describe(self._before(self._library, cue))

    def _begin(self, state: State) -> State:
        """If a body starts within a clip, its history comes from that clip. Otherwise its first state is repeated."""
        if isinstance(self._humanoid, Imitation):
            history = jax.tree.map(lambda rows: rows[None], self._before(self._humanoid.library, state.world.memory))
        else:
            history = self._repeated(state.world)
        return self._with(state, history)

    def _demonstrate(self, key: Array) -> Float[Array, " features"]:
        return self.demonstration(self._library.draw(key, to_the_end=True))

    def _example(self, task: Imitation, key: Array) -> tuple[Array, Array]:
        """Returns an observation, and an action that aims two steps ahead in the clip, since servos lag by one."""
        state = task.reset(key)
        angles = task.reference(state.world, ahead=(2,)).qpos[:, 7:] - task.neutral_targets(state.world)
        return state.obs["state"][0], jnp.clip(angles / task.joint_layout.table("action_scale"), -1.0, 1.0)[0]

    def _with(self, state: State, history: MotionHistory) -> State:
        world = WorldWithHistory(**vars(state.world), history=history)
        return state.replace(world=world, obs=state.obs | {"motion": jax.vmap(self._describe)(history)})

    def _before(self, library: Library, cue: ClipTime) -> MotionHistory:
        ages = jnp.arange(self._window, dtype=jnp.float32)[::-1] * self.task.dt
        qpos, qvel, from_root, _ = library.at(cue.clip, cue.seconds - ages)
        return MotionHistory(qpos, qvel, self._skeleton.at_key_parts(from_root))

    def _repeated(self, world: World) -> MotionHistory:
        return jax.tree.map(lambda row: jnp.repeat(row, self._window, axis=1), self._present(world))

    def _present(self, world: World) -> MotionHistory:
        """Returns a history of the current step alone, for each player."""
        own = self._humanoid.players(world.physics)
        qpos = jnp.hstack([own.position, own.orientation, own.joint_angles])
        qvel = jnp.hstack([own.velocity, own.spin, own.joint_speeds])
        key_points = self._skeleton.at_key_parts(self._skeleton.pose(qpos).from_root)
        return MotionHistory(qpos[:, None], qvel[:, None], key_points[:, None])

    def _describe(self, history: MotionHistory) -> Float[Array, " features"]:
        return jnp.hstack([feature.values for feature in self._features(history)]).reshape(-1)

    def _features(self, history: MotionHistory) -> list[Feature]:
        """Returns features with one row for each step.

        They are in the heading frame of the newest step or, if turning is hidden, in that of their own step.
        """
        qpos, qvel, key_points = history
        axes = self._skeleton.joints
        headings = frames.heading(qpos[:, 3:7])
        up = frames.up_in_body(qpos[:, 3:7])
        spin = qvel[:, 3:6]
        if self._shows_turning:
            facing = jnp.broadcast_to(headings[-1], headings.shape)
            vectors = {"place": qpos[:, :2] - qpos[-1:, :2], "heading": headings, "velocity": qvel[:, :3]}
        else:
            facing = headings
            vectors = {"velocity": qvel[:, :3]}
            spin -= up * jnp.sum(spin * up, axis=1, keepdims=True)
        vectors |= dict(zip(self._skeleton.KEY_PARTS, jnp.unstack(key_points, axis=1), strict=True))
        return [
            *(vector(name, frames.to_heading(facing, each)) for name, each in vectors.items()),
            scalar("height", qpos[:, 2]),
            vector("up", up),
            vector("spin", spin * PER_RADIAN_PER_SECOND, axial=True),
            per_joint("angle", axes, qpos[:, 7:]),
            per_joint("speed", axes, qvel[:, 6:] * PER_RADIAN_PER_SECOND),
        ]


def _find_humanoid(task: Task) -> HumanoidTask:
    """Returns the task inside the wrappers, if each step of `task` is one control step of one of its episodes."""
    inner = task.unwrapped
    if not isinstance(inner, HumanoidTask):
        raise DohyoError(f"The task {task.settings.name!r} has no humanoid, so there is no motion to observe.")
    if task.spaces.style is not None:
        raise DohyoError(f"The task {task.settings.name!r} has motion observations already.")
    if task.resets_itself or task.spaces.actions != inner.spaces.actions:
        raise DohyoError(
            "MotionObservations must see every control step of an episode. Apply it before AutoReset and Stacked."
        )
    return inner


Styled = MotionObservations
"""The earlier name of `MotionObservations`."""
