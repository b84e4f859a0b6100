"""Games with a known equilibrium, through the real loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from selfplay import train
from selfplay.store.folder import RunFolder
from selfplay.store.players import load_trained
from tests import toys

# The chance of a win less that of a loss. A rock's win is twice as sure, so paper is played half of the time.
BIASED = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]]) / 2.5
# Seven moves in a ring, of which each beats the next three.
RING = np.array([np.roll([0, 1, 1, 1, -1, -1, -1], move) for move in range(7)]) / 2
GAMES = {"biased": (BIASED, np.array([0.25, 0.5, 0.25])), "ring": (RING, np.full(7, 1 / 7))}


def matrix_game(payoffs):
    class Game(arena.Task):
        teams = (0, 1)
        spaces = arena.Spaces(("noise",), tuple(map(str, range(len(payoffs)))), discrete=True)

        def reset(self, key):
            return arena.State.start(jax.random.uniform(key, minval=-1.0), {"state": jnp.zeros((2, 1))})

        def step(self, state, action):
            edge = jnp.array(payoffs, jnp.float32)[action[0], action[1]]
            both = jnp.array([1.0, -1.0])
            outcome = jnp.sign(edge - state.world) * both
            return state.replace(reward=outcome, outcome=outcome, terminated=jnp.ones((), bool))

    return Game


def strategies(game, workdir, **league):
    """The mixed strategy of each snapshot of a run."""
    arena.TASKS[game] = matrix_game(GAMES[game][0])
    # Without some entropy, a softmax that has settled on one move never tries another.
    agent = {"unroll": 2, "hidden": [2], "epochs": 1, "entropy_weight": 0.12}
    agent |= {"learning_rate": 0.05, "final_learning_rate_share": 1}
    league |= {"self_play_share": 0.0, "pool_size": 101, "snapshot_every": 10 * 256, "groups": 32}
    recipe = toys.recipe(game, num_envs=128, total_steps=1000 * 256, checkpoint_every=10**9, agent=agent, league=league)
    train(recipe, workdir)
    folder = RunFolder(workdir)
    policies = [load_trained(str(folder.snapshot(step))).policy for step in sorted(folder.snapshots())]
    logits = jax.jit(lambda policy: policy.distribution(jnp.zeros(1)).logits)
    return np.array([jax.nn.softmax(logits(policy)) for policy in policies])


@pytest.mark.parametrize("game", GAMES)
def test_playing_only_the_latest_cycles_while_the_pool_s_mixture_nears_the_equilibrium(game, tmp_path):
    payoffs, equilibrium = GAMES[game]
    assert np.abs(payoffs @ equilibrium).max() < 1e-9

    def exploitability(strategy):
        return (strategy @ payoffs.T).max(axis=-1)

    late = strategies(game, tmp_path / "latest", sampler="latest")[50:]
    assert exploitability(late).mean() > 0.3
    # Its favourite move goes round and round, and what beats a favourite comes next.
    favourites = late.argmax(axis=1)
    changes = np.flatnonzero(np.diff(favourites))
    assert len(changes) >= 2 * len(payoffs)
    assert np.mean(payoffs[favourites[changes + 1], favourites[changes]] > 0) > 0.8

    pooled = strategies(game, tmp_path / "pool", sampler="uniform")
    assert exploitability(pooled.mean(axis=0)) < 0.06
    assert exploitability(pooled[50:]).mean() < 0.15
    np.testing.assert_allclose(pooled.mean(axis=0), equilibrium, atol=0.08)
