"""A recurrent policy, from training to export."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import agents
import arena
import selfplay
from agents.io import export
from agents.io.storage import StoredPolicy
from agents.policies.beta import temper
from agents.policies.stacking import act_in_turn, nothing_held, stack
from arena import DohyoError
from dohyo_bot import Export
from selfplay.store.players import load_trained
from tests import toys
from tests.helpers import assert_same_run, stop_at

KEY = jax.random.PRNGKey(0)
GRU = {"network": "gru", "memory_size": 8}
FLIP = arena.Mirror((0,), (-1.0,))


class Recall(arena.Task):
    """Each player sees a number, and must play it two steps later. A policy without memory misses by 0.6."""

    spaces = arena.Spaces(("cue",), ("answer",), False, FLIP, FLIP)

    def reset(self, key):
        cue = 0.6 * jax.random.rademacher(key, (self.num_players, 1), jnp.float32)
        return arena.State.start((cue, jnp.zeros((), int)), {"state": cue})

    def step(self, state, action):
        cue, steps = state.world
        over = steps == 2
        reward = jnp.where(over, -jnp.abs(action - cue)[:, 0], 0.0)
        outcome = jnp.sign(reward - reward[::-1])
        return state.replace(
            world=(cue, steps + 1), obs={"state": 0 * cue}, reward=reward, outcome=outcome, terminated=over
        )


class RecallDuel(Recall):
    teams = (0, 1)


@pytest.fixture(scope="module", autouse=True)
def registered():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(arena.TASKS._entries, "recall", Recall)
        patch.setitem(arena.TASKS._entries, "recall_duel", RecallDuel)
        yield


def duel():
    return toys.recipe("recall_duel", 24, agent=GRU | {"optimizer": "soap"}, checkpoint_every=24 * toys.BATCH)


@pytest.fixture(scope="module")
def run(registered, tmp_path_factory):
    selfplay.train(duel(), path := tmp_path_factory.mktemp("recurrent"))
    return path


def trained(recipe, iterations):
    trainer = selfplay.Trainer(recipe)
    state, iterate = jax.jit(trainer.init)(KEY), trainer.compile()
    for _ in range(iterations):
        state, metrics = iterate(state)
    return trainer, state, metrics


def untrained(spaces, **settings):
    kind = agents.AGENTS["ppo"]
    agent = kind(kind.Settings(hidden=(4,), **GRU | settings), spaces)
    policy = agent.policy(jax.jit(agent.init)(KEY))
    return policy.replace(layers=jax.tree.map(lambda weights: 3 * weights, policy.layers))


@pytest.mark.parametrize(("agent", "low", "high"), [(GRU, -0.1, 0.0), ({}, -0.61, -0.59)])
def test_it_solves_a_memory_task_that_an_mlp_cannot(agent, low, high):
    trainer, state, _ = trained(toys.recipe("recall", 30, agent=agent), 30)
    # There are more episodes than worlds, so a memory that outlived its episode would show.
    assert low < selfplay.play(trainer.task, trainer.policy(state), episodes=600).report()["mean_return"] < high


def test_a_resume_in_the_middle_of_episodes_is_exact(run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        selfplay.train(duel(), tmp_path, hooks=[stop_at(4)])
    selfplay.train(duel(), tmp_path)
    assert_same_run(run, tmp_path)


def test_frozen_opponents_remember_and_the_update_replays_the_collector(run):
    """The learner starts as its seed does, so it wins half of the bouts only if the seed has its memory too."""
    league = {"seeds": [str(run)], "snapshots": False, "self_play_share": 0, "opponent_beta": 0.5}
    agent = GRU | {"learning_rate": 1e-12, "unroll": 40}
    trainer, state, metrics = trained(toys.recipe("recall_duel", init_from=str(run), agent=agent, league=league), 2)
    assert 0.4 < metrics["pool/score"] < 0.6
    assert metrics["agent/kl"] < 1e-8
    assert np.any(state.memories["critic"])
    assert np.any(state.benches.memory)
    ended, _ = jax.jit(trainer.collect)(state)  # After 120 steps, every episode has just ended.
    assert not any(np.any(memory) for memory in jax.tree.leaves((ended.memories, ended.benches.memory)))


def test_it_meets_other_networks_and_widths(run):
    task = arena.make("recall_duel")
    recurrent = temper(selfplay.load_player(str(run), task), 0.9)
    forgetful = untrained(task.spaces, network="mlp", memory_size=0)
    assert selfplay.play(task, recurrent, forgetful, 100).report()["win_rate"] > 0.95


def test_it_is_symmetric_and_its_export_carries_the_memory(run, tmp_path):
    stored = load_trained(str(run))
    (path := tmp_path / "recall.onnx").write_bytes(export.encode(stored, {}))
    policy, exported = export.load(path).policy, Export(path)
    assert exported.metadata["format"] == 2  # Earlier bots would not pass the memory.
    ours, theirs = policy.blank_memory(2), None
    for cue in (0.6, 0.0, 0.0):
        obs = np.array([[cue], [-cue]], np.float32)
        action, ours = jax.jit(agents.Policy.step, static_argnums=2)(policy, {"state": obs}, Recall.spaces, KEY, ours)
        copied, theirs = exported.step(obs, theirs)
        np.testing.assert_allclose(copied, action, atol=1e-5)
        np.testing.assert_allclose(action[0], -action[1], atol=1e-5)
    np.testing.assert_allclose(action[0], 0.6, atol=0.15)
    for forgetting in (lambda: exported.act(obs), lambda: policy.act({"state": obs}, Recall.spaces, KEY)):
        with pytest.raises(DohyoError, match="is recurrent, so it needs its memory"):
            forgetting()


def test_each_role_remembers_with_its_own_weights_in_an_export(tmp_path):
    spaces = arena.Spaces(("role.a", "role.b"), ("push",))
    first = untrained(spaces)
    second = first.replace(layers=jax.tree.map(jnp.negative, first.layers))
    policy, obs = agents.Policy.of_roles({"a": first, "b": second}), np.eye(2, dtype=np.float32)
    (path := tmp_path / "roles.onnx").write_bytes(export.encode(StoredPolicy(policy, {}, 0), {}))
    remember, blank = jax.jit(agents.Policy.remember), policy.blank_memory(2)
    expected = [remember(own, blank, obs)[row] for row, own in enumerate((first, second))]
    np.testing.assert_allclose(remember(policy, blank, obs), expected, atol=1e-6)
    np.testing.assert_allclose(Export(path).step(obs, None)[1], expected, atol=1e-5)


def test_on_a_controller_it_remembers_only_its_own_decisions():
    below = untrained(arena.Spaces(("cue", "command.x"), ("answer",)), network="mlp", memory_size=0)
    controller = agents.Controller.of(below, None, repeat=2)
    top = untrained(controller.spaces(Recall.spaces))
    player, obs = stack(top, controller), {"state": jnp.ones((1, 1))}
    turn = jax.jit(lambda steps, held: act_in_turn(player, obs, Recall.spaces, KEY, steps, held)[1])
    held = [nothing_held(player, 1)]
    for steps in (0, 1, 2, 0):
        held.append(turn(steps, held[-1]))
    once = top.remember(top.blank_memory(1), obs["state"])
    expected = [once, once, top.remember(once, obs["state"]), once]
    np.testing.assert_allclose(np.stack(held[1:])[..., 1:], np.stack(expected), atol=1e-6)
    with pytest.raises(DohyoError, match="a controller can't be recurrent"):
        agents.Controller.of(top.replace(features=below.features), None, 1)


@pytest.mark.parametrize(
    ("task", "learner"),
    [("follow", "add"), ("mime", "amp"), ("quiz", "awr"), ("you_shall_not_pass", "ppo")],
)
def test_other_agents_and_games_with_roles_keep_the_memory(task, learner):
    trainer = selfplay.Trainer(toys.recipe(task, learner=learner, agent=GRU))
    state = jax.eval_shape(trainer.init, KEY)
    assert jax.eval_shape(trainer.iterate, state)[0] == state
    assert state.memories["actor"].shape[-1] == 8


@pytest.mark.parametrize(
    ("recipe", "complaint"),
    [
        ({"task": "mime", "learner": "ase", "agent": GRU}, "can't be recurrent"),
        ({"agent": {"memory_size": 8}}, "only a recurrent network has a memory"),
    ],
)
def test_what_cannot_use_a_memory_is_refused(recipe, complaint):
    with pytest.raises(DohyoError, match=complaint):
        selfplay.Trainer(toys.recipe(**recipe))
