"""The inputs, outputs and settings that all vision-language-action models share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Protocol

import jax
import numpy as np
import pydantic
from jaxtyping import Float, Int, UInt8
from pydantic import NonNegativeInt

from arena.mdp.commands import MOVES, Move
from arena.utils.errors import DohyoError, unknown
from arena.utils.settings import Settings, split_commas

ROWS = tuple(name for name, _ in MOVES.rows)


class Percept(NamedTuple):
    """A model's input. Each field has one row for each world."""

    images: UInt8[np.ndarray, "worlds height width 3"]
    instructions: Sequence[str]
    state: Mapping[str, Float[np.ndarray, " worlds"]]
    """The features of the player's own body, by name. They don't tell where anything else is."""


class Decision(NamedTuple):
    """A model's output. Each field has one row for each world."""

    action: Int[np.ndarray, " worlds"]
    """The index of the chosen row of `arena.TABLES["moves"]`."""
    activations: Mapping[str, Float[np.ndarray, "worlds _"]]


class VLA(Protocol):
    """A vision-language-action model."""

    def act(self, percept: Percept) -> Decision: ...


def one_by_one(decide: Callable[[np.ndarray, str], Decision], percept: Percept) -> Decision:
    """Runs a model that takes one picture and one instruction at a time on a whole batch."""
    return jax.tree.map(lambda *rows: np.stack(rows), *map(decide, percept.images, percept.instructions))


def _as_names(value: Any) -> Any:
    return [str(item) for item in items] if isinstance(items := split_commas(value), list | tuple) else items


class ModelSettings(Settings):
    """The settings of a VLA model. All but `device` apply only to Hugging Face models."""

    device: str = ""
    """Where the model runs, such as `cpu` or `cuda:1`. By default, JAX's first device, or for PyTorch any GPU."""
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    """The floating-point type of a Hugging Face model's weights."""
    quantisation: Literal["none", "int8", "nf4"] = "none"
    """How bitsandbytes quantises a Hugging Face model."""
    trust_remote_code: bool = False
    """Whether the code that comes with a Hugging Face model may run."""
    layers: Annotated[tuple[str, ...], pydantic.BeforeValidator(_as_names)] = ("-1",)
    """The layers whose outputs are logged as activations: numbers in the language model, or names of modules."""
    prompt: str = ""
    """The prompt, which must contain `{instruction}`. Each kind of model has a default."""
    choices: dict[str, str] = {"Left": "walk turn_left", "Middle": "walk", "Right": "walk turn_right"}
    """For `hf:`, the answers to choose from, and the move that each stands for. An empty move drops an answer."""
    action_map: dict[str, tuple[NonNegativeInt, float]] = {
        "forward": (0, 70.0),
        "leftward": (1, 70.0),
        "turn": (5, 30.0),
    }
    """For `openvla:`, each command's entry in the model's action, and the factor between them."""
    unnorm_key: str = "bridge_orig"
    """For `openvla:`, the data set whose statistics scale its actions."""

    @pydantic.model_validator(mode="after")
    def _check_names(self) -> "ModelSettings":
        for move in set(self.choices.values()) - {*ROWS, ""}:
            raise unknown("move", move, ROWS)
        for command in set(self.action_map) - set(Move._fields):
            raise unknown("command", command, Move._fields)
        if not any(self.choices.values()) or not all(map(str.strip, self.choices)):
            raise ValueError("each of its choices needs a word, and one of them a move")
        if self.prompt and "{instruction}" not in self.prompt:
            raise ValueError("its prompt must contain {instruction}")
        return self

    def jax_device(self) -> Any:
        platform, _, index = self.device.lower().partition(":")
        try:
            return jax.local_devices(backend=platform or None)[int(index or 0)]
        except (RuntimeError, IndexError, ValueError):
            known = ", ".join(sorted({str(each) for each in (*jax.local_devices(), *jax.local_devices(backend="cpu"))}))
            raise DohyoError(f"JAX has no device {self.device!r} for model.device. It has {known}.") from None
