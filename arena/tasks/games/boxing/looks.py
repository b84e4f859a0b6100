"""The ring and the boxers' kit. They are sites and colours, so nothing here affects the physics."""

import itertools
from collections.abc import Sequence

import mujoco
import numpy as np

_SHAPES = mujoco.mjtGeom
_CANVAS = (0.62, 0.66, 0.7, 1)
_APRON = (0.1, 0.16, 0.34, 1)
_WHITE = (0.95, 0.95, 0.92, 1)
_SKIN = (0.82, 0.62, 0.47, 1)
_BARE = ("torso", "head", "upper_arm", "forearm", "shin")
_ROPE_HEIGHTS = (0.4, 0.8, 1.2)  # metres
_POST_HEIGHT = 1.35  # metres
_APRON_WIDTH = 0.6  # metres
_GLOVE_RADIUS = 0.075  # metres


def add_ring(spec: mujoco.MjSpec, size: float, colours: Sequence[np.ndarray]) -> None:
    """Adds a canvas, three ropes, and posts of which two opposite ones have the boxers' colours."""
    add = spec.worldbody.add_site
    half = size / 2
    add(type=_SHAPES.mjGEOM_BOX, size=(half + _APRON_WIDTH, half + _APRON_WIDTH, 0.004), rgba=_APRON)
    add(type=_SHAPES.mjGEOM_BOX, size=(half, half, 0.008), rgba=_CANVAS)
    corners = [(-half, -half), (half, -half), (half, half), (-half, half)]
    for corner, colour in zip(corners, (colours[0], _WHITE, colours[1], _WHITE), strict=True):
        add(type=_SHAPES.mjGEOM_CAPSULE, fromto=(*corner, 0, *corner, _POST_HEIGHT), size=0.08, rgba=colour)
    for (start, end), height in itertools.product(itertools.pairwise([*corners, corners[0]]), _ROPE_HEIGHTS):
        add(type=_SHAPES.mjGEOM_CAPSULE, fromto=(*start, height, *end, height), size=0.012, rgba=_WHITE)


def add_glove(fist: mujoco.MjsBody, colour: np.ndarray) -> None:
    centre = np.mean([geom.pos for geom in fist.geoms], axis=0)
    fist.add_site(pos=centre, size=_GLOVE_RADIUS, rgba=colour)


def dress_humanoid(spec: mujoco.MjSpec, player: int, colour: np.ndarray) -> None:
    """Leaves only the trunks and the boots in the player's colour, and adds a head guard that shows where it looks."""
    for geom in spec.geoms:
        if geom.name.startswith(f"{player}/"):
            geom.rgba = _SKIN if geom.parent.name.endswith(_BARE) else colour
    head = spec.body(f"{player}/head")
    skull = head.geoms[0]
    head.add_site(pos=np.add(skull.pos, (-0.02, 0, 0.015)), size=1.03 * skull.size[0], rgba=colour)
