import jax
import jax.numpy as jnp
import numpy as np
import pytest

import arena
from agents import SCRIPTED
from selfplay import Trainer, play
from selfplay.store.players import load_trained
from tests import toys
from tests.helpers import assert_same

KEY = jax.random.PRNGKey(0)


def trained(recipe, iterations):
    trainer = Trainer(recipe)
    first = jax.jit(trainer.init)(KEY)
    last, metrics = jax.jit(lambda state: jax.lax.scan(lambda s, _: trainer.iterate(s), state, length=iterations))(
        first
    )
    return trainer, first, last, metrics


@pytest.mark.parametrize(("task", "untrained", "learned"), [("reach", -8, -1.5), ("quiz", 0.7, 0.99)])
def test_ppo_learns(task, untrained, learned):
    trainer, first, last, _ = trained(toys.recipe(task, 60), 60)
    before, after = (play(trainer.task, trainer.policy(state)).returns.mean() for state in (first, last))
    assert before < untrained
    assert after > learned


@pytest.mark.parametrize(
    ("learner", "agent"),
    [("awr", {}), ("add", {"discount": 0.5, "discriminator": {"learning_rate": 1e-2, "gradient_penalty": 0.1}})],
)
def test_ppo_s_relatives_learn(learner, agent):
    trainer, _, last, _ = trained(toys.recipe("follow", 100, learner, agent=agent), 100)
    assert play(trainer.task, trainer.policy(last)).returns.mean() > -1.5


@pytest.mark.parametrize("learner", ["amp", "ase"])
def test_a_style_is_learned_and_with_ase_its_latents_tell_its_motions_apart(learner):
    small = {"hidden": [16], "learning_rate": 1e-2, "minibatch_size": 128}
    agent = {"learning_rate": 2e-3, "judged_share": 0.5, "discriminator": small} | (
        {"encoder": small} if learner == "ase" else {}
    )
    trainer, _, last, metrics = trained(toys.recipe("mime", 150, learner, agent=agent), 150)
    actions = trainer.policy(last).best(arena.utils.frames.unit(jnp.arange(8.0) * np.pi / 4))
    np.testing.assert_allclose(actions.mean(axis=0), 0.3, atol=0.15)
    assert metrics["agent/discriminator/reward"][-20:].mean() > metrics["agent/discriminator/reward"].min() + 0.05
    if learner == "ase":
        assert metrics["agent/encoder/similarity"][-1] > 0.8
        assert np.linalg.norm(actions[:4] - actions[4:], axis=1).min() > 0.3


@pytest.mark.parametrize("self_play_share", [0.0, 0.5, 1.0])
def test_self_play_learns_from_results_alone(self_play_share):
    trainer, first, last, _ = trained(toys.recipe("duel", 100, league={"self_play_share": self_play_share}), 100)
    for opponent in (trainer.policy(first), SCRIPTED["random"]):
        assert play(trainer.task, trainer.policy(last), opponent, episodes=400).report()["win_rate"] > 0.9


def test_training_keeps_the_policy_symmetric():
    trainer, _, last, _ = trained(toys.recipe("reach"), 12)
    means = trainer.policy(last).distribution(jnp.array([[0.7], [-0.7]])).mean
    assert abs(means[0, 0]) > 0.1
    assert means[0, 0] == pytest.approx(-means[1, 0].item(), abs=1e-5)


def test_both_sides_train_against_the_current_policy_and_a_frozen_one_never_does():
    trainer = Trainer(toys.recipe(league={"self_play_share": 0.5}))
    state = trainer.init(KEY)
    # Frozen opponents are made to act far outside the learner's range, and so they always lose.
    frozen = state.pool.policies.replace(log_std=state.pool.policies.log_std + 20)
    benched = state.benches.policies.replace(log_std=state.benches.policies.log_std + 20)
    state = state.replace(pool=state.pool.replace(policies=frozen), benches=state.benches.replace(policies=benched))
    _, rollout = jax.jit(trainer.collect)(state)
    experience = rollout.experience
    assert experience.action.shape == (8, 16 * 2 + 16, 1)
    assert jnp.abs(experience.action).max() < 3
    assert experience.obs["state"][..., 1].mean() == 0.5  # it plays both sides equally
    assert rollout.results.tolist() == [[16 * 2, 0, 0], [0, 0, 0], [0, 0, 0]]


