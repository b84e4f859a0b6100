"""The guide: a small convolutional VLA model that steers a controller from a picture and an instruction."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, UInt8

from agents.networks.network import Params
from agents.vla.interface import ROWS, Decision, Percept
from arena.utils import archives
from arena.utils.errors import DohyoError

KIND, FORMAT, MAX_BYTES = "guide", 1, 2**28
_CHANNELS = (16, 24, 32)


class Network(nn.Module):
    """The instruction scales and shifts each convolution's channels, as in FiLM (Perez et al., 2018).

    This lets the network pick out the colour that the instruction names.
    """

    moves: int

    @nn.compact
    def __call__(
        self,
        images: UInt8[Array, "rows height width 3"],
        words: Float[Array, "rows words"],
        state: Float[Array, "rows _"],
    ) -> tuple[Float[Array, "rows moves"], dict[str, Array]]:
        told = nn.tanh(nn.Dense(24, kernel_init=nn.initializers.normal(0.5), name="words")(words))
        x = images.astype(jnp.float32) / 64 - 1
        for index, channels in enumerate(_CHANNELS):
            scale, shift = jnp.split(nn.Dense(2 * channels, name=f"film_{index}")(told)[:, None, None], 2, axis=-1)
            side = 3 if index else 2
            x = nn.relu(nn.Conv(channels, (side, side), strides=2, name=f"conv_{index}")(x) * (1 + scale) + shift)
        seen = nn.relu(nn.Conv(12, (1, 1), name="squeeze")(x)).reshape(len(x), -1)
        fused = nn.relu(nn.Dense(96, name="fused")(jnp.concatenate([seen, told, state], axis=-1)))
        motor = nn.relu(nn.Dense(64, name="motor")(fused))
        return nn.Dense(self.moves, name="moves")(motor), {
            "vision": x.mean(axis=(1, 2)),
            "fused": fused,
            "motor": motor,
        }


@dataclasses.dataclass(frozen=True)
class Guide:
    params: Params
    size: tuple[int, int]
    """The width and height of the pictures that it takes, in pixels."""
    vocabulary: tuple[str, ...]
    """The words that it knows. It ignores all other words of an instruction, and their order."""
    features: tuple[str, ...]
    moves: tuple[str, ...]

    def act(self, percept: Percept) -> Decision:
        if (size := percept.images.shape[2:0:-1]) != self.size:
            raise DohyoError(f"This guide takes pictures of {self.size}, not {size}. Set image_size to that.")
        inputs = percept.images, self.read(percept.instructions), np.stack([percept.state[f] for f in self.features], 1)
        rows = len(percept.images)
        # Worlds drop out as their episodes end. Padding to a power of two avoids compiling for each count.
        padded = [np.resize(each, (max(16, 1 << (rows - 1).bit_length()), *each.shape[1:])) for each in inputs]
        logits, activations = jax.tree.map(
            lambda x: np.asarray(x)[:rows], _apply(len(self.moves), self.params, *padded)
        )
        return Decision(np.array([ROWS.index(move) for move in self.moves])[logits.argmax(axis=1)], activations)

    def read(self, instructions: Sequence[str]) -> Float[np.ndarray, "rows words"]:
        return np.array([[word in said for word in self.vocabulary] for said in map(words_of, instructions)], "f")

    def on(self, device: Any) -> "Guide":
        return dataclasses.replace(self, params=jax.device_put(self.params, device))

    def encode(self) -> bytes:
        header = {"kind": KIND, "format": FORMAT} | {key: value for key, value in vars(self).items() if key != "params"}
        return archives.encode(header, jax.device_get(traverse_util.flatten_dict(self.params, sep="/")))

    @classmethod
    def load(cls, path: Path) -> "Guide":
        with archives.explaining_damage(path, KIND):
            header, arrays = archives.read(path, KIND, FORMAT, MAX_BYTES)
            names = (tuple(header[key]) for key in ("size", "vocabulary", "features", "moves"))
            guide = cls(traverse_util.unflatten_dict(arrays, sep="/"), *names)
            shapes = jax.eval_shape(guide.first_params, jax.random.key(0))
            if jax.tree.map(np.shape, guide.params) != jax.tree.map(np.shape, shapes) or set(guide.moves) - set(ROWS):
                raise ValueError("its weights don't fit its header")
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError("its weights aren't finite")
        return guide

    def first_params(self, key: Array) -> Params:
        image = jnp.zeros((1, *self.size[::-1], 3), jnp.uint8)
        words = jnp.zeros((1, len(self.vocabulary)))
        return Network(len(self.moves)).init(key, image, words, jnp.zeros((1, len(self.features))))["params"]


def words_of(instruction: str) -> set[str]:
    return set(re.findall(r"\w+", instruction.casefold()))


@jax.jit(static_argnums=0)
def _apply(moves: int, params: Params, *inputs: Array) -> Any:
    with jax.default_matmul_precision("highest"):
        return Network(moves).apply({"params": params}, *inputs)
