"""An exported policy: its network and its metadata."""

import contextlib
import json
import math
import os
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from arena import archives
from arena.errors import DohyoError, needing_extra

FORMAT = 1


class Export:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        with needing_extra("bot"):
            import onnxruntime

        self.path, options = Path(path).expanduser(), onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3  # for one row, more threads only spin
        self.metadata: dict[str, Any] = {}
        with archives.explaining_damage(self.path, "export", Exception):  # onnxruntime's errors have no other base
            self._session = onnxruntime.InferenceSession(self.path.read_bytes(), options, ["CPUExecutionProvider"])
            for key, value in self._session.get_modelmeta().custom_metadata_map.items():
                with contextlib.suppress(ValueError):  # other tools add entries of their own
                    self.metadata[key] = json.loads(value)
            archives.check_header(self.path, self.metadata, "export", FORMAT)

    def scene(self) -> mujoco.MjModel:
        """That of the task which it was exported for."""
        if "mjcf" not in self.metadata:
            raise DohyoError(f"{self.path} is for a task without a scene. Call `act` with observations of your own.")
        return mujoco.MjModel.from_xml_string(self.metadata["mjcf"])

    def check(self, beta: float) -> None:
        if not (lowest := -1 if self.metadata["discrete"] else 0) <= beta <= 1:
            raise DohyoError(f"β must be from {lowest} to 1, not {beta:g}. Only discrete actions have a worst, at -1.")

    def act(self, obs: np.ndarray, beta: float = 1.0, random: np.random.Generator | None = None) -> np.ndarray:
        """An action for each row of `obs`. At β = 1 it is the best, at 0.5 as in training, and at 0 uniform."""
        self.check(beta)
        best, head, *std = self._session.run(None, {"obs": np.asarray(obs, np.float32)})
        if abs(beta) == 1:
            return best if beta > 0 else head.argmin(axis=1)
        random, factor = random or np.random.default_rng(), math.log((1 + beta) / (1 - beta), 3)
        if self.metadata["discrete"]:
            return np.argmax(factor * head + random.gumbel(size=head.shape), axis=1)
        if factor == 0:
            return random.uniform(-1, 1, head.shape)
        return random.normal(head, std[0] / math.sqrt(factor)).clip(-1, 1)
