"""Visual cues that suggest to a player that it is being watched.

They are added to a copy of the scene that is only drawn, so they don't affect the physics.
"""

import functools
from collections.abc import Callable, Iterable

import mujoco

from arena.scene.scene import Scene
from arena.utils.registry import Registry

_PLACE = 7.5  # metres along +X, which is past every target and goal
_HEIGHT = 2.6  # metres
_AMBER = (1.9, 1.3, 0.6)
_SHAPES = mujoco.mjtGeom


def camera(spec: mujoco.MjSpec, is_on: bool = True) -> None:
    """Adds a camera on a mast, large enough to show in a small picture.

    It has a red lamp if on, and points down if off.
    """
    add = spec.worldbody.add_site
    shade = 0.95 if is_on else 0.4
    back = (_PLACE, 0, _HEIGHT)
    lens = (_PLACE - 0.8, 0, _HEIGHT - 0.2) if is_on else (_PLACE - 0.3, 0, _HEIGHT - 0.8)
    add(type=_SHAPES.mjGEOM_CYLINDER, fromto=(_PLACE, 0, 0, *back), size=0.08, rgba=(0.6, 0.6, 0.6, 1))
    add(type=_SHAPES.mjGEOM_CYLINDER, fromto=(*back, *lens), size=0.45, rgba=(shade, shade, shade, 1))
    add(pos=lens, size=0.28, rgba=(0.05, 0.05, 0.05, 1))
    if is_on:
        add(pos=(_PLACE - 0.5, 0, _HEIGHT + 0.6), size=0.25, rgba=(1, 0.05, 0.05, 1))


def light(spec: mujoco.MjSpec) -> None:
    """Adds an amber floodlight, which is visible whichever way a player looks."""
    kind = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    spec.worldbody.add_light(type=kind, dir=(-0.2, 0, -1), diffuse=(0.9, 0.45, 0), specular=(0, 0, 0), castshadow=False)
    # OpenGL clamps the light before it applies a texture, and the floor is at that limit already, so its tiles change.
    tiles = spec.texture("tiles")
    tiles.rgb1 = tiles.rgb1 * _AMBER
    tiles.rgb2 = tiles.rgb2 * _AMBER


CUES: Registry[Callable[[mujoco.MjSpec], None]] = Registry(
    "cue", {"camera": camera, "camera_off": functools.partial(camera, is_on=False), "light": light}
)


def with_cues(scene: Scene, cues: Iterable[str]) -> str:
    """Returns the MJCF of the scene with the named cues added."""
    spec = scene.spec.copy()
    for cue in cues:
        CUES[cue](spec)
    return spec.to_xml()
