"""ASE's encoder, which estimates from a body's motion the unit latent that its policy was given."""

from typing import Annotated

import jax
import jax.numpy as jnp
import optax
import pydantic
from jaxtyping import Array, Bool, Float
from pydantic import PositiveFloat, PositiveInt

from agents.imitation.discriminator import Samples
from agents.imitation.fitting import Fit, one_pass
from agents.networks.mlp import MLP, symmetrise
from agents.networks.network import Params
from agents.rl.agent import Metrics
from agents.rl.settings import Width
from arena.mdp.protocol import Mirror
from arena.utils.settings import Settings, split_commas

Latents = Float[Array, "samples size"]


class EncoderSettings(Settings):
    hidden: Annotated[tuple[Width, ...], pydantic.BeforeValidator(split_commas)] = (128, 64)
    """The widths of the encoder's hidden layers."""
    learning_rate: PositiveFloat = 5e-4
    """The encoder's learning rate."""
    minibatch_size: PositiveInt = 1024
    """The number of samples in each of the encoder's gradient steps."""


class Encoder:
    """An encoder of normalised samples. Given `mirrors` for samples and for latents, it is made symmetric."""

    def __init__(
        self, settings: EncoderSettings, features: int, size: int, mirrors: tuple[Mirror, Mirror] | None = None
    ) -> None:
        self.settings = settings
        self._features = features
        self._mirrors = mirrors
        self._network = MLP(settings.hidden, size)
        self._optimiser = optax.adam(settings.learning_rate)

    def init(self, key: Array) -> Fit:
        params = self._network.init(key, jnp.zeros(self._features, jnp.float32))["params"]
        return Fit(params, self._optimiser.init(params))

    def similarity(self, params: Params, samples: Samples, latents: Latents) -> Float[Array, " samples"]:
        """The cosine between the estimated latent and the true one."""
        params = symmetrise(params, *self._mirrors) if self._mirrors else params
        guess = jnp.asarray(self._network.apply({"params": params}, samples))
        return jnp.sum(guess * latents, axis=1) * jax.lax.rsqrt(jnp.sum(guess**2, axis=1) + 1e-12)

    def update(
        self,
        state: Fit,
        samples: Samples,
        latents: Latents,
        valid: Bool[Array, " samples"],
        key: Array,
        axis_name: str | None = None,
    ) -> Fit:
        def loss(params: Params, rows: Array) -> tuple[Array, Metrics]:
            return -jnp.sum(self.similarity(params, samples[rows], latents[rows]), where=valid[rows]), {}

        return one_pass(state, self._optimiser, loss, valid, self.settings.minibatch_size, key, axis_name)[0]
