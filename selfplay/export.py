"""What an export says of the body and the scene, so that it can be played without them."""

from typing import Any

import jax
import numpy as np

import arena
from agents import export
from agents.storage import StoredPolicy
from arena.tasks.humanoid import HumanoidTask
from arena.tasks.tracking import DeepMimic

_STARTS = 256


def encode(stored: StoredPolicy, task: arena.Task, motion: str | None = None) -> bytes:
    """The policy as ONNX, for playing `task`. `motion` is the name to give the task's, if that is a run's copy."""
    if stored.controller is not None:  # which reads the same row, and may find more of its features in this task
        stored = stored._replace(policy=stored.policy.adapt(stored.controller.spaces(task.spaces)))
    extras = _describe(task) if isinstance(task, HumanoidTask) else {}
    settings = task.settings.to_dict() | ({"motion": motion} if motion else {})
    return export.encode(stored._replace(task=settings), extras)


def _describe(task: HumanoidTask) -> dict[str, Any]:
    body, physics = task.settings.body, task.settings.physics
    gains = [getattr(body.gains, axis.kind) for axis in body.axes]
    starts = jax.jit(jax.vmap(task.reset))(jax.random.split(jax.random.key(0), _STARTS)).world.physics.qpos
    return {
        "joints": [axis.name for axis in body.axes],
        "stance": [axis.stance for axis in body.axes],
        "offsets_from": "reference" if isinstance(task, DeepMimic) else "stance",
        "action_scale": body.action_scale,
        "gains": gains,
        "damping": [gain * body.damping_time for gain in gains],
        "torque_limits": [getattr(body.torque_limits, axis.kind) for axis in body.axes],
        "control_rate": physics.control_rate,
        "action_repeat": physics.substeps,
        "num_players": task.num_players,
        "seats": task.roles,
        "mjcf": task.scene.spec.to_xml(),
        "starts": np.asarray(starts, float).round(5).tolist(),
    }
