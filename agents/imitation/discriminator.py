"""A network that tells real samples from a policy's samples, and the reward that is derived from its output."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import optax
import pydantic
from jaxtyping import Array, Bool, Float
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from agents.imitation.fitting import Fit, one_pass
from agents.networks.mlp import MLP, layer_name
from agents.networks.network import Params
from agents.rl.agent import Metrics
from agents.rl.settings import Width
from arena.utils.settings import Settings, split_commas

Samples = Float[Array, "samples features"]
_LEAST_DOUBT = 1e-4  # The smallest value of 1 - D. It caps the reward.


class DiscriminatorSettings(Settings):
    hidden: Annotated[tuple[Width, ...], pydantic.BeforeValidator(split_commas)] = (128, 64)
    """The widths of the discriminator's hidden layers."""
    learning_rate: PositiveFloat = 2.5e-4
    """The discriminator's learning rate."""
    minibatch_size: PositiveInt = 1024
    """The number of samples in each of the discriminator's gradient steps."""
    gradient_penalty: NonNegativeFloat = 2.0
    """The weight of the penalty on the squared gradient of the discriminator's logit."""
    logit_penalty: NonNegativeFloat = 0.01
    """The weight of the penalty on the squared weights of the discriminator's last layer."""
    reward_scale: PositiveFloat = 2.0
    """The discriminator's reward is this number times -ln(1 - D), where D is its output."""


class Discriminator:
    """A classifier of normalised samples, in which a high logit means real.

    `slope_at` says where the gradient penalty is evaluated: at the policy's samples, or between those and real ones.
    """

    def __init__(self, settings: DiscriminatorSettings, features: int, slope_at: Literal["fakes", "between"]) -> None:
        self.settings = settings
        self._features = features
        self._slope_at = slope_at
        self._network = MLP(settings.hidden, 1, output_scale=0.1)
        self._optimiser = optax.adam(settings.learning_rate)

    def init(self, key: Array) -> Fit:
        params = self._network.init(key, jnp.zeros(self._features, jnp.float32))["params"]
        return Fit(params, self._optimiser.init(params))

    def logits(self, params: Params, samples: Float[Array, "*batch features"]) -> Float[Array, "*batch"]:
        return jnp.asarray(self._network.apply({"params": params}, samples))[..., 0]

    def reward(self, params: Params, samples: Float[Array, "*batch features"]) -> Float[Array, "*batch"]:
        doubt = jax.nn.sigmoid(-self.logits(params, samples))
        return -self.settings.reward_scale * jnp.log(jnp.maximum(doubt, _LEAST_DOUBT))

    def loss(
        self, params: Params, real: Float[Array, "real features"], fake: Samples, valid: Bool[Array, " samples"]
    ) -> tuple[Array, Metrics]:
        """The loss and the metrics, summed over the valid fake samples. Real and fake samples have equal weight."""
        settings = self.settings
        real_logits = self.logits(params, real)
        fake_logits = self.logits(params, fake)
        # Minibatches are shuffled, so evenly spaced interpolation weights work as well as random ones.
        shares = (jnp.arange(len(fake), dtype=jnp.float32)[:, None] + 0.5) / len(fake)
        places = fake + shares * (real - fake) if self._slope_at == "between" else fake
        slopes = jnp.sum(jax.grad(lambda samples: self.logits(params, samples).sum())(places) ** 2, axis=1)
        entropy = (jax.nn.softplus(-real_logits).mean() + jax.nn.softplus(fake_logits)) / 2
        last = jnp.sum(params[layer_name(len(settings.hidden))]["kernel"] ** 2)
        loss = entropy + settings.gradient_penalty * slopes + settings.logit_penalty * last
        accuracy = (jnp.mean(real_logits > 0, dtype=jnp.float32) + (fake_logits < 0).astype(jnp.float32)) / 2
        metrics = {"loss": loss, "penalty": slopes, "accuracy": accuracy}
        return jax.tree.map(lambda x: jnp.sum(x, where=valid), (loss, metrics))

    def update(
        self,
        state: Fit,
        real: Float[Array, "real features"],
        fake: Samples,
        valid: Bool[Array, " samples"],
        key: Array,
        axis_name: str | None = None,
    ) -> tuple[Fit, Metrics]:
        """Trains for one pass over the fake samples. `real` has one sample for each of them, or a single one."""

        def loss(params: Params, rows: Array) -> tuple[Array, Metrics]:
            return self.loss(params, real if len(real) == 1 else real[rows], fake[rows], valid[rows])

        return one_pass(state, self._optimiser, loss, valid, self.settings.minibatch_size, key, axis_name)
