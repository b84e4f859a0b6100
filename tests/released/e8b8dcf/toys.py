"""A recipe with two tasks that need no physics, written against the released interface."""

import jax
import jax.numpy as jnp

import arena
import selfplay


class Duel(arena.Task):
    """Each player is shown a number, and the one whose action is nearer to its own number wins."""

    teams = (0, 1)
    spaces = arena.Spaces(features=("number",), actions=("guess",))

    def reset(self, key):
        return arena.State.start(world=(), obs={"state": jax.random.uniform(key, (2, 1))})

    def step(self, state, action):
        miss = jnp.abs(action - state.obs["state"])[:, 0]
        outcome = jnp.sign(miss[::-1] - miss)
        return state.replace(reward=outcome, outcome=outcome, terminated=jnp.array(True))


class Mime(arena.Task):
    """The action is the motion. It shows a latent and a difference from a reference, so every agent can train on it."""

    spaces = arena.Spaces(
        features=("command.latent.0", "command.latent.1", "difference.x"),
        actions=("a", "b"),
        style=arena.Style(("a", "b"), None, lambda key: jax.random.uniform(key, (2,))),
    )

    def reset(self, key):
        return arena.State.start((), {"state": jax.random.uniform(key, (1, 3)), "motion": jnp.zeros((1, 2))})

    def step(self, state, action):
        return state.replace(obs=state.obs | {"motion": action}, reward=action[:, 0], terminated=jnp.array(True))


arena.TASKS["released_duel"] = Duel
arena.TASKS["released_mime"] = Mime


def get_config():
    config = selfplay.default_config("released_duel")
    config.num_envs, config.total_steps, config.keep_checkpoints, config.report = 8, 256, 1, False
    config.agent.update(hidden=(4,), unroll=4)
    config.evaluation.every = 0
    return config
