"""Tasks that take seconds to learn. This file is also a recipe, for tests of the command line."""

import dataclasses

import jax
import jax.numpy as jnp

import arena
import arena.utils.frames
import selfplay
from arena.utils.settings import merge
from selfplay.config.recipes import plain


class Reach(arena.Task):
    """Steer a point on a line to zero. Doing nothing returns about -10, and the best play about -1."""

    spaces = arena.Spaces(("x",), ("push",), False, arena.Mirror((0,), (-1.0,)), arena.Mirror((0,), (-1.0,)))

    def reset(self, key):
        x = jax.random.uniform(key, (1, 1), minval=-2.0, maxval=2.0)
        return arena.State.start((x, jnp.zeros((), int)), {"state": x}).replace(reward_terms={"near": jnp.zeros(1)})

    def step(self, state, action):
        x, steps = state.world[0] + 0.5 * jnp.clip(action, -1, 1), state.world[1] + 1
        near = -jnp.abs(x[:, 0])
        return state.replace(
            world=(x, steps), obs={"state": x}, reward=near, reward_terms={"near": near}, truncated=steps >= 10
        )


class Follow(Reach):
    """The same, shown as a difference from a reference."""

    spaces = dataclasses.replace(Reach.spaces, features=("difference.x",))


class Mime(arena.Task):
    """It pays nothing, and the action is the motion. The clips have motions on a circle, and it shows a latent."""

    spaces = arena.Spaces(
        ("command.latent.0", "command.latent.1"),
        ("a", "b"),
        style=arena.Style(("a", "b"), None, lambda key: 0.3 + 0.3 * _on_a_circle(key)),
    )

    def reset(self, key):
        return arena.State.start((), {"state": _on_a_circle(key)[None], "motion": jnp.zeros((1, 2))})

    def step(self, state, action):
        return state.replace(obs=state.obs | {"motion": action}, terminated=jnp.ones((), bool))


def _on_a_circle(key):
    return arena.utils.frames.direction(jax.random.normal(key, (2,)))


class Duel(arena.Task):
    """Each player is shown a number. After three steps, whoever's last action was nearer its own wins.

    Only the result pays. The observation also tells which side the player is on.
    """

    teams = (0, 1)
    spaces = arena.Spaces(("x", "side"), ("push",))

    def reset(self, key):
        goal = jax.random.uniform(key, (2,), minval=-0.8, maxval=0.8)
        return arena.State.start(jnp.zeros((), int), {"state": jnp.stack([goal, jnp.array([0.0, 1.0])], axis=1)})

    def step(self, state, action):
        miss, over = jnp.abs(action[:, 0] - state.obs["state"][:, 0]), state.world >= 2
        outcome = jnp.where(over, jnp.sign(miss[::-1] - miss), 0.0)
        return state.replace(world=state.world + 1, reward=outcome, outcome=outcome, terminated=over)


class Quiz(arena.Task):
    """Pick the one of three choices that is shown."""

    spaces = arena.Spaces(("a", "b", "c"), ("a", "b", "c"), discrete=True)

    def reset(self, key):
        answer = jax.random.randint(key, (1,), 0, 3)
        return arena.State.start(answer, {"state": jax.nn.one_hot(answer, 3)})

    def step(self, state, action):
        return state.replace(reward=(action == state.world).astype(jnp.float32), terminated=jnp.ones((), bool))


arena.TASKS["reach"], arena.TASKS["duel"], arena.TASKS["quiz"] = Reach, Duel, Quiz
arena.TASKS["follow"], arena.TASKS["mime"] = Follow, Mime

BATCH = 32 * 8


def recipe(task="duel", iterations=12, learner="ppo", **overrides):
    small = {
        "engine": "native",  # which has nothing to compile
        "num_envs": 32,
        "total_steps": iterations * BATCH,
        "checkpoint_every": 2 * BATCH,
        "agent": {"hidden": [16], "unroll": 8, "minibatch_size": 128, "learning_rate": 1e-2},
        "league": {"pool_size": 3, "snapshot_every": 2 * BATCH},
        "evaluation": {"every": 0},
        "report": False,
    }
    return merge(merge(plain(selfplay.default_config(task, learner)), small), overrides)


def get_config():
    return recipe(stages=[{"share": 1, "task": {"name": "reach"}}, {"share": 2}])
