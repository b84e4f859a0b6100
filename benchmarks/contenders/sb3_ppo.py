"""Stable-Baselines3's PPO on Gymnasium."""

import functools
import math
import time
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize

from benchmarks.contenders import STANDING
from benchmarks.contenders.blueprints import blueprint
from benchmarks.contenders.dohyo_ppo import Figures, shipped
from benchmarks.contenders.gym_tasks import Humanoids
from selfplay.config.config import Config


def _model(config: Config, stage: int, worlds: int, processes: bool, threads: int) -> PPO:
    """With one world, its default PPO settings. With more, Dohyo's. The network is Dohyo's in both."""
    torch.set_num_threads(threads)
    agent = config.agent
    network = {
        "net_arch": agent["hidden"],
        "activation_fn": torch.nn.ELU,
        "log_std_init": math.log(agent["initial_std"]),
    }
    makers: list[Any] = [functools.partial(Humanoids, blueprint(config.stage_task(stage)))] * worlds
    env = VecNormalize(VecMonitor((SubprocVecEnv if processes else DummyVecEnv)(makers)), gamma=agent["discount"])
    if worlds == 1:
        return PPO("MlpPolicy", env, policy_kwargs=network, seed=0)
    return PPO(
        "MlpPolicy",
        env,
        policy_kwargs=network,
        seed=0,
        n_steps=min(config.batch_steps, 16_384) // worlds,
        batch_size=agent["minibatch_size"],
        n_epochs=agent["epochs"],
        learning_rate=agent["learning_rate"],
        gamma=agent["discount"],
        gae_lambda=agent["gae_lambda"],
        clip_range=agent["clip"],
        ent_coef=agent["entropy_weight"],
        max_grad_norm=agent["max_grad_norm"],
    )


def sumo(seconds: float, settings: dict[str, Any], worlds: int, processes: bool, threads: int) -> Figures:
    model = _model(shipped(settings), -1, worlds, processes, threads)
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        model.learn(1, reset_num_timesteps=False)  # one whole iteration
    rate = model.num_timesteps / (time.perf_counter() - began)
    return {"worlds": worlds, "steps_per_second": rate, "samples_per_second": rate}


def walker(seconds: float, settings: dict[str, Any], worlds: int, processes: bool, threads: int) -> Figures:
    began, config = time.perf_counter(), shipped(settings)
    model, standing = _model(config, 0, worlds, processes, threads), False
    longest = model.get_env().get_attr("max_steps")[0]
    while not standing and time.perf_counter() - began < seconds:
        model.learn(1, reset_num_timesteps=False)
        standing = sum(episode["l"] for episode in model.ep_info_buffer) >= STANDING * longest * 100
    return {"standing": bool(standing), "seconds": time.perf_counter() - began, "steps": model.num_timesteps}
