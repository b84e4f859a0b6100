"""Simple clips that are computed from a few curves, so that every recipe runs without a download."""

import functools
from collections.abc import Callable

import numpy as np

from arena.bodies.body import SIDES, Lengths
from arena.motion import shadow_boxing
from arena.motion.clip import Clip
from arena.motion.curves import ANKLE, PREFIX, arms_at_ease, as_clip, leg
from arena.utils.registry import Registry

ALL = PREFIX + "all"
BOXING = PREFIX + "boxing"


def walk(lengths: Lengths) -> Clip:
    phase = np.linspace(0, 1, 34)
    stride = 1.1 * lengths.leg
    stance = 0.6
    sway = -0.025 * np.sin(2 * np.pi * (phase - 0.05))
    height = 0.945 + 0.012 * np.cos(4 * np.pi * (phase - 0.3))
    root = np.column_stack([stride * phase, sway, lengths.leg * height + ANKLE])
    curves = arms_at_ease()
    for side, own in zip(SIDES, (phase % 1, (phase + 0.5) % 1), strict=True):
        swung = np.clip((own - stance) / (1 - stance), 0, 1)
        ahead = stride * (stance / 2 - own + (1 - np.cos(np.pi * swung)) / 2)
        drop = lengths.leg * (height - 0.09 * np.sin(np.pi * swung) ** 2)
        curves |= leg(side, lengths, ahead, -SIDES[side] * sway, drop)
        curves[f"{side}_shoulder_y"] = 0.35 * np.cos(2 * np.pi * own)
    return as_clip("walk", lengths, root, curves | {"abdomen_y": 0.08})


def squat(lengths: Lengths) -> Clip:
    depth = (1 - np.cos(np.linspace(0, 2 * np.pi, 76))) / 2
    back = 0.12 * lengths.leg * depth
    drop = lengths.leg * (0.98 - 0.3 * depth)
    curves = arms_at_ease()
    for side in SIDES:
        curves |= leg(side, lengths, back + 0.03, 0 * depth, drop) | {f"{side}_shoulder_y": -1.9 * depth}
    root = np.column_stack([-back, 0 * depth, drop + ANKLE])
    return as_clip("squat", lengths, root, curves | {"abdomen_y": 0.6 * depth})


def wave(lengths: Lengths) -> Clip:
    swing = np.sin(np.linspace(0, 2 * np.pi, 31))
    drop = np.full_like(swing, 0.98 * lengths.leg)
    curves = arms_at_ease()
    for side in SIDES:
        curves |= leg(side, lengths, 0 * swing - 0.02, 0 * swing, drop)
    curves |= {"right_shoulder_y": -1.3, "right_shoulder_x": 0.6, "right_shoulder_z": 0.5 * swing, "right_elbow": -1.5}
    return as_clip("wave", lengths, np.column_stack([0 * swing, 0 * swing, drop + ANKLE]), curves)


_EVERYDAY = {PREFIX + make.__name__: make for make in (walk, squat, wave)}
_BOXING = {PREFIX + name: functools.partial(shadow_boxing.make, name) for name in shadow_boxing.MOVES}
_FIGHTING = _BOXING | {PREFIX + "kick": shadow_boxing.kick}
GENERATED: Registry[Callable[[Lengths], Clip]] = Registry("generated clip", _EVERYDAY | _FIGHTING)


def generate(name: str, lengths: Lengths) -> list[Clip]:
    """Returns one clip, or a set. `generated:boxing` is a boxer's moves. `generated:all` has no fighting moves."""
    sets = {BOXING: list(_BOXING), ALL: [each for each in GENERATED if each not in _FIGHTING]}
    return [GENERATED[each](lengths) for each in sets.get(name, [name])]
