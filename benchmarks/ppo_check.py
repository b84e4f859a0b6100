"""An outside check of Dohyo's PPO: it and Brax's own train on Brax's environments, for equal steps.

Brax trains twice, and its better return counts. All play the same episodes with their best actions. This exits with 1
if Dohyo gets under 90% of that return.

    python benchmarks/ppo_check.py
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from typing import Any

import jax
from flax import struct
from jaxtyping import Array

import arena
import selfplay
from arena.mdp.protocol import Observation
from arena.tasks.foreign import ForeignTask
from benchmarks.contenders.brax_ppo import like_dohyo, train_with_brax
from selfplay.cli import overrides
from selfplay.config.recipes import plain, resolve

EPISODES, EPISODE_SEED = 64, 1
# Brax's usual settings and its default networks, with a batch small enough to make many updates on this budget.
USUAL = {
    "num_envs": 256,
    "unroll_length": 5,
    "batch_size": 128,
    "num_minibatches": 8,
    "num_updates_per_batch": 4,
    "learning_rate": 3e-4,
    "discounting": 0.97,
    "entropy_cost": 1e-2,
    "reward_scaling": 10,
}


class BraxPlayer(struct.PyTreeNode):
    params: Any
    make_policy: Callable[..., Any] = struct.field(pytree_node=False)

    def act(self, obs: Observation, spaces: arena.Spaces, key: Array) -> Array:
        return self.make_policy(self.params, deterministic=True)(obs["state"], key)[0]


def compare(env: str, steps: float, seed: int) -> dict[str, float]:
    changes = {"task.env": env, "task.options.backend": "spring", "total_steps": steps, "seed": seed}
    recipe = overrides.apply(plain(selfplay.shipped_config("brax")), changes | {"evaluation.every": 0, "report": False})
    config = resolve(recipe)
    task = arena.make(**config.task)
    assert isinstance(task, ForeignTask)
    with tempfile.TemporaryDirectory() as workdir:
        taken = selfplay.train(recipe, workdir)
        players = {"dohyo": selfplay.load_player(workdir, task)}
    for name, settings in {"brax_usual": USUAL, "brax_like_dohyo": like_dohyo(config)}.items():
        make_policy, params, _ = train_with_brax(
            task.env, num_timesteps=taken, episode_length=task.max_steps, seed=seed, **settings
        )
        players[name] = BraxPlayer(jax.device_get(params), make_policy)
    results = {name: selfplay.play(task, player, None, EPISODES, EPISODE_SEED) for name, player in players.items()}
    returns = {name: played.report()["mean_return"] for name, played in results.items()}
    return returns | {"share": returns["dohyo"] / max(returns["brax_usual"], returns["brax_like_dohyo"])}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--envs", nargs="+", default=["hopper", "ant"])
    parser.add_argument("--steps", type=float, default=2e6)
    parser.add_argument("--seed", type=int, default=0)
    options, shares = parser.parse_args(), []
    for env in options.envs:
        figures = compare(env, options.steps, options.seed)
        print(json.dumps({"env": env} | figures), flush=True)
        shares.append(figures["share"])
    return int(min(shares) < 0.9)


if __name__ == "__main__":
    raise SystemExit(main())
