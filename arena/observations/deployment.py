"""What a real robot can measure, in the terms, units and frames of BeyondMimic and mjlab.

The first part of an entry's name is the name of its term in their deployment code. Tasks call these functions with
JAX's arrays, and bots call them with NumPy's.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from arena.bodies.kinematics import Pose
from arena.bodies.robot_model import Joint
from arena.observations.observations import Feature, per_joint, vector
from arena.observations.selection import Entry
from arena.scene.players import Players
from arena.utils import frames
from arena.utils.arrays import Array, library

PerJoint = Float[Array, "players joints"]
TERMS = (
    *("command", "motion_anchor_pos_b", "motion_anchor_ori_b", "base_lin_vel", "base_ang_vel", "projected_gravity"),
    *("joint_pos", "joint_vel", "actions", "gait_phase"),
)
REFERENCE = ("joint_pos", "joint_vel", "body_pos_w", "body_quat_w", "body_lin_vel_w", "body_ang_vel_w")
"""The arrays that describe a reference motion in an export. Each has one row for each control step."""
KIND = "BeyondMimic export"
FORMAT = 1


def base_lin_vel(players: Players) -> Feature:
    """The root's velocity in its own frame, in m/s. A real robot needs a state estimator for it."""
    return vector("base_lin_vel", frames.rotate(frames.inverse(players.orientation), players.velocity))


def base_ang_vel(players: Players) -> Feature:
    """What a gyroscope in the root reads, in rad/s."""
    return vector("base_ang_vel", players.spin, axial=True)


def projected_gravity(players: Players) -> Feature:
    """The direction of gravity in the root's frame."""
    return vector("projected_gravity", -frames.up_in_body(players.orientation))


def joint_readings(players: Players, joints: Sequence[Joint], last_action: PerJoint) -> list[Feature]:
    """The joints' angles from the default pose, their speeds, and the last action."""
    default = np.array([[joint.stance for joint in joints]], np.float32)
    return [
        per_joint("joint_pos", joints, players.joint_angles - default),
        per_joint("joint_vel", joints, players.joint_speeds),
        per_joint("actions", joints, last_action),
    ]


def motion_command(joints: Sequence[Joint], angles: PerJoint, speeds: PerJoint) -> list[Feature]:
    """The joint angles and speeds of a reference motion."""
    return [per_joint("command.joint_pos", joints, angles), per_joint("command.joint_vel", joints, speeds)]


def motion_anchor_pos_b(own: Pose, reference: Pose) -> Feature:
    """The place of the reference's anchor body in the frame of the robot's. A real robot needs a state estimator."""
    offset = frames.rotate(frames.inverse(own.orientations), reference.positions - own.positions)
    return vector("motion_anchor_pos_b", offset[:, 0])


def motion_anchor_ori_b(own: Pose, reference: Pose) -> Feature:
    """The rotation matrix of the reference's anchor body in the frame of the robot's: two columns, row by row."""
    turn = frames.compose(frames.inverse(own.orientations), reference.orientations)[:, 0]
    xp = library(turn)
    columns = [frames.rotate(turn, xp.broadcast_to(axis, (len(turn), 3))) for axis in np.eye(3, dtype=np.float32)[:2]]
    names = [row + column for row in "xyz" for column in "xy"]
    signs = {f"motion_anchor_ori_b.{name}": (-1.0) ** name.count("y") for name in names}
    return Feature(signs, xp.stack(columns, axis=-1).reshape(-1, 6))


def velocity_command(twist: Float[Array, "players 3"]) -> Feature:
    """The wanted speeds ahead and to the left, in m/s, and the wanted rate of turning to the left, in rad/s."""
    return Feature({"command.forward": 1.0, "command.leftward": -1.0, "command.turn": -1.0}, twist)


def gait_phase(cycles: Float[Array, " players"]) -> Feature:
    """The sine and cosine of the gait's clock. A left-right reflection swaps the feet, shifting it by half a cycle."""
    return Feature({"gait_phase.sin": -1.0, "gait_phase.cos": -1.0}, frames.unit(2 * np.pi * cycles)[:, ::-1])


def swings(sine: Float[Array, " players"]) -> Float[Array, "players 2"]:
    """How far the left foot and the right are lifted, from 0 to 1, at that sine of the gait's clock."""
    xp = library(sine)
    return xp.maximum(xp.stack([sine, -sine], axis=1), 0.0)


def term_of(source: str) -> str:
    """Returns the name of the term that an entry belongs to."""
    return source.partition(".")[0]


def lay_out(sources: Sequence[str], history_lengths: Mapping[str, int]) -> list[Entry]:
    """Orders entries as deployment code does: term after term, and within a term from the oldest step to the newest."""
    return [
        Entry(source, age=age)
        for term, length in history_lengths.items()
        for age in reversed(range(length))
        for source in sources
        if term_of(source) == term
    ]
