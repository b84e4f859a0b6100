"""A network that tells real samples from a policy's, and the reward that it pays for being fooled."""

from typing import Annotated

import jax
import jax.numpy as jnp
import optax
import pydantic
from flax import struct
from jaxtyping import Array, Bool, Float
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from agents.actor_critic import Width, minibatches
from agents.agent import Metrics
from agents.networks import MLP, Params, layer_name
from agents.reductions import per_valid
from arena.settings import Settings, split_commas

Samples = Float[Array, "samples features"]
_LEAST_DOUBT = 1e-4  # which caps the reward


class DiscriminatorSettings(Settings):
    hidden: Annotated[tuple[Width, ...], pydantic.BeforeValidator(split_commas)] = (128, 64)
    learning_rate: PositiveFloat = 2.5e-4
    minibatch_size: PositiveInt = 1024
    gradient_penalty: NonNegativeFloat = 2.0
    """The cost of the logit's squared slope at the policy's samples."""
    logit_penalty: NonNegativeFloat = 0.01
    """The cost of the last layer's squared weights."""
    reward_scale: PositiveFloat = 2.0


class DiscriminatorState(struct.PyTreeNode):
    params: Params
    optimiser: optax.OptState


class Discriminator:
    """Its samples come normalised. A high logit means real."""

    def __init__(self, settings: DiscriminatorSettings, features: int) -> None:
        self.settings, self._features = settings, features
        self._network, self._optimiser = MLP(settings.hidden, 1, output_scale=0.1), optax.adam(settings.learning_rate)

    def init(self, key: Array) -> DiscriminatorState:
        params = self._network.init(key, jnp.zeros(self._features, jnp.float32))["params"]
        return DiscriminatorState(params, self._optimiser.init(params))

    def logits(self, params: Params, samples: Float[Array, "*batch features"]) -> Float[Array, "*batch"]:
        return jnp.asarray(self._network.apply({"params": params}, samples))[..., 0]

    def reward(self, params: Params, samples: Float[Array, "*batch features"]) -> Float[Array, "*batch"]:
        doubt = jax.nn.sigmoid(-self.logits(params, samples))
        return -self.settings.reward_scale * jnp.log(jnp.maximum(doubt, _LEAST_DOUBT))

    def loss(
        self, params: Params, real: Float[Array, "real features"], fake: Samples, valid: Bool[Array, " samples"]
    ) -> tuple[Array, Metrics]:
        """The loss and the metrics, each summed over the valid fakes. The real samples weigh as much as the fakes."""
        settings, real_logits = self.settings, self.logits(params, real)
        fake_logits, pull_back = jax.vjp(lambda samples: self.logits(params, samples), fake)
        slopes = jnp.sum(pull_back(jnp.ones_like(fake_logits))[0] ** 2, axis=1)
        entropy = (jax.nn.softplus(-real_logits).mean() + jax.nn.softplus(fake_logits)) / 2
        last = jnp.sum(params[layer_name(len(settings.hidden))]["kernel"] ** 2)
        loss = entropy + settings.gradient_penalty * slopes + settings.logit_penalty * last
        accuracy = (jnp.mean(real_logits > 0, dtype=jnp.float32) + (fake_logits < 0).astype(jnp.float32)) / 2
        metrics = {"loss": loss, "penalty": slopes, "accuracy": accuracy}
        return jax.tree.map(lambda x: jnp.sum(x, where=valid), (loss, metrics))

    def update(
        self,
        state: DiscriminatorState,
        real: Float[Array, "real features"],
        fake: Samples,
        valid: Bool[Array, " samples"],
        key: Array,
        axis_name: str | None = None,
    ) -> tuple[DiscriminatorState, Metrics]:
        """One pass over the fakes. `real` has a sample for each of them, or one for all."""

        def descend(state: DiscriminatorState, rows: Array) -> tuple[DiscriminatorState, Metrics]:
            own_real = real if len(real) == 1 else real[rows]
            sums = jax.grad(self.loss, has_aux=True)(state.params, own_real, fake[rows], valid[rows])
            gradient, metrics = per_valid(sums, valid[rows], axis_name)
            with jax.numpy_dtype_promotion("standard"):  # Optax raises floats to an integer count
                steps, optimiser = self._optimiser.update(gradient, state.optimiser)
            return DiscriminatorState(optax.apply_updates(state.params, steps), optimiser), metrics

        state, metrics = jax.lax.scan(
            descend, state, minibatches(key, len(fake), self.settings.minibatch_size, 1, axis_name)
        )
        return state, jax.tree.map(jnp.mean, metrics)