class Marathon(toys.Duel):
    """Bouts of 1 to 30 steps, which show the actions last played."""

    def reset(self, key):
        return super().reset(key).replace(world=(jax.random.randint(key, (), 1, 31), jnp.zeros(2)))

    def step(self, state, action):
        left = state.world[0] - 1
        return state.replace(world=(left, action[:, 0]), obs={"state": jnp.tile(action[::-1], 2)}, terminated=left == 0)


def test_a_world_keeps_its_opponent_for_a_bout_even_if_the_pool_drops_it():
    arena.TASKS["marathon"] = Marathon
    league = {"self_play_share": 0.0, "pool_size": 1}
    trainer = Trainer(toys.recipe("marathon", league=league, agent={"unroll": 4}))
    state, collect, seen, ended = trainer.init(KEY), jax.jit(trainer.collect), [], []
    mute = jax.tree.map(jnp.zeros_like, trainer.policy(state)).replace(obs_std=jnp.ones(2), log_std=jnp.array([-30.0]))
    for serial in range(1, 60):
        # Each snapshot always plays its own serial number, which the learner then observes.
        layers = mute.layers | {"layer_1": mute.layers["layer_1"] | {"bias": jnp.array([float(serial)])}}
        state, rollout = collect(state.replace(pool=state.pool.add(mute.replace(layers=layers))))
        state = state.replace(iteration=state.iteration + 1)
        seen.append(rollout.experience.next_obs["state"][..., 0])
        ended.append(rollout.experience.terminated)
    seen, ended = np.concatenate(seen)[100:], np.concatenate(ended)[100:]  # once the untrained first has left
    changed = seen[1:] != seen[:-1]
    assert not (changed & ~ended[:-1]).any()
    assert changed.sum() > 0.4 * ended.sum()
    assert seen[-1].min() > 40


def test_one_compilation_as_the_pool_fills_and_schedules_move():
    trainer = Trainer(toys.recipe(iterations=8, stages=[{"anneal": ["none"]}]))
    iterate, state, history = jax.jit(trainer.iterate), jax.jit(trainer.init)(KEY), []
    for _ in range(10):
        state, metrics = iterate(state)
        history.append([metrics[name].item() for name in ("pool/size", "shaping", "agent/learning_rate")])
    assert iterate._cache_size() == 1
    sizes, shaping, rates = zip(*history, strict=True)
    assert sizes == (1, 2, 2, 3, 3, 3, 3, 3, 3, 3)
    assert shaping == (1, 0.75, 0.5, 0.25, 0, 0, 0, 0, 0, 0)
    assert rates[0] > rates[4] > rates[8] == rates[9] > 0


def test_annealing_fades_the_reward_that_is_learned_from():
    trainer = Trainer(toys.recipe("reach", iterations=8, stages=[{"anneal": ["near"]}]))
    _, rollout = jax.jit(trainer.collect)(trainer.init(KEY).replace(iteration=jnp.int32(3)))
    experience = rollout.experience
    np.testing.assert_allclose(experience.reward, -0.25 * jnp.abs(experience.next_obs["state"][..., 0]), atol=1e-6)


