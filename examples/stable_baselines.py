"""Trains Stable-Baselines3's PPO against the shipped sumo champion. This needs the `bench` extra.

    python examples/stable_baselines.py --steps=1e6

The environment controls the champion, so Stable-Baselines3 sees an ordinary task with one player.
"""

import argparse

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from selfplay.adapters.gymnasium import Env


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=float, default=1e6)
    parser.add_argument("--opponent", default="pretrained:sumo")
    options = parser.parse_args()

    env = VecNormalize(make_vec_env(lambda: Env("sumo", opponent=options.opponent), n_envs=2, seed=0))
    model = PPO("MlpPolicy", env, policy_kwargs={"log_std_init": -1.0}, batch_size=256, seed=0, device="cpu")

    def evaluate(when: str) -> None:
        mean, spread = evaluate_policy(model, env, n_eval_episodes=20)
        print(f"Return {when} training: {mean:.1f} ± {spread:.1f}")

    evaluate("before")
    model.learn(int(options.steps))
    evaluate("after")


if __name__ == "__main__":
    main()
