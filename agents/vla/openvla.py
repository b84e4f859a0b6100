"""Runs models that have OpenVLA's `predict_action`, and maps their robot-arm actions to moves."""

import numpy as np
from PIL import Image

from agents.vla.hub import Loaded
from agents.vla.interface import Decision, ModelSettings, Percept, one_by_one
from arena.mdp.commands import MOVES, Move
from arena.utils.errors import DohyoError

_PROMPT = "In: What action should the robot take to {instruction}?\nOut:"


class OpenVLA:
    def __init__(self, name: str, settings: ModelSettings) -> None:
        self._loaded = Loaded(name, settings)
        self._settings = settings
        if not hasattr(self._loaded.model, "predict_action"):
            raise DohyoError(f"{name} has no predict_action. If it is a vision-language model, name it hf:{name}.")

    def act(self, percept: Percept) -> Decision:
        return one_by_one(self._predict, percept)

    def _predict(self, image: np.ndarray, instruction: str) -> Decision:
        settings = self._settings
        prompt = (settings.prompt or _PROMPT).replace("{instruction}", instruction.lower().rstrip(".!? "))
        with self._loaded.tapping() as activations:
            inputs = self._loaded.prepare(prompt, Image.fromarray(image))
            inputs.pop("attention_mask", None)  # `predict_action` adds a token, and would leave a mask too short.
            action = np.ravel(
                self._loaded.model.predict_action(**inputs, unnorm_key=settings.unnorm_key, do_sample=False)
            )
        command = np.zeros(len(Move._fields))
        for name, (entry, factor) in settings.action_map.items():
            if entry >= len(action):
                raise DohyoError(f"model.action_map.{name} reads entry {entry} of an action that has {len(action)}.")
            command[Move._fields.index(name)] = factor * action[entry]
        # The controller was trained only on the table's rows, so take the nearest one.
        return Decision(np.linalg.norm(MOVES.values - command, axis=1).argmin(), activations)
