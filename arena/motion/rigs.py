"""Matches the joints of a BVH skeleton to the parts of the humanoid.

Rigs disagree on what a "shoulder" or a "leg" is, but not on hands and feet. So hands and feet are found by name, and
the other parts by their place in the tree.
"""

import itertools
import re
from collections.abc import Mapping

from arena.bodies.body import FEET, ROOT, SIDES
from arena.motion.bvh import Bvh
from arena.utils.errors import DohyoError, unknown

LIMBS = [
    tuple(f"{side}_{part}" for part in parts)
    for parts in (("upper_arm", "forearm", "hand"), ("thigh", "shin", "foot"))
    for side in SIDES
]
PARTS = (ROOT, "torso", "head", *itertools.chain(*LIMBS))
_WORDS = {"hand": "hand|wrist", "foot": "foot|ankle", "forearm": "fore_?arm|lower_?arm|elbow|radius"}
_SUFFIX = r"(_?(\d+|jnt|joint|m))?$"
_HELPER = re.compile(r"(arm|leg|thigh|shin|calf|shldr|shoulder|elbow|knee|hip|hand|foot|_)(twist|roll)|(^|_)ik(_|$)")
_LONG_BONE = re.compile(r"(upper|lower|fore)_?(arm|leg)|thigh|shin|calf")


def match(bvh: Bvh, given: Mapping[str, str]) -> dict[str, int]:
    """Returns the joint for each of `PARTS`. `given` names some of them. If a rig has no head, its torso is used."""
    found = {part: _named(bvh, part, name) for part, name in given.items()}
    for limb in LIMBS:
        _place_limb(bvh, limb, found)
    # Only the lowest missing part of each limb is reported, since the parts above it are found from it.
    if missing := [part for limb in LIMBS for part in [each for each in limb if each not in found][-1:]]:
        names = [joint.name for joint in bvh.joints if joint.name]
        raise DohyoError(
            f"no joint could be placed as {', '.join(missing)}. Name each, as in"
            f" --joints={','.join(f'{part}=NAME' for part in missing)}, or under `joints` in a data set."
            f" A hand is the wrist's joint, and a foot the ankle's.\nIts joints are {names[:200]}."
        )
    arms, legs = ([found[limb[0]] for limb in pair] for pair in (LIMBS[:2], LIMBS[2:]))
    if len({found[part] for limb in LIMBS for part in limb}) < 3 * len(LIMBS):
        raise DohyoError("two parts of its limbs fall on one joint. Name them with --joints=PART=NAME,….")
    found.setdefault(ROOT, _fork(bvh, *legs))
    found.setdefault("torso", _fork(bvh, *arms))
    head = _search(bvh, f"head{_SUFFIX}")
    found.setdefault("head", found["torso"] if head is None else head)
    return found


def toes(bvh: Bvh, places: Mapping[str, int]) -> dict[str, int]:
    """Returns, under the key `FOOT_toe`, the first child joint or end site of each foot that has an offset from it."""
    children = [(joint.parent, index) for index, joint in enumerate(bvh.joints) if joint.offset.any()]
    return {f"{foot}_toe": index for parent, index in reversed(children) for foot in FEET if parent == places[foot]}


def _place_limb(bvh: Bvh, limb: tuple[str, ...], found: dict[str, int]) -> None:
    upper, lower, end = limb
    tip = found[end] if end in found else _sided(bvh, end)
    if tip is None and (middle := found[lower] if lower in found else _sided(bvh, lower)) is not None:
        tip = next((index for index, joint in enumerate(bvh.joints) if joint.parent == middle), None)
    if tip is None:
        return
    found[end] = tip
    for part, below in ((lower, end), (upper, lower)):
        if (joint := found[part] if part in found else _bone_above(bvh, found[below])) is None:
            return
        found[part] = joint


def _bone_above(bvh: Bvh, joint: int) -> int | None:
    """Returns the nearest ancestor that is at another position and is not a helper joint."""
    has_moved = False
    for below, above in itertools.pairwise(bvh.lineage(joint)):
        child = bvh.joints[below]
        shift = bvh.values[0, [column for name, column in child.channels.items() if name.endswith("position")]]
        has_moved = has_moved or any(child.offset) or any(shift)
        if has_moved and not _is_helper(bvh, above):
            return above
    return None


def _is_helper(bvh: Bvh, index: int) -> bool:
    """Whether the joint only twists a bone, is a target for inverse kinematics, or is the second half of a bone."""
    joint = bvh.joints[index]
    name = _plain(joint.name)
    above = _plain(bvh.joints[joint.parent].name) if joint.parent >= 0 else ""
    is_half = _LONG_BONE.search(name) and re.sub(r"[\d_]", "", name) == re.sub(r"[\d_]", "", above)
    return bool(is_half or _HELPER.search(name))


def _sided(bvh: Bvh, part: str) -> int | None:
    side, _, kind = part.partition("_")
    if kind not in _WORDS:
        return None
    before, after = f"({side}|(^|_){side[0]})_?({_WORDS[kind]})", rf"({_WORDS[kind]})\d*_?({side}|{side[0]})"
    return _search(bvh, f"({before}|{after}){_SUFFIX}")


def _search(bvh: Bvh, pattern: str) -> int | None:
    fitting = (index for index, joint in enumerate(bvh.joints) if re.search(pattern, _plain(joint.name)))
    return next((index for index in fitting if not _is_helper(bvh, index)), None)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower())


def _named(bvh: Bvh, part: str, name: str) -> int:
    names = [joint.name.casefold() for joint in bvh.joints]
    if part not in PARTS:
        raise unknown("part of the body", part, PARTS)
    if not name or name.casefold() not in names:
        raise unknown("joint", name, filter(None, (joint.name for joint in bvh.joints)))
    return names.index(name.casefold())


def _fork(bvh: Bvh, one: int, other: int) -> int:
    if not (shared := set(bvh.lineage(one)) & set(bvh.lineage(other))):
        raise DohyoError("its left and right limbs belong to different roots.")
    return max(shared)
