"""Brax's own PPO, on Dohyo's sumo as MJX steps it, against the frozen pusher."""

import contextlib
import functools
import time
from typing import Any

import jax
import numpy as np
from brax import envs
from brax.training.agents.ppo import networks, train
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from benchmarks.contenders.dohyo_ppo import Figures, shipped
from selfplay.adapters.brax import Env
from selfplay.config.config import Config


def train_with_brax(env: envs.Env, **settings: Any) -> Any:
    vars(jax)["device_put_replicated"] = _put_replicated
    return train.train(env, run_evals=False, normalize_observations=True, **settings)


def like_dohyo(config: Config) -> dict[str, Any]:
    """A Dohyo config as arguments of Brax's PPO."""
    agent = config.agent
    minibatches = max(1, config.batch_steps // agent["minibatch_size"])
    return {
        "num_envs": config.num_envs,
        "unroll_length": agent["unroll"],
        "batch_size": config.num_envs // minibatches,
        "num_minibatches": minibatches,
        "num_updates_per_batch": agent["epochs"],
        "learning_rate": agent["learning_rate"],
        "discounting": agent["discount"],
        "gae_lambda": agent["gae_lambda"],
        "clipping_epsilon": agent["clip"],
        "entropy_cost": agent["entropy_weight"],
        "max_grad_norm": agent["max_grad_norm"],
        "network_factory": functools.partial(
            networks.make_ppo_networks,
            policy_hidden_layer_sizes=agent["hidden"],
            value_hidden_layer_sizes=agent["hidden"],
            activation=jax.nn.elu,
            distribution_type="normal",
            init_noise_std=agent["initial_std"],
        ),
    }


def _put_replicated(tree: Any, devices: list[Any]) -> Any:
    """`jax.device_put_replicated`, which Brax still calls and JAX has removed."""
    sharding = NamedSharding(Mesh(devices, ("devices",)), PartitionSpec("devices"))
    return jax.tree.map(lambda leaf: jax.device_put(np.stack([leaf] * len(devices)), sharding), tree)


class _EnoughError(Exception):
    pass


def sumo(seconds: float, settings: dict[str, Any]) -> Figures:
    began, config = time.perf_counter(), shipped(settings)
    times = []

    def note(step: int, *_: Any) -> None:
        if step:
            times.append(time.perf_counter())
            # Its second iteration compiles again, so the timing starts after that.
            if len(times) > 2 and times[-1] - times[1] > seconds:
                raise _EnoughError

    task = config.stage_task(-1)
    env = Env(task.pop("name"), opponent="pusher", engine="mjx", **task)
    with contextlib.suppress(_EnoughError):
        # As many evaluations as iterations, so that `note` follows each.
        length = {"num_timesteps": 1000 * config.batch_steps, "num_evals": 1001}
        train_with_brax(env, policy_params_fn=note, episode_length=env.episode_length, **length, **like_dohyo(config))
    iteration = float(np.mean(np.diff(times[1:])))
    rate = config.batch_steps / iteration
    compiling = times[1] - began - 2 * iteration
    return {
        "worlds": config.num_envs,
        "steps_per_second": rate,
        "samples_per_second": rate,
        "compile_seconds": compiling,
    }
