import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from arena import DohyoError
from dohyo_bot import Export
from selfplay import Trainer, load_player, play, train
from selfplay.league.pool import Pool
from selfplay.store import export
from selfplay.store.players import load_trained
from selfplay.training.exploiters import _TwoSidedTrainer
from tests import toys
from tests.helpers import assert_same, assert_same_run, rows, stop_at
from tests.toys import BATCH

pytestmark = pytest.mark.xdist_group("roles")
KEY = jax.random.PRNGKey(0)


class Charades(toys.Duel):
    """As a duel, but the first player must play the opposite of its number."""

    roles = ("liar", "echo")
    spaces = arena.Spaces(("x", "role.echo", "role.liar"), ("push",))

    def reset(self, key):
        state = super().reset(key)
        return state.replace(obs={"state": jnp.column_stack([state.obs["state"], jnp.array([1.0, 0.0])])})

    def step(self, state, action):
        return super().step(state, action * jnp.array([[-1.0], [1.0]]))


arena.TASKS["charades"] = Charades
RECIPE = toys.recipe(
    "charades",
    100,
    checkpoint_every=100 * BATCH,
    league={"pool_size": 8, "snapshot_every": 25 * BATCH, "exploiters": {"share": 0.3, "turns": 1, "threshold": 0.55}},
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    train(RECIPE, workdir := tmp_path_factory.mktemp("roles"))
    return workdir


def test_each_role_learns_its_own_part(run):
    task = arena.make("charades")
    report = play(task, load_player(str(run), task), load_player("random", task), 400).report()
    assert min(report["win_rate/liar"], report["win_rate/echo"]) > 0.8
    assert {"agent/kl/liar", "agent/kl/echo", "episode/win_rate/liar"} <= set(rows(run)[-1])


def test_it_resumes_and_its_ledger_has_a_record_for_each_role(run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(RECIPE, tmp_path, hooks=[stop_at(40)])
    train(RECIPE, tmp_path)
    assert_same_run(run, tmp_path)
    entries = json.loads((tmp_path / "pool.json").read_text())["opponents"]
    echoes, liars = ([entry for entry in entries if entry["role"] == role] for role in ("echo", "liar"))
    assert [(e["file"], e["parent"]) for e in echoes] == [(e["file"], e["parent"]) for e in liars]
    assert [e["rating"] for e in echoes] != [e["rating"] for e in liars]
    assert "exploiter" in {entry["kind"] for entry in entries}
    assert all(load_trained(str(tmp_path / entry["file"])).policy.roles == ("echo", "liar") for entry in entries)


def test_a_role_faces_the_other_s_pool_and_learns_from_its_own_players_alone():
    trainer = Trainer(toys.recipe("charades", league={"self_play_share": 0.0}))
    state = jax.jit(trainer.init)(KEY)
    # Frozen echoes are made to act wildly, and so they always lose.
    policy = trainer.policy(state)
    state = trainer.with_pool(state, trainer.new_pool(policy.replace(log_std=policy.log_std.at[0].add(20))))
    state, rollout = jax.jit(trainer.collect)(state)
    against = dict(zip(state.pool.roles, rollout.results.reshape(2, 3, 3)[:, 0].tolist(), strict=True))
    assert against["echo"] == [16 * 2, 0, 0]
    assert sum(against["liar"]) == 16 * 2 > against["liar"][0]
    experience, update = rollout.experience, jax.jit(trainer.update)
    for_liars = experience.replace(reward=experience.reward + experience.obs["state"][..., 2])
    before, after = (update(state, rollout.replace(experience=each))[0].agent for each in (experience, for_liars))
    assert_same(before["echo"], after["echo"])
    assert before["liar"].returns.mean < after["liar"].returns.mean


def test_a_policy_s_roles_leave_together_and_a_newcomer_inherits_its_role_s_rating(run):
    policy = load_trained(str(run)).policy
    pool = Pool.create(3, [policy, policy], policy, roles=("echo", "liar"))
    pool = pool.replace(kinds=0 * pool.kinds, ratings=jnp.array([0.0, 0, 200, 0, 0, -200]), games=jnp.full(6, 100.0))
    pool = pool.replace(score=jnp.array([50.0, 100, 0, 50, 60, 100])).add(policy)
    assert pool.serials.tolist() == [0, 3, 2] * 2
    assert pool.ratings[pool.serials == 3].tolist() == [200, -200]


def test_an_export_plays_either_role_and_is_a_policy_again(run, tmp_path):
    stored, task = load_trained(str(run)), arena.make("charades")
    (tmp_path / "both.onnx").write_bytes(export.encode(stored, task))
    obs, exported = np.float32([[0.5, 1, 0], [0.5, 0, 1]]), Export(tmp_path / "both.onnx")
    np.testing.assert_allclose(exported.act(obs), stored.policy.act({"state": obs}, task.spaces, KEY), atol=1e-5)
    assert np.sign(exported.act(obs, beta=0.99, random=np.random.default_rng(0))).tolist() == [[1], [-1]]
    assert_same(load_trained(str(tmp_path / "both.onnx")).policy, stored.policy)


def test_what_doesn_t_fit_roles_is_explained(run, tmp_path):
    with pytest.raises(DohyoError, match="plays echo and liar"):
        train(toys.recipe("duel"), tmp_path, init_from=str(run))
    with pytest.raises(DohyoError, match="two worlds"):
        Trainer(toys.recipe("charades", num_envs=1))
    arena.TASKS["blind"] = type("Blind", (toys.Duel,), {"roles": Charades.roles})
    with pytest.raises(DohyoError, match=r"lacks role\.liar"):
        Trainer(toys.recipe("blind"))


def test_the_frozen_players_of_a_rollout_have_their_roles_in_the_learners_order():
    trainer = _TwoSidedTrainer(toys.recipe("charades", league={"self_play_share": 0.0}))
    _, rollout = jax.jit(lambda: trainer.collect(trainer.init(KEY)))()
    roles = [index for index, name in enumerate(trainer.spaces.features) if name.startswith("role.")]
    own, frozen = rollout.experience, rollout.opponents
    assert (own.obs["state"][..., roles] == frozen.obs["state"][..., roles]).all()
    # Each pair of worlds is in the opposite order, and a frozen player wins when the learner loses.
    assert own.reward.any()
    assert (own.reward.reshape(-1, 2)[:, ::-1] == -frozen.reward.reshape(-1, 2)).all()
