"""Brax's own PPO, on Dohyo's sumo as MJX steps it, against the frozen pusher."""

import contextlib
import functools
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from brax import envs
from brax.training.agents.ppo import networks, train
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

import arena
from benchmarks.contenders.dohyo_ppo import Figures, shipped
from selfplay import load_player


class _Sumo(envs.Env):
    backend = "mjx"

    def __init__(self, task: arena.Task) -> None:
        self._task, self._opponent = task, load_player("pusher", task)

    def reset(self, rng: Array) -> envs.State:
        state = self._task.reset(rng)
        return envs.State(state, state.obs["state"][0], jnp.zeros(()), jnp.zeros(()))

    def step(self, outer: envs.State, action: Array) -> envs.State:
        state = outer.pipeline_state
        opposing = self._opponent.act({"state": state.obs["state"][1]}, self._task.spaces, state.world.key)
        state = self._task.step(state, jnp.stack([action, opposing]))
        done = state.done.astype(jnp.float32)
        return outer.replace(pipeline_state=state, obs=state.obs["state"][0], reward=state.reward[0], done=done)

    @property
    def observation_size(self) -> int:
        return len(self._task.spaces.features)

    @property
    def action_size(self) -> int:
        return self._task.action_size


def _put_replicated(tree: Any, devices: list[Any]) -> Any:
    """`jax.device_put_replicated`, which Brax still calls and JAX has removed."""
    sharding = NamedSharding(Mesh(devices, ("devices",)), PartitionSpec("devices"))
    return jax.tree.map(lambda leaf: jax.device_put(np.stack([leaf] * len(devices)), sharding), tree)


class _EnoughError(Exception):
    pass


def sumo(seconds: float, settings: dict[str, Any]) -> Figures:
    began, config = time.perf_counter(), shipped(settings)
    agent, times = config.agent, []
    minibatches = max(1, config.batch_steps // agent["minibatch_size"])

    def note(step: int, *_: Any) -> None:
        if step:
            times.append(time.perf_counter())
            # Its second iteration compiles again, so the timing starts after that.
            if len(times) > 2 and times[-1] - times[1] > seconds:
                raise _EnoughError

    vars(jax)["device_put_replicated"] = _put_replicated
    with contextlib.suppress(_EnoughError):
        train.train(
            _Sumo(arena.make(engine="mjx", **config.stage_task(-1))),
            num_timesteps=1000 * config.batch_steps,
            num_evals=1001,  # so that `note` follows every iteration
            run_evals=False,
            policy_params_fn=note,
            episode_length=10_000,
            num_envs=config.num_envs,
            unroll_length=agent["unroll"],
            batch_size=config.num_envs // minibatches,
            num_minibatches=minibatches,
            num_updates_per_batch=agent["epochs"],
            learning_rate=agent["learning_rate"],
            discounting=agent["discount"],
            gae_lambda=agent["gae_lambda"],
            clipping_epsilon=agent["clip"],
            entropy_cost=agent["entropy_weight"],
            max_grad_norm=agent["max_grad_norm"],
            normalize_observations=True,
            network_factory=functools.partial(
                networks.make_ppo_networks,
                policy_hidden_layer_sizes=agent["hidden"],
                value_hidden_layer_sizes=agent["hidden"],
                activation=jax.nn.elu,
                distribution_type="normal",
                init_noise_std=agent["initial_std"],
            ),
        )
    iteration = float(np.mean(np.diff(times[1:])))
    rate = config.batch_steps / iteration
    compiling = times[1] - began - 2 * iteration
    return {
        "worlds": config.num_envs,
        "steps_per_second": rate,
        "samples_per_second": rate,
        "compile_seconds": compiling,
    }
