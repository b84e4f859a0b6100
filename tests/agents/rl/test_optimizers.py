import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import agents
import arena
from agents.rl.soap import scale_by_soap
from selfplay import Trainer
from selfplay.store.players import load_trained
from tests import toys


def descend(optimizer, loss, params, updates):
    def update(carry, _):
        params, state = carry
        steps, state = optimizer.update(jax.grad(loss)(params), state, params)
        return (optax.apply_updates(params, steps), state), None

    with jax.numpy_dtype_promotion("standard"):
        return jax.lax.scan(update, (params, optimizer.init(params)), length=updates)[0]


def test_soap_is_adam_with_a_warm_up_until_it_first_turns_its_bases():
    params = {"kernel": jnp.arange(6.0).reshape(2, 3), "bias": jnp.ones(3), "column": jnp.ones((3, 1))}

    def loss(params):
        return sum(jnp.sum(jnp.sin(leaf)) for leaf in params.values())

    soap, _ = descend(agents.OPTIMIZERS["soap"](0.1), loss, params, 20)
    adam, _ = descend(optax.adam(lambda count: 0.1 * (count + 1) / 200, b2=0.99), loss, params, 20)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), soap, adam)


def test_soap_solves_a_problem_with_correlated_inputs_far_sooner_than_adam():
    random = np.random.default_rng(0)
    mixing = np.linalg.qr(random.normal(size=(8, 8)))[0] * np.geomspace(0.01, 1, 8)[:, None]
    inputs, solution = np.float32(random.normal(size=(64, 8)) @ mixing), np.float32(random.normal(size=(8, 4)))

    def loss(kernel):
        return jnp.mean((inputs @ (kernel - solution)) ** 2)

    directions = {"adam": optax.scale_by_adam(), "soap": scale_by_soap(warmup=1)}  # Neither has a warm-up.
    errors = {
        name: np.abs(descend(optax.chain(each, optax.scale(-0.03)), loss, jnp.zeros((8, 4)), 1000)[0] - solution).mean()
        for name, each in directions.items()
    }
    assert errors["soap"] < 0.1 < 0.25 < errors["adam"]


def test_soap_keeps_its_bases_orthonormal_even_for_gradients_of_low_rank():
    optimizer = optax.chain(scale_by_soap(), optax.scale(-0.01))
    params, (state, _) = descend(optimizer, lambda kernel: jnp.sum(kernel[0] ** 2), jnp.ones((5, 3)), 50)
    assert np.isfinite(params).all()
    for axis in (state.moments.rows, state.moments.columns):
        np.testing.assert_allclose(axis.basis.T @ axis.basis, np.eye(len(axis.basis)), atol=1e-5)


def trained(task, iterations, **agent):
    trainer = Trainer(toys.recipe(task, iterations, agent=agent))
    state, iterate = jax.jit(trainer.init)(jax.random.PRNGKey(0)), trainer.compile()
    for _ in range(iterations):
        state, metrics = iterate(state)
    return trainer, state, metrics


def test_soap_keeps_a_policy_symmetric():
    trainer, state, _ = trained("stand", 12, optimizer="soap")
    policy, spaces = trainer.policy(state), trainer.spaces
    features = jax.random.normal(jax.random.key(0), (5, len(spaces.features)))
    action = policy.distribution(features).mode()
    assert np.abs(action).max() > 0.1
    mirrored = policy.distribution(spaces.feature_mirror(features)).mode()
    np.testing.assert_allclose(mirrored, spaces.action_mirror(action), atol=1e-4)


def test_the_first_update_of_soap_barely_moves_a_trained_policy():
    recipe = toys.recipe("walk", 10, agent={"optimizer": "soap", "learning_rate": 3e-3, "hidden": (128, 128)})
    trainer = Trainer(recipe)
    state = jax.jit(trainer.init)(jax.random.PRNGKey(0), load_trained("pretrained:walk").policy)
    _, metrics = trainer.compile()(state)
    assert metrics["agent/kl"] < 0.01


def test_a_registered_optax_optimizer_is_given_the_rate_and_the_parameters():
    agents.OPTIMIZERS["only decay"] = lambda rate: optax.chain(
        optax.set_to_zero(), optax.add_decayed_weights(1.0), optax.scale(-rate)
    )
    _, state, _ = trained("reach", 1, optimizer="only decay", initial_std=np.e)
    np.testing.assert_allclose(state.agent.params["log_std"], 0.99**4, rtol=1e-5)  # 2 epochs of 2 minibatches


def test_an_unknown_optimizer_is_refused_with_the_nearest_name():
    with pytest.raises(arena.DohyoError, match="Did you mean 'soap'"):
        Trainer(toys.recipe("reach", agent={"optimizer": "sope"}))
