"""An exported policy: its network and its metadata."""

import contextlib
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from arena.utils import archives
from arena.utils.errors import DohyoError, needing_extra

FORMAT = 2
MAX_TEMPERATURE = 1000
Observation = np.ndarray | Mapping[str, np.ndarray]
"""Either rows of features or, for a policy with attention, a mapping with `state`, `entities` and `mask`."""


def open_model(path: Path) -> Any:
    """Returns an onnxruntime session for the file."""
    with needing_extra("bot"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # More threads don't speed up a single row.
    options.log_severity_level = 3
    with archives.explaining_damage(path, "export", Exception):  # onnxruntime's errors have no other base.
        return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])


class Export:
    """A policy that was exported as an ONNX file, with the JSON values of its metadata in `metadata`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._session = open_model(self.path)
        self.metadata: dict[str, Any] = {}
        with archives.explaining_damage(self.path, "export"):
            for key, value in self._session.get_modelmeta().custom_metadata_map.items():
                with contextlib.suppress(ValueError):  # Other tools may add entries that aren't JSON.
                    self.metadata[key] = json.loads(value)
            archives.check_header(self.path, self.metadata, "export", FORMAT)
        self._outputs = [output.name for output in self._session.get_outputs()]

    @property
    def memory_size(self) -> int:
        """The size of the recurrent state, or 0 if the policy is feed-forward."""
        return int(self.metadata.get("memory_size", 0))

    def scene(self) -> mujoco.MjModel:
        """Returns the MuJoCo model of the task that the policy was exported for."""
        if "mjcf" not in self.metadata:
            raise DohyoError(f"{self.path} is for a task without a scene. Call `act` with observations of your own.")
        return mujoco.MjModel.from_xml_string(self.metadata["mjcf"])

    def check(self, beta: float, temperature: float | None = None) -> None:
        """Refuses a β or a temperature at which this policy can't play."""
        if temperature is not None and beta != 1:
            raise DohyoError(f"A temperature takes the place of β, so leave β at 1, not {beta:g}.")
        if temperature is not None and not 0 <= temperature <= MAX_TEMPERATURE:
            raise DohyoError(f"A temperature must be from 0 to {MAX_TEMPERATURE}, not {temperature:g}.")
        if not (lowest := -1 if self.metadata["discrete"] else 0) <= beta <= 1:
            raise DohyoError(f"β must be from {lowest} to 1, not {beta:g}. Only discrete actions allow a negative β.")

    def act(
        self,
        obs: Observation,
        beta: float = 1.0,
        random: np.random.Generator | None = None,
        temperature: float | None = None,
    ) -> np.ndarray:
        """Returns an action for each row of `obs`.

        At β = 1 it is the most likely action, at 0.5 it is sampled as in training, and at 0 it is uniformly random. A
        `temperature` takes the place of β. It multiplies the trained standard deviation, or divides the logits.
        """
        if self.memory_size:
            raise DohyoError(
                f"{self.path} is recurrent, so it needs its memory. Begin each episode with `memory = None`, and call"
                " `action, memory = export.step(obs, memory)`."
            )
        return self.step(obs, None, beta, random, temperature)[0]

    def step(
        self,
        obs: Observation,
        memory: np.ndarray | None,
        beta: float = 1.0,
        random: np.random.Generator | None = None,
        temperature: float | None = None,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Like `act`, but it also returns the memory for the next step, which is None unless the policy is recurrent.

        When an episode begins, pass None as the `memory`, or set that episode's row of it to zero.
        """
        self.check(beta, temperature)
        outputs = self._run(obs, memory=memory)
        return self._draw(outputs, beta, random, temperature), outputs.get("next_memory")

    def _draw(
        self, outputs: dict[str, np.ndarray], beta: float, random: np.random.Generator | None, temperature: float | None
    ) -> np.ndarray:
        head = outputs["logits" if self.metadata["discrete"] else "mean"]
        if temperature:
            random = random or np.random.default_rng()
            if self.metadata["discrete"]:
                return np.argmax(head + temperature * random.gumbel(size=head.shape), axis=1)
            return random.normal(head, temperature * outputs["std"]).clip(-1, 1)
        if abs(beta) == 1:
            return outputs["action"] if beta > 0 else head.argmin(axis=1)
        random = random or np.random.default_rng()
        factor = math.log((1 + beta) / (1 - beta), 3)
        if self.metadata["discrete"]:
            return np.argmax(factor * head + random.gumbel(size=head.shape), axis=1)
        if factor == 0:
            return random.uniform(-1, 1, head.shape)
        return random.normal(head, outputs["std"] / math.sqrt(factor)).clip(-1, 1)

    def follow(self, obs: Observation, action: np.ndarray) -> np.ndarray:
        """For a policy that commands a controller, turns the policy's actions into the controller's joint actions."""
        rows = self.metadata["controller"]["table"]["rows"]
        return self._run(obs, np.array([values for _, values in rows])[action] if rows else action)["controller_action"]

    def _run(
        self, obs: Observation, command: np.ndarray | None = None, memory: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        named = obs if isinstance(obs, Mapping) else {"state": obs}
        inputs = {"obs": np.asarray(named["state"], np.float32)}
        if self.metadata.get("entities"):
            if "entities" not in named:
                raise DohyoError(f"{self.path} has attention, so it needs a dict of state, entities and mask.")
            inputs |= {"entities": np.asarray(named["entities"], np.float32), "mask": np.asarray(named["mask"], bool)}
        if controller := self.metadata.get("controller"):
            idle = np.zeros((len(inputs["obs"]), len(controller["table"]["columns"])))
            inputs["command"] = np.asarray(idle if command is None else command, np.float32)
        if self.memory_size:
            blank = np.zeros((len(inputs["obs"]), self.memory_size))
            inputs["memory"] = np.asarray(blank if memory is None else memory, np.float32)
        return dict(zip(self._outputs, self._session.run(None, inputs), strict=True))
