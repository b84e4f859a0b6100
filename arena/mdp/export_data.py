"""What an exported policy says about its bodies and its scene, so that it can be played without Dohyo."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from arena.bodies.robot_model import RobotModel
from arena.observations.observations import last_action, own_body
from arena.observations.registry import OBSERVATIONS

if TYPE_CHECKING:
    from arena.mdp.humanoid import HumanoidTask

_STARTS = 256  # start poses that an export holds


def describe(task: "HumanoidTask") -> dict[str, Any]:
    """The entries of an export's metadata that come from the task."""
    layout = task.joint_layout
    physics = task.settings.physics
    keys = jax.random.split(jax.random.key(0), _STARTS)
    starts = jax.jit(jax.vmap(task.reset))(keys).world.physics.qpos
    return {
        **_describe_body(layout.robot_models[0]),
        **({"rival": _describe_body(layout.robot_models[-1])} if layout.is_mixed else {}),
        "offsets_from": "reference" if task.imitates == "reference" else "stance",
        "control_rate": physics.control_rate,
        "action_repeat": physics.substeps,
        "num_players": task.num_players,
        "seats": task.positions,
        "observation": task.observation,
        "mjcf": task.scene.spec.to_xml(),
        "starts": np.asarray(starts, float).round(5).tolist(),
    }


def features_of_bots(task: "HumanoidTask") -> set[str]:
    """The names of the entries that `dohyo_bot.Bot` can compute in the task's scene."""
    names: set[str] = set()

    def collect(key: jax.Array) -> None:
        now = task.first_moment(key)
        inputs = task.observation_inputs(now)._replace(target=now.players.xy)
        group = OBSERVATIONS[task.observation or "target"]
        own = [*own_body(now.players, task.joint_layout), last_action(task.joint_layout, now.world.action)]
        for feature in own + group.features(inputs) + group.optional_features(inputs):
            names.update(feature.signs)

    jax.eval_shape(collect, jax.random.key(0))
    return names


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
