"""Environments of Brax and MuJoCo Playground, as tasks for one player. They use their own physics."""

import contextlib
import io
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import traverse_util
from jaxtyping import Array
from pydantic import PositiveInt

from arena.mdp.protocol import Spaces, State, Task, TaskSettings
from arena.utils import trees
from arena.utils.errors import DohyoError, needing_extra, unknown

T = TypeVar("T")


class ForeignSettings(TaskSettings):
    env: str = ""
    """The environment's name in its library."""
    options: dict[str, Any] = {}
    """Options that are passed to the library when it makes the environment."""
    episode_length: PositiveInt | None = None
    """The number of steps after which an episode is truncated. The default is the environment's own, or else 1,000."""
    observation: str = "state"
    """The key of the entry that the agent observes, if the environment's observation is a dict."""


class ForeignTask(Task[ForeignSettings]):
    repeat = 1
    """The number of the environment's steps for which each action is held."""

    def __init__(self, settings: ForeignSettings, engine: str = "auto", max_worlds: int = 1024) -> None:
        super().__init__(settings)
        try:
            self.env, usual_length = self.load()
            features = jax.eval_shape(self.reset, jax.random.PRNGKey(0)).obs["state"].shape[1]
        except DohyoError:
            raise
        except (TypeError, ValueError, KeyError, AttributeError) as error:
            raise DohyoError(f"{settings.env} failed to start, with the options {settings.options}: {error}") from error
        self.max_steps = settings.episode_length or usual_length
        # The names include the environment's, so that any other environment refuses the policy.
        self.spaces = Spaces(
            features=tuple(f"{settings.env}.{settings.observation}.{index}" for index in range(features)),
            actions=tuple(f"{settings.env}.{index}" for index in range(self.env.action_size)),
        )

    def load(self) -> tuple[Any, int]:
        """Returns the environment without wrappers, and the usual length of its episodes in steps."""
        raise NotImplementedError

    def reset(self, key: Array) -> State:
        inner = _firm(self.env.reset(key))
        return State.start((inner, jnp.zeros((), jnp.int32)), self._observe(inner))

    def step(self, state: State, action: Array) -> State:
        before, steps = state.world

        def hold(inner: Any, _: None) -> tuple[Any, tuple[Array, Array]]:
            # The step gets a copy, since these environments write into their state's dicts.
            inner = _firm(self.env.step(_firm(inner), jnp.clip(action[0], -1.0, 1.0)), like=before)
            return inner, (inner.reward, inner.done > 0)

        inner, (rewards, dones) = jax.lax.scan(hold, before, length=self.repeat)
        obs = self._observe(inner)
        reward = rewards.sum().astype(jnp.float32).reshape(1)
        terminated = dones.any()
        truncated = (steps + 1 >= self.max_steps) & ~terminated
        stepped = State.start((inner, steps + 1), obs).replace(
            reward=reward, terminated=terminated, truncated=truncated
        )
        broken = ~(jnp.isfinite(obs["state"]).all() & jnp.isfinite(reward).all())
        return trees.select(
            broken, State.start(state.world, state.obs).replace(truncated=broken, broken=broken), stepped
        )

    def _observe(self, inner: Any) -> dict[str, Array]:
        obs = inner.obs
        if isinstance(obs, Mapping):
            if self.settings.observation not in obs:
                raise unknown("task.observation", self.settings.observation, obs)
            obs = obs[self.settings.observation]
        return {"state": obs.astype(jnp.float32).reshape(1, -1)}


class BraxSettings(ForeignSettings):
    name: str = "brax"
    env: str = "hopper"


class Brax(ForeignTask):
    Settings = BraxSettings

    def load(self) -> tuple[Any, int]:
        with _quietly():
            from brax import envs  # It takes seconds to import, so only this task does.

        if self.settings.env not in envs._envs:
            raise unknown("Brax environment", self.settings.env, envs._envs)
        # Brax 0.14.2 checks on every reset that this array is uniform. MuJoCo 4.1 removed it, and mixes as if it were.
        mujoco.MjModel.geom_solmix = property(lambda model: np.ones(model.ngeom))
        return envs.get_environment(self.settings.env, **self.settings.options), 1000


class PlaygroundSettings(ForeignSettings):
    name: str = "playground"
    env: str = "CartpoleBalance"
    options: dict[str, Any] = {"impl": "jax"}
    """Overrides of the environment's config. `impl` must be `jax`, since Warp's worlds can't be reset one by one."""


class Playground(ForeignTask):
    Settings = PlaygroundSettings

    def load(self) -> tuple[Any, int]:
        with needing_extra("playground"), _quietly():
            from mujoco_playground import dm_control_suite, locomotion, manipulation, registry

        name = self.settings.env
        known = (*dm_control_suite.ALL_ENVS, *locomotion.ALL_ENVS, *manipulation.ALL_ENVS)
        if name not in known:
            raise unknown("Playground environment", name, known)
        if self.settings.options.get("impl") != "jax":
            raise DohyoError("Playground's environments run under Dohyo only with task.options.impl=jax.")
        config = registry.get_default_config(name)
        options = traverse_util.flatten_dict(self.settings.options, sep=".")
        env = registry.load(name, config, {k: v for k, v in options.items() if k != "impl" or k in config})
        settings = config.to_dict() | options
        self.repeat = settings.get("action_repeat", 1)
        return env, -(-settings.get("episode_length", 1000) // self.repeat)


def _quietly() -> contextlib.AbstractContextManager[Any]:
    """Hides the warnings that MJX prints on import if Warp is not installed."""
    return contextlib.redirect_stdout(io.StringIO())


def _firm(state: T, like: T | None = None) -> T:
    """Returns a copy whose leaves are arrays without weak types, so that a step compiles only once."""

    def cast(leaf: Any, model: Any) -> Array:
        dtype = jnp.asarray(model).dtype
        return leaf if jnp.issubdtype(dtype, jax.dtypes.prng_key) else jnp.asarray(leaf).astype(dtype)

    return jax.tree.map(cast, state, state if like is None else like)
