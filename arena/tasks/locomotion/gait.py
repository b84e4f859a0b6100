"""What a person's walk looks like on the built-in humanoid: its posture, and how its arms follow its legs."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from arena.bodies.body import FEET, SIDES
from arena.bodies.joint_layout import JointLayout
from arena.scene.players import Players

# Each axis has its angle in radians, and the weight of its squared error. Any other is at 0, with the usual weight.
_POSTURE = {
    "abdomen_y": (0.05, 8.0),
    "abdomen_x": (0.0, 10.0),
    "abdomen_z": (0.0, 10.0),
    "shoulder_y": (0.0, 0.0),  # `arm_error` judges it.
    "shoulder_x": (0.14, 8.0),
    "elbow": (-0.45, 3.0),
    "hip_y": (-0.15, 0.5),
    "hip_x": (0.04, 12.0),
    "knee": (0.15, 3.0),
    "ankle_y": (0.0, 1.0),
}
_USUAL = (0.0, 3.0)
_TILT_WEIGHT = 2.0
_SWINGING_KNEE = 0.5  # radians by which a knee is bent further while its foot is in the air
_ARM_CENTRE = -0.1  # radians. It is a little forward, since an action can't ask for more than 0.25 backward.
_ARM_SWING = 0.5  # radians for each radian between the legs


def posture_error(layout: JointLayout, players: Players) -> Float[Array, " players"]:
    """Returns a weighted mean of the squared angles by which the joints and the root are from an upright posture."""
    axes = [joint.name.removeprefix("left_").removeprefix("right_") for joint in layout.joints]
    angles, weights = np.array([[_POSTURE.get(axis, _USUAL) for axis in axes]], np.float32).transpose(2, 0, 1)
    knees = np.array([_column(layout, foot.replace("foot", "knee")) for foot in FEET])
    wanted = angles + _SWINGING_KNEE * (~players.feet_down).astype(jnp.float32) @ knees
    squared_tilt = 2 * (1 - players.uprightness)
    return layout.mean(weights * (players.joint_angles - wanted) ** 2) + _TILT_WEIGHT * squared_tilt


def left_lead(layout: JointLayout, players: Players) -> Float[Array, " players"]:
    """Returns the angle by which the left leg is ahead of the right, in radians, measured from hip to ankle."""
    # Both joints turn the leg backward as their angles grow.
    backward = {side: _column(layout, f"{side}_hip_y") + _column(layout, f"{side}_knee") / 2 for side in SIDES}
    return jnp.asarray(players.joint_angles @ (backward["right"] - backward["left"]))


def arm_error(layout: JointLayout, players: Players) -> Float[Array, " players"]:
    """Returns the mean angle by which the arms are from swinging against the legs. A locked shoulder has no error."""
    errors = []
    for side, leftward in SIDES.items():
        shoulder = _column(layout, f"{side}_shoulder_y")
        backward = _ARM_CENTRE + _ARM_SWING * leftward * left_lead(layout, players)
        errors.append(jnp.abs(players.joint_angles @ shoulder - backward) * shoulder.sum())
    return jnp.stack(errors).mean(axis=0)


def _column(layout: JointLayout, name: str) -> Float[np.ndarray, " joints"]:
    """Returns a vector that is 1 for the named joint. If that joint is locked, it is all zeros."""
    return np.array([joint.name == name for joint in layout.joints], np.float32)
