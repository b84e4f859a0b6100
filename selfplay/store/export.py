"""Exports a policy as ONNX, together with what its task says about the bodies and the scene."""

import arena
from agents.io import export
from agents.io.storage import StoredPolicy
from selfplay.store.players import showing_for


def encode(stored: StoredPolicy, task: arena.Task, motion: str | None = None) -> bytes:
    """The policy as ONNX, for playing `task`. `motion` replaces the name of the task's clips in the metadata."""
    # The controller reads the same observation, and may find more of its features in this task.
    if stored.controller is not None:
        spaces = showing_for(task, stored.policy, stored.controller).spaces.merged()
        stored = stored._replace(policy=stored.policy.adapt(stored.controller.spaces(spaces)))
    settings = task.settings.to_dict() | ({"motion": motion} if motion else {})
    return export.encode(stored._replace(task=settings), task.export_data())
