"""Loads a Hugging Face model, and records the outputs of its layers."""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from agents.vla.interface import ModelSettings
from agents.vla.versions import check_for_openvla
from arena.utils.errors import DohyoError, needing_extra, unknown

with needing_extra("vlm"):
    import torch
    import transformers

# OpenVLA's own code wants Transformers 4.40, from before this keyword was renamed.
_DTYPE = "dtype" if tuple(map(int, transformers.__version__.split(".")[:2])) >= (4, 56) else "torch_dtype"


class Loaded:
    """A model and its processor, loaded by name from the Hugging Face hub or from a folder."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.dtype = getattr(torch, settings.precision)
        trust = {"trust_remote_code": settings.trust_remote_code}
        try:
            self.device = torch.empty(
                0, device=settings.device or ("cuda" if torch.cuda.is_available() else "cpu")
            ).device
        except (RuntimeError, AssertionError) as error:
            raise DohyoError(f"PyTorch has no device {settings.device!r} for model.device: {error}") from None
        options = {_DTYPE: self.dtype, "device_map": {"": self.device}} | _quantising(settings, self.dtype)
        try:
            self.model = _model_class(name, settings).from_pretrained(name, **options, **trust).eval()
            self.processor = transformers.AutoProcessor.from_pretrained(name, **trust)
        except DohyoError:
            raise
        except Exception as error:  # The hub, the file formats and a model's own code share no exception class.
            raise DohyoError(f"Can't load the model {name!r}: {_in_a_line(error)}") from error
        self._tapped = dict(_find(self.model, layer) for layer in settings.layers)

    def prepare(self, *arguments: Any, **keywords: Any) -> Any:
        return self.processor(*arguments, **keywords).to(self.device, dtype=self.dtype)

    @contextlib.contextmanager
    def tapping(self) -> Iterator[dict[str, np.ndarray]]:
        """A context for one forward pass. It records each chosen layer's first output for the last token."""
        activations: dict[str, np.ndarray] = {}

        def note(name: str, module: Any, inputs: Any, output: Any) -> None:
            if name not in activations:
                values = output if isinstance(output, torch.Tensor) else output[0]
                activations[name] = values.reshape(-1, values.shape[-1])[-1].float().cpu().numpy().copy()

        with contextlib.ExitStack() as stack, torch.inference_mode():
            for name, module in self._tapped.items():
                stack.enter_context(module.register_forward_hook(functools.partial(note, name)))
            try:
                yield activations
            except Exception as error:
                raise DohyoError(f"The model failed on its input: {_in_a_line(error)}") from error
        for name in self._tapped.keys() - activations.keys():
            raise DohyoError(f"The model never calls {name}, which is in model.layers. Name one of its parts.")


def _in_a_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def _model_class(name: str, settings: ModelSettings) -> Any:
    config, _ = transformers.PretrainedConfig.get_config_dict(name)
    if config.get("model_type") == "openvla":
        check_for_openvla()
    own = [code for kind, code in config.get("auto_map", {}).items() if kind.startswith("AutoModel")]
    if own and settings.trust_remote_code:
        # OpenVLA lists its class under an auto class that newer versions of Transformers lack, so load it by name.
        return transformers.dynamic_module_utils.get_class_from_dynamic_module(own[0], name)
    if own and config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise DohyoError(f"{name} runs code of its own. If you trust it, set model.trust_remote_code=True.")
    return transformers.AutoModelForImageTextToText


def _quantising(settings: ModelSettings, dtype: Any) -> dict[str, Any]:
    if settings.quantisation == "none":
        return {}
    four = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": dtype}
    options: dict[str, Any] = four if settings.quantisation == "nf4" else {"load_in_8bit": True}
    return {"quantization_config": transformers.BitsAndBytesConfig(**options)}


def _find(model: Any, layer: str) -> tuple[str, Any]:
    """The name under which a layer's activations are logged, and the layer's module."""
    modules = dict(model.named_modules())
    if not re.fullmatch(r"-?\d+", layer):
        if layer not in modules:
            raise unknown("module in model.layers:", layer, [name for name in modules if name.count(".") < 4])
        return layer, modules[layer]
    stacks = [module for name, module in modules.items() if re.search(r"(language|text)_model.*\.layers$", name)]
    if not stacks or not -len(stacks[0]) <= int(layer) < len(stacks[0]):
        count = len(stacks[0]) if stacks else "no numbered"
        raise DohyoError(f"The language model has {count} layers, so it has no layer {layer}.")
    return f"layer_{int(layer) % len(stacks[0])}", stacks[0][int(layer)]
