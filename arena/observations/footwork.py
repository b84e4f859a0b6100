"""Where the ball is as seen from each foot, which a policy would otherwise have to work out from its joint angles."""

import numpy as np

from arena.bodies.body import FEET
from arena.bodies.kinematics import Skeleton
from arena.observations.field import Field
from arena.observations.inputs import ObservationInputs
from arena.observations.observations import Feature, fading, vector
from arena.utils import frames
from arena.utils.arrays import library

_TOE = 0.72  # the share of the foot's length that is ahead of the ankle
_FORESIGHT = 0.1  # seconds ahead for which the ball's position is predicted
_SCALES = np.array([[0.6, 0.2, 0.2]], np.float32)  # metres ahead, to the left and up, over which an offset saturates


def features(inputs: ObservationInputs) -> list[Feature]:
    """The ball's offset from each toe and from the pelvis. The entries fade to zero as the ball gets out of reach.

    They are zero for a robot, and a task that has only robots lacks them.
    """
    layout = inputs.joint_layout
    if layout.is_robot.all():
        return []
    players = inputs.players
    field = Field.of(inputs)
    assert field.ball is not None
    xp = library(players.xy)
    skeleton = Skeleton(layout.body)
    names = [joint.name for joint in layout.joints]
    angles = players.joint_angles[:, np.array([names.index(axis.name) for axis in layout.body.axes])]
    pose = skeleton.pose(xp.concatenate([players.position, players.orientation, angles], axis=1))
    ball = (field.ball.position + _FORESIGHT * field.ball.velocity)[None]
    to_ball = ball[:, :2] - players.xy
    nearness = xp.where(layout.is_robot, 0.0, fading(to_ball))[:, None]
    to_toe = xp.zeros_like(players.position) + np.array([[_TOE * layout.body.lengths.foot, 0, 0]], np.float32)
    along_shot = frames.to_heading(field.to_net, to_ball)
    found = [
        vector("footwork.pelvis.along_shot", nearness * xp.tanh(along_shot / _SCALES[:, :2] / 2)),
        vector("footwork.velocity.along_shot", nearness * frames.to_heading(field.to_net, players.velocity[:, :2])),
    ]
    for foot in FEET:
        part = skeleton.names.index(foot)
        offset = ball - pose.positions[:, part] - frames.rotate(pose.orientations[:, part], to_toe)
        along_shot = frames.to_heading(field.to_net, offset[:, :2])
        found += [
            vector(f"footwork.{foot}.offset", nearness * xp.tanh(players.to_heading(offset) / _SCALES)),
            vector(f"footwork.{foot}.along_shot", nearness * xp.tanh(along_shot / _SCALES[:, :2])),
        ]
    return found
