"""The learner plays both sides equally, whatever the number of worlds."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from selfplay import Trainer
from selfplay.league.matchmaking import Matchmaking
from selfplay.store.checkpoint import Checkpoint
from tests import toys

KEY = jax.random.PRNGKey(0)


def odd_trainer(worlds, groups, share):
    league = {"groups": groups, "self_play_share": share}
    return Trainer(toys.recipe(num_envs=worlds, league=league, agent={"unroll": 6}))


@pytest.mark.parametrize(("worlds", "groups", "share", "facing_the_pool"), [(1, 1, 0.0, 1), (18, 3, 0.5, 9)])
def test_with_an_odd_number_of_pool_worlds_the_sides_alternate_between_bouts(worlds, groups, share, facing_the_pool):
    trainer = odd_trainer(worlds, groups, share)
    state = jax.jit(trainer.init)(KEY)
    # Frozen opponents are made to act far outside the learner's range, and so they always lose.
    policy = trainer.policy(state)
    state = trainer.with_pool(state, trainer.new_pool(policy.replace(log_std=policy.log_std + 20)))
    _, rollout = jax.jit(trainer.collect)(state)
    experience = rollout.experience
    sides = np.reshape(experience.obs["state"][..., 1], (2, 3, -1))  # two bouts of three steps
    assert sides.mean() == 0.5
    assert (sides == sides[:, :1]).all()
    np.testing.assert_array_equal(experience.next_obs["state"], experience.obs["state"])
    assert rollout.results.sum(axis=0).tolist() == [2 * facing_the_pool, 0, 0]
    assert experience.reward.sum() == 2 * facing_the_pool


def test_whole_teams_change_sides():
    task = type("Doubles", (toys.Duel,), {"teams": (0, 1, 1, 0), "roles": ("player",) * 4})(arena.make("duel").settings)
    matchmaking = Matchmaking(task, worlds=2, self_play_share=0.5).with_sides(jnp.array(True))
    actions = matchmaking.join(jnp.ones(6), jnp.zeros((1, 1, 2)))
    assert actions.tolist() == [[0, 1, 1, 0], [1, 1, 1, 1]]
    assert matchmaking.learner_seats.tolist() == [1, 0]


def test_a_checkpoint_without_the_sides_resumes_with_the_learner_on_the_first():
    state = jax.jit(odd_trainer(18, 3, 0.5).init)(KEY)
    checkpoint = Checkpoint.of(state, 0, 0.0)
    assert checkpoint.state(state).benches.sides_swapped.tolist() == [False, True, False]
    del checkpoint.arrays["benches:sides_swapped"]
    assert checkpoint.state(state).benches.sides_swapped.tolist() == [False] * 3
