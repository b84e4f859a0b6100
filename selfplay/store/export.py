"""Exports a policy as ONNX, together with what its task says about the bodies and the scene."""

import arena
from agents.io import export
from agents.io.storage import StoredPolicy


def encode(stored: StoredPolicy, task: arena.Task, motion: str | None = None) -> bytes:
    """The policy as ONNX, for playing `task`. `motion` is the name to give the task's, if that is a run's copy."""
    if stored.controller is not None:  # which reads the same row, and may find more of its features in this task
        stored = stored._replace(policy=stored.policy.adapt(stored.controller.spaces(task.spaces)))
    settings = task.settings.to_dict() | ({"motion": motion} if motion else {})
    return export.encode(stored._replace(task=settings), task.export_data())
