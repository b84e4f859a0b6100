"""Notices a robot's file that was written in millimetres, or that mixes up degrees and radians."""

import logging

import mujoco
import numpy as np

from arena.utils.errors import DohyoError

_LARGEST = 20.0  # metres across a single geom
_log = logging.getLogger("dohyo")


def check_lengths(model: mujoco.MjModel, inside: np.ndarray) -> None:
    """`inside` is a mask of the robot's bodies."""
    sizes = 2 * model.geom_aabb[:, 3:].max(axis=1) * inside[model.geom_bodyid]
    if sizes.max(initial=0) > _LARGEST:
        raise DohyoError(
            f"A shape of the body {model.body(model.geom_bodyid[sizes.argmax()]).name!r} is {sizes.max():.0f} m long."
            ' Lengths must be in metres, and a mesh in millimetres needs scale="0.001 0.001 0.001".'
        )


def check_angles(model: mujoco.MjModel, inside: np.ndarray) -> None:
    """Warns of ranges that are plausible only in the other unit."""
    is_hinge = model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE
    hinges = np.flatnonzero(is_hinge & model.jnt_limited & inside[model.jnt_bodyid])
    limits = np.abs(model.jnt_range[hinges]).max(axis=1)
    if len(wide := hinges[(limits > 4 * np.pi) & (limits <= 360)]):
        _log.warning(
            "The joint %r has the range %g to %g radians. If those are degrees, convert them.",
            model.joint(wide[0]).name,
            *model.jnt_range[wide[0]],
        )
    elif len(hinges) and np.degrees(limits.max()) < 2 * np.pi:
        _log.warning(
            'No joint turns more than %.1f degrees. If the ranges are in radians, add <compiler angle="radian"/>.',
            np.degrees(limits.max()),
        )
