"""Which of a skeleton's joints stands for each part of the body.

Rigs disagree on what a "shoulder" or a "leg" is, but not on hands and feet. So those are found by name, and the rest
by their place in the tree.
"""

import itertools
import re
from collections.abc import Mapping

from arena.body import ROOT, SIDES
from arena.errors import DohyoError, unknown
from arena.motion.bvh import Bvh

LIMBS = [
    tuple(f"{side}_{part}" for part in parts)
    for parts in (("upper_arm", "forearm", "hand"), ("thigh", "shin", "foot"))
    for side in SIDES
]
PARTS = (ROOT, "torso", "head", *itertools.chain(*LIMBS))
_WORDS = {"hand": "hand|wrist", "foot": "foot|ankle", "forearm": "fore_?arm|lower_?arm|elbow|radius"}
_HELPER = re.compile(r"twist|roll|(^|[\W_])ik([\W_]|$)", re.IGNORECASE)


def match(bvh: Bvh, given: Mapping[str, str]) -> dict[str, int]:
    """For each of `PARTS`, its joint. `given` names some outright. A rig without a head has its torso stand in."""
    found = {part: _named(bvh, part, name) for part, name in given.items()}
    missing = [limb[-1] for limb in LIMBS if not _place_limb(bvh, limb, found)]
    if missing:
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
    head = _search(bvh, r"head\d*$")
    found.setdefault("head", found["torso"] if head is None else head)
    return found


def _place_limb(bvh: Bvh, limb: tuple[str, ...], found: dict[str, int]) -> bool:
    upper, lower, end = limb
    tip = found[end] if end in found else _sided(bvh, end)
    if tip is None and (middle := found[lower] if lower in found else _sided(bvh, lower)) is not None:
        tip = next((index for index, joint in enumerate(bvh.joints) if joint.parent == middle), None)
    if tip is None:
        return False
    found[end] = tip
    for part, below in ((lower, end), (upper, lower)):
        if (joint := found[part] if part in found else _bone_above(bvh, found[below])) is None:
            return False
        found[part] = joint
    return True


def _bone_above(bvh: Bvh, joint: int) -> int | None:
    """The nearest ancestor that is no helper, and is somewhere else."""
    has_moved = False
    for below, above in itertools.pairwise(bvh.lineage(joint)):
        child = bvh.joints[below]
        shift = bvh.values[0, [column for name, column in child.channels.items() if name.endswith("position")]]
        has_moved = has_moved or any(child.offset) or any(shift)
        if has_moved and not _HELPER.search(bvh.joints[above].name):
            return above
    return None


def _sided(bvh: Bvh, part: str) -> int | None:
    side, _, kind = part.partition("_")
    if kind not in _WORDS:
        return None
    return _search(
        bvh,
        rf"({side}|(^|_){side[0]})_?({_WORDS[kind]})(_?(\d+|jnt|joint))?$|({_WORDS[kind]})_?({side}|{side[0]})(_?(\d+|jnt|joint))?$",
    )


def _search(bvh: Bvh, pattern: str) -> int | None:
    """The first joint whose name fits, whatever its case and its separators."""
    names = (re.sub(r"[\W_]+", "_", joint.name.lower()) for joint in bvh.joints)
    return next((i for i, name in enumerate(names) if re.search(pattern, name) and not _HELPER.search(name)), None)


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
