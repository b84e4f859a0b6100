"""Detects which way a robot faces, from its toes and from the names of its left and right parts."""

import logging
import math

import mujoco
import numpy as np

from arena.bodies.robot_model import Foot, RobotModel

YAWS = {"x": 0.0, "y": math.pi / 2, "-x": math.pi, "-y": -math.pi / 2}
"""The angle from +X, in radians, of each direction in which a robot may face in its file."""
_NEAR_AXIS = math.cos(math.radians(25))
_TOE_LEAD = 0.03  # the share of a foot's length by which its middle must be ahead of its ankle
_TOLERANCE = 0.03  # as a share of the robot's height
_log = logging.getLogger("dohyo")


def detect(robot_model: RobotModel, file: str) -> str:
    """Returns the key of `YAWS` that the toes point along.

    If that is unclear, or the names disagree, it returns `x`.
    """
    data = robot_model.posed(robot_model.rest)
    toes = _axis_near(np.sum([_toe_lead(robot_model, data, foot) for foot in robot_model.feet], axis=0))
    sides = _axis_near(_ahead_by_names(robot_model.model, data))
    if toes in YAWS and sides in (toes, None):
        if toes != "x":
            _log.info("%s faces %s, so it is turned to face +X. The setting robot.forward overrides that.", file, toes)
        return toes
    is_sideways = _feet_are_mirrored(robot_model, data, axis=0) and not _feet_are_mirrored(robot_model, data, axis=1)
    if {toes, sides} - {"x", None} or (is_sideways and not toes and not sides):
        _log.warning(
            "%s may not face +X, which is taken for its front. Set robot.forward to x, y, -x or -y, whichever it faces."
            " If it is none of them, turn its root body in the file.",
            file,
        )
    return "x"


def _axis_near(direction: np.ndarray) -> str | None:
    """Returns the key of `YAWS` that is near the direction, or else `oblique`. A direction of no length gives None."""
    if (length := np.linalg.norm(direction)) < 1e-3:
        return None
    near = (name for name, yaw in YAWS.items() if direction @ (math.cos(yaw), math.sin(yaw)) > _NEAR_AXIS * length)
    return next(near, "oblique")


def _toe_lead(robot_model: RobotModel, data: mujoco.MjData, foot: Foot) -> np.ndarray:
    """Returns the offset from the ankle to the middle of the foot. It is zero unless the foot is long and flat."""
    model = robot_model.model
    geoms = np.flatnonzero(robot_model.sole(foot))
    if not len(geoms):
        return np.zeros(2)
    corners = robot_model.corners(data, geoms).reshape(-1, 3)
    low = corners.min(axis=0)
    high = corners.max(axis=0)
    ankle = data.xanchor[model.body_jntadr[model.body_weldid[model.geom_bodyid[geoms[0]]]]]
    size = high - low
    lead = ((low + high) / 2 - ankle)[:2]
    along = size[:2].argmax()
    is_flat = ankle[2] - low[2] < size[along]
    if is_flat and _TOE_LEAD < abs(lead[along]) / size[along] < 0.5:
        return lead * (np.arange(2) == along) if size[along] > 1.2 * size[:2].min() else lead
    return np.zeros(2)


def _ahead_by_names(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """Estimates the forward direction from the bodies whose names differ only by `left` and `right`."""
    places = {model.body(index).name.lower(): data.xipos[index] for index in range(1, model.nbody)}
    leftward = np.zeros(3)
    for name, place in places.items():
        leftward += place - places.get(name.replace("left", "right"), place)
    return np.array([leftward[1], -leftward[0]])


def _feet_are_mirrored(robot_model: RobotModel, data: mujoco.MjData, axis: int) -> bool:
    """Whether reversing that axis moves each foot to the place of another foot."""
    soles = [data.geom_xpos[robot_model.sole(foot)] for foot in robot_model.feet]
    places = np.array([sole.mean(axis=0) for sole in soles if len(sole)]).reshape(-1, 3)
    images = places * np.where(np.arange(3) == axis, -1, 1)
    gaps = np.abs(images[:, None] - places[None]).max(axis=-1) + np.diag(np.full(len(places), np.inf))
    return bool((gaps.min(axis=1, initial=np.inf) < _TOLERANCE * robot_model.centre[2]).all())
