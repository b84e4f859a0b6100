"""Works out which body is a robot's root and which are its feet, for settings that don't name them."""

import mujoco
import numpy as np

from arena.bodies.robot_model import RobotModel
from arena.utils.errors import DohyoError

_NEAR_FLOOR = 0.05  # as a share of the robot's whole height
_LEVEL = 0.005  # the share of that height within which two parts are level


def root(model: mujoco.MjModel) -> str:
    """Returns the free body that has the most joints below it."""
    free = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    if not len(free):
        raise DohyoError("No body has a free joint. Add <freejoint/> to the robot's root body.")
    joints = np.bincount(model.body_rootid[model.jnt_bodyid])[free]
    largest = [model.body(body).name for body in free[joints == joints.max()]]
    if len(largest) > 1:
        raise DohyoError(f"The file has several robots. Set robot.root to one of {', '.join(largest)}.")
    return largest[0]


def feet(footless: RobotModel) -> tuple[str, ...]:
    """Returns the rigid parts that the robot stands on in its stance, each with the toes that are below it."""
    model = footless.model
    data = footless.posed(footless.rest)
    geoms = np.arange(1, model.ngeom)
    if not len(geoms):
        raise DohyoError("The robot has no geoms, so it has nothing to stand on. Give its bodies shapes.")
    depths = footless.depths(data, geoms)
    height = depths.max() + footless.corners(data, geoms)[..., 2].max()
    owners = model.body_weldid[model.geom_bodyid[geoms]]
    parts = set(owners[depths > depths.max() - _NEAR_FLOOR * height].tolist())
    for part in sorted(parts):  # A shin or an ankle may come near the floor too, but the foot below it is lower.
        own = depths[owners == part].max()
        below = [part in _ancestors(model, body) for body in owners]
        if own < depths[below].max(initial=-np.inf) - _LEVEL * height:
            parts.remove(part)
    highest = [part for part in sorted(parts) if parts.isdisjoint(_ancestors(model, part))]
    if highest == [1]:
        ends = [body.name for body in footless.spec.bodies if not body.bodies]
        raise DohyoError(
            "The robot's root touches the floor, so its feet can't be found. Name a keyframe in robot.stance, or set"
            f" robot.feet to the bodies or geoms that it stands on. Its limbs end in {', '.join(ends)}."
        )
    return tuple(model.body(part).name for part in highest)


def _ancestors(model: mujoco.MjModel, body: int) -> list[int]:
    ancestors = []
    while body := model.body_parentid[body]:
        ancestors.append(int(body))
    return ancestors
