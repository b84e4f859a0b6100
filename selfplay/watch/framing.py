"""What the live page's camera keeps in view. The camera stands still, and the scene slides under it."""

import numpy as np

from arena.mdp.humanoid import HumanoidTask
from arena.mdp.protocol import State
from arena.tasks.games.field import FieldGame
from arena.tasks.games.sumo import Sumo

FIELD_OF_VIEW = np.radians(45)
"""From the bottom of the picture to its top."""
LOOK_AT = np.array([0.0, 0.0, 0.7])
_ELEVATION = np.radians(28)
_HEIGHT = 2.0  # metres above the floor that stay in view
_MARGIN = 0.5  # metres around a ring or a pitch
_LARGEST_PITCH = np.array([5.0, 4.0])  # half the length and width, in metres, of one that is shown whole
_AROUND_A_PLAYER = np.array([1.8, 1.2])


def reach(task: HumanoidTask) -> np.ndarray:
    """The metres along X and Y that are in view on each side of the focus."""
    if isinstance(task, Sumo):
        return np.full(2, task.settings.ring_radius)
    if isinstance(task, FieldGame):
        return np.minimum(_half_pitch(task), _LARGEST_PITCH) + _MARGIN
    return _AROUND_A_PLAYER


def focus(task: HumanoidTask, state: State) -> np.ndarray:
    """The point of the floor that is in the middle of the view.

    A ring or a small pitch stays still. On a larger pitch the view follows the ball or, without one, the players.
    """
    if isinstance(task, Sumo):
        return np.zeros(2)
    physics = state.world.physics
    players = np.array([physics.qpos[root : root + 2] for root in task.joint_layout.qpos_roots])
    if not isinstance(task, FieldGame):
        return players.mean(axis=0)
    ball = task.ball(physics)
    followed = players.mean(axis=0) if ball is None else np.asarray(ball.position[:2])
    slack = np.maximum(_half_pitch(task) - _LARGEST_PITCH, 0)
    over_the_pitch = np.clip(followed, -slack, slack)
    return np.clip(over_the_pitch, followed - reach(task), followed + reach(task))


def camera_position(reach: np.ndarray, aspect: float) -> np.ndarray:
    """The nearest place, on the side of negative Y, from which a picture of that shape holds all within `reach`."""
    forward = np.array([0.0, np.cos(_ELEVATION), -np.sin(_ELEVATION)])
    up = np.array([0.0, np.sin(_ELEVATION), np.cos(_ELEVATION)])
    corners = np.array([(reach[0], y, z) for y in (-reach[1], reach[1]) for z in (0.0, _HEIGHT)]) - LOOK_AT
    depths = np.maximum(corners[:, 0] / aspect, np.abs(corners @ up)) / np.tan(FIELD_OF_VIEW / 2)
    return LOOK_AT - forward * np.max(depths - corners @ forward)


def _half_pitch(task: FieldGame) -> np.ndarray:
    return np.array([task.settings.line, task.width / 2])
