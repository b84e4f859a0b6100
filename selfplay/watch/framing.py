"""What the live page's camera keeps in view. The camera stands still, and the scene slides under it."""

import numpy as np

from arena.mdp.humanoid import HumanoidTask
from arena.mdp.protocol import State

FIELD_OF_VIEW = np.radians(45)
"""The camera's vertical field of view, in radians."""
LOOK_AT = np.array([0.0, 0.0, 0.7])
_ELEVATION = np.radians(28)
_HEIGHT = 2.0  # metres above the floor that stay in view
_LARGEST_VIEW = np.array([5.5, 4.5])  # half the length and width, in metres, of a play area that is shown whole
_AROUND_A_PLAYER = np.array([1.8, 1.2])


def reach(task: HumanoidTask) -> np.ndarray:
    """The metres along X and Y that are in view on each side of the focus."""
    return _AROUND_A_PLAYER if task.play_area is None else np.minimum(task.play_area, _LARGEST_VIEW)


def focus(task: HumanoidTask, state: State) -> np.ndarray:
    """The point of the floor that is in the middle of the view.

    A ring or a small pitch stays still. Anywhere larger, the view follows the point that the task names.
    """
    followed = np.asarray(task.focus(state.world.physics))
    if task.play_area is None:
        return followed
    slack = np.maximum(np.array(task.play_area) - _LARGEST_VIEW, 0)
    over_the_pitch = np.clip(followed, -slack, slack)
    return np.clip(over_the_pitch, followed - reach(task), followed + reach(task))


def camera_position(reach: np.ndarray, aspect: float) -> np.ndarray:
    """The nearest camera position, on the side of negative Y, that has everything within `reach` in view."""
    forward = np.array([0.0, np.cos(_ELEVATION), -np.sin(_ELEVATION)])
    up = np.array([0.0, np.sin(_ELEVATION), np.cos(_ELEVATION)])
    corners = np.array([(reach[0], y, z) for y in (-reach[1], reach[1]) for z in (0.0, _HEIGHT)]) - LOOK_AT
    depths = np.maximum(corners[:, 0] / aspect, np.abs(corners @ up)) / np.tan(FIELD_OF_VIEW / 2)
    return LOOK_AT - forward * np.max(depths - corners @ forward)
