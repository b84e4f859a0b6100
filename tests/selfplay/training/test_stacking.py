import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
import selfplay
from agents import Policy
from agents.io import storage
from agents.policies.controller import Controller
from agents.policies.stacking import Stack, Stacked
from arena.mdp.commands import TABLES, Table
from dohyo_bot import Export
from selfplay.adapters.solo import Solo
from selfplay.store.players import load_trained
from tests import toys
from tests.helpers import assert_same

pytestmark = pytest.mark.xdist_group("stacking")
KEY = jax.random.PRNGKey(0)
TABLES["nudges"] = NUDGES = Table(
    columns=("command.go",), signs=(-1,), rows=(("wait", (0,)), ("down", (-0.5,)), ("up", (0.5,)))
)


def obedient(gain=1.0):
    """A policy whose action is its command."""
    layers = {"layer_0": {"kernel": jnp.array([[0.0], [5.0], [gain]]), "bias": jnp.zeros(1)}}
    features = ("x", "nearby.nothing", "command.go")
    return Policy(layers, jnp.zeros(1), jnp.zeros(3), jnp.ones(3), features, ("push",), False, True)


class Hunt(arena.Task):
    """Each player is shown its prey among decoys, as entities. After six steps, whoever is nearer its own wins."""

    teams = (0, 1)
    spaces = arena.Spaces(("x",), ("push",), entities=("is_prey", "place"))

    def reset(self, key):
        places, prey = jax.random.rademacher(key, (2, 3), jnp.float32), jax.random.randint(key, (2,), 0, 3)
        obs = {"entities": jnp.stack([jax.nn.one_hot(prey, 3), places], axis=-1), "mask": jnp.ones((2, 3), bool)}
        return arena.State.start(jnp.zeros((), int), obs | {"state": jnp.zeros((2, 1))})

    def step(self, state, action):
        x, over = state.obs["state"] + action / 3, state.world >= 5
        miss = jnp.abs(x[:, 0] - state.obs["entities"].prod(axis=-1).sum(axis=-1))
        outcome = jnp.where(over, jnp.sign(miss[::-1] - miss), 0.0)
        obs = state.obs | {"state": x}
        return state.replace(world=state.world + 1, obs=obs, reward=-miss, outcome=outcome, terminated=over)


arena.TASKS["hunt"] = Hunt


def save(path, policy):
    path.write_bytes(storage.encode(storage.StoredPolicy(policy, {"name": "hunt"}, 0)))
    return str(path)


def recipe(controller, iterations=60, **overrides):
    control = {"controller": controller, "table": "nudges", "repeat": 2}
    return toys.recipe("hunt", iterations, control=control, agent={"attention": 8}, **overrides)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It has been resumed after its controller's file was lost."""
    folder = tmp_path_factory.mktemp("stacked")
    controller = save(folder / "legs.npz", obedient())
    selfplay.train(recipe(controller), folder / "run")
    (folder / "legs.npz").unlink()
    assert selfplay.train(recipe(controller, 62), folder / "run") == 62 * toys.BATCH
    return folder / "run"


def test_a_step_holds_its_command_and_stops_with_the_episode():
    task = Stacked(arena.make("reach"), Controller.of(obedient(), NUDGES, repeat=4))
    assert (task.discrete, task.spaces.action_mirror.order) == (True, (0, 2, 1))
    state, step = task.reset(KEY), jax.jit(task.step)
    state, seen = state.replace(world=(jnp.zeros((1, 1)), state.world[1])), []
    for row in (2, 0, 1):
        state = step(state, jnp.array([row]))
        seen.append((state.obs["state"].item(), state.reward.item(), state.reward_terms["near"].item(), state.done))
    assert seen == [(1, -2.5, -2.5, False), (1, -4, -4, False), (0.5, -1.25, -1.25, True)]


def test_without_a_table_commands_are_continuous():
    task = Stacked(arena.make("reach"), Controller.of(obedient(0.5), None, repeat=2))
    assert (task.discrete, task.spaces.actions) == (False, ("command.go",))
    state = task.reset(KEY)
    assert (task.step(state, jnp.array([[-3.0]])).obs["state"] - state.obs["state"]).item() == pytest.approx(-0.5)


def test_a_stack_plays_the_task_as_it_trained_in_it(run):
    task = arena.make("hunt")
    player, seen = selfplay.load_player(str(run), task, beta=0), []
    assert isinstance(player, Stack)
    selfplay.play(
        task, player, episodes=32, watcher=lambda _, old, new: seen.append(new.obs["state"] - old.obs["state"])
    )
    solo = Solo("hunt", opponent=str(run), opponent_beta=0)
    state, step, faced = jax.vmap(solo.reset)(jax.random.split(KEY, 32)), jax.jit(jax.vmap(solo.step)), []
    for _ in range(6):
        state, old = step(state, jnp.zeros((32, 1, 1))), state
        faced.append(state.world.inner.obs["state"] - old.world.inner.obs["state"])
    for moves in map(np.array, (seen, faced)):
        np.testing.assert_allclose(moves[::2], moves[1::2], atol=1e-6)
        assert not np.allclose(moves[1], moves[2], atol=1e-6)


def test_it_learns_to_find_its_prey_and_beta_reaches_its_worst(run, dohyo):
    best, worst = (dohyo("match", run, "still", "--episodes=64", f"--beta={beta},1") for beta in (1, -1))
    assert best["wins"] >= 62
    assert worst["wins"] == 0
    assert worst["losses"] >= 32


def test_its_export_acts_the_same_and_reads_back(run, dohyo, tmp_path):
    dohyo("export", run, "--out=stack.onnx")
    exported, stored, task = Export(tmp_path / "stack.onnx"), load_trained(str(run)), arena.make("hunt")
    obs = jax.tree.map(lambda leaf: leaf[:, 0], jax.vmap(task.reset)(jax.random.split(KEY, 16)).obs)
    obs["mask"] = obs["mask"].at[::2, 1].set(False)
    rows = exported.act(obs)
    np.testing.assert_array_equal(rows, stored.policy.act(obs, task.spaces, KEY))
    np.testing.assert_allclose(exported.follow(obs, rows), NUDGES.values[rows], atol=1e-6)
    again = load_trained(str(tmp_path / "stack.onnx"))
    assert_same((again.policy, again.controller), (stored.policy, stored.controller))


def test_an_adversary_gets_the_victim_s_controller(run, dohyo, tmp_path):
    victim = shutil.copy(run / "policy.npz", tmp_path / "victim.npz")
    dohyo("exploit", victim, "--steps=512", "--config.num_envs=16", "--episodes=8", "--workdir=x")
    adversary = load_trained(str(tmp_path / "x"))
    assert adversary.step == 512
    assert adversary.controller.is_same(load_trained(str(run)).controller)


def test_mistakes_are_explained(run, tmp_path):
    legs, other = save(tmp_path / "legs.npz", obedient()), save(tmp_path / "other.npz", obedient(2.0))
    for settings, parent, message in [
        (recipe("pretrained:walk"), None, "takes no commands"),
        (recipe(legs) | {"control": {"controller": legs}}, None, "and the table's differ in .*command.forward"),
        (recipe(legs) | {"task": {"name": "quiz"}}, None, "can't be the controller in quiz"),
        (recipe(other, league={"seeds": [str(run)]}), None, "share the run's controller"),
        (recipe(""), str(run), "must name one"),
    ]:
        with pytest.raises(arena.DohyoError, match=message):
            selfplay.train(settings, tmp_path / "new", parent)