def test_a_broken_world_is_reset_and_counted_and_reaches_nothing():
    trainer = Trainer(toys.recipe("sumo", num_envs=4, engine="native"))
    state = jax.jit(trainer.init)(KEY)
    world = state.worlds.world
    world = world.replace(physics=world.physics.replace(qvel=world.physics.qvel.at[0].set(jnp.nan)))
    state, rollout = jax.jit(trainer.collect)(state.replace(worlds=state.worlds.replace(world=world)))
    experience, update = rollout.experience, jax.jit(trainer.update)
    assert np.argwhere(~experience.valid).tolist() == [[0, 0]]
    after, metrics = update(state, rollout)
    assert (metrics["physics/broken"], after.pool.games.sum()) == (1, 0)
    assert int(after.agent.observations.count) == experience.valid.size - 1
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(after))
    garbage = jax.tree.map(lambda x: x.at[0, 0].set(7.0) if x.dtype == jnp.float32 else x, experience)
    assert_same(update(state, rollout.replace(experience=garbage))[0].agent, after.agent)


def test_seeds_can_be_vmapped():
    trainer = Trainer(toys.recipe())
    states, metrics = jax.jit(jax.vmap(lambda key: trainer.iterate(trainer.init(key))))(jax.random.split(KEY, 3))
    assert states.iteration.tolist() == [1, 1, 1]
    assert len(set(metrics["agent/kl"].tolist())) == 3


@pytest.mark.parametrize(("engine", "least_products"), [("mjx", 20), ("simd", 15)])
def test_an_iteration_in_pure_jax_stays_on_the_device_at_full_precision(engine, least_products, monkeypatch):
    trainer = Trainer(toys.recipe("sumo", num_envs=4, engine=engine))
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")  # simd has another form there
    traced = jax.jit(trainer.iterate).trace(jax.eval_shape(trainer.init, KEY))
    for platform in ("tpu", "cuda"):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        products = [line for line in program.splitlines() if "dot_general" in line]
        assert len(products) > least_products
        assert all("HIGHEST" in line for line in products)
        assert "callback" not in program


def test_init_starts_from_the_policy_that_the_recipe_names(unbroken):
    parent = load_trained(str(unbroken)).policy
    trainer = Trainer(toys.recipe(init_from=str(unbroken), agent={"hidden": None}))
    assert_same(trainer.policy(trainer.init(KEY)).layers, parent.layers)
    other = parent.replace(layers=jax.tree.map(jnp.ones_like, parent.layers))
    assert_same(trainer.policy(trainer.init(KEY, other)).layers, other.layers)


def test_a_stage_keeps_its_number_when_init_from_skips_an_earlier_one(unbroken):
    recipe = toys.get_config() | {"init_from": str(unbroken)}
    assert Trainer(recipe, stage=1).task.settings.name == "duel"
    with pytest.raises(arena.DohyoError, match="Stage 0 is skipped"):
        Trainer(recipe, stage=0)


class Brittle(toys.Reach):
    """It breaks to the left of zero, where its metric is NaN."""

    def reset(self, key):
        return super().reset(key).replace(metrics={"two": jnp.zeros(())})

    def step(self, state, action):
        broken = state.world[0][0, 0] < 0
        metrics = {"two": jnp.where(broken, jnp.nan, jnp.float32(2))}
        return super().step(state, action).replace(broken=broken, truncated=broken, metrics=metrics)


def test_a_broken_world_s_metrics_are_left_out_of_the_mean():
    arena.TASKS["brittle"] = Brittle
    trainer = Trainer(toys.recipe("brittle"))
    tally = jax.jit(lambda key: trainer.collect(trainer.init(key))[1].tally)(KEY)
    assert tally["physics/broken"].total > 0
    assert tally["physics/two"].value == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"total_steps": 1e18, "league": {"snapshot_every": None}}, "set league.snapshot_every"),
        ({"total_steps": 1e18, "league": {"exploiters": {"share": 0.1}}}, "set league.exploiters.turns"),
        ({"league": {"snapshot_every": 10**400}}, "set league.snapshot_every"),
        ({"total_steps": 10**400}, "total_steps: it should be less than"),
    ],
)
def test_lengths_that_the_counters_cannot_hold_are_refused(settings, message):
    with pytest.raises(arena.DohyoError, match=message):
        Trainer(toys.recipe(**settings))
