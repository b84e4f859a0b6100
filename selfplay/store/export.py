"""What an export says of the body and the scene, so that it can be played without them."""

from typing import Any

import jax
import numpy as np

import arena
from agents.io import export
from agents.io.storage import StoredPolicy
from arena.bodies.robot_model import RobotModel
from arena.mdp.humanoid import HumanoidTask
from arena.tasks.imitation.tracking import DeepMimic

_STARTS = 256


def encode(stored: StoredPolicy, task: arena.Task, motion: str | None = None) -> bytes:
    """The policy as ONNX, for playing `task`. `motion` is the name to give the task's, if that is a run's copy."""
    if stored.controller is not None:  # which reads the same row, and may find more of its features in this task
        stored = stored._replace(policy=stored.policy.adapt(stored.controller.spaces(task.spaces)))
    extras = _describe(task) if isinstance(task, HumanoidTask) else {}
    settings = task.settings.to_dict() | ({"motion": motion} if motion else {})
    return export.encode(stored._replace(task=settings), extras)


def _describe(task: HumanoidTask) -> dict[str, Any]:
    joint_layout, physics = task.joint_layout, task.settings.physics
    starts = jax.jit(jax.vmap(task.reset))(jax.random.split(jax.random.key(0), _STARTS)).world.physics.qpos
    return {
        **_describe_body(joint_layout.robot_models[0]),
        **({"rival": _describe_body(joint_layout.robot_models[-1])} if joint_layout.is_mixed else {}),
        "offsets_from": "reference" if isinstance(task, DeepMimic) else "stance",
        "control_rate": physics.control_rate,
        "action_repeat": physics.substeps,
        "num_players": task.num_players,
        "seats": task.positions,
        "mjcf": task.scene.spec.to_xml(),
        "starts": np.asarray(starts, float).round(5).tolist(),
    }


def _describe_body(robot_model: RobotModel) -> dict[str, Any]:
    joints = robot_model.joints
    scales = [joint.action_scale for joint in joints]
    return {
        "joints": [joint.name for joint in joints],
        "stance": [joint.stance for joint in joints],
        "control": "position" if joints[0].gain else "torque",
        "action_scale": scales if len(set(scales)) > 1 else scales[0],
        "gains": [joint.gain for joint in joints],
        "damping": [joint.damping for joint in joints],
        "torque_limits": [joint.torque_limit for joint in joints],
    }
