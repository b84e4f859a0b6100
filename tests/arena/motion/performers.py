"""A known motion, written as BVH on any rig."""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

from arena.bodies.body import Lengths
from arena.motion import edits
from arena.motion.clip import JOINTS
from arena.motion.generated import walk

LIMBS = ("upper_arm", "forearm", "hand", "thigh", "shin", "foot")
RIGS = {
    "mixamo": "mixamorig:{Side}Arm mixamorig:{Side}ForeArm mixamorig:{Side}Hand mixamorig:{Side}UpLeg"
    " mixamorig:{Side}Leg mixamorig:{Side}Foot",
    "xsens": "{Side}Shoulder {Side}Elbow {Side}Wrist {Side}Hip {Side}Knee {Side}Ankle",
    "daz": "{s}Shldr {s}ForeArm {s}Hand {s}Thigh {s}Shin {s}Foot",
    "unreal": "upperarm_{s} lowerarm_{s} hand_{s} thigh_{s} calf_{s} foot_{s}",
    "biped": "Bip01~{s}~UpperArm Bip01~{s}~Forearm Bip01~{s}~Hand Bip01~{s}~Thigh Bip01~{s}~Calf Bip01~{s}~Foot",
    "rigify": "DEF-upper_arm.{s} DEF-forearm.{s} DEF-hand.{s} DEF-thigh.{s} DEF-shin.{s} DEF-foot.{s}",
    "troll": "Troll:{Side}Arm Troll:{Side}ForeArm Troll:{Side}Hand Troll:{Side}UpLeg Troll:{Side}Leg Troll:{Side}Foot",
    "unknown": "{s}1 {s}2 {s}3 {s}4 {s}5 {s}6",
}
Y_UP = Rotation.from_matrix([[0, 1, 0], [0, 0, 1], [1, 0, 0]])


def stroll():
    """A walk with a twist of the waist and one arm raised, so that it has no symmetry."""
    clip = walk(Lengths())
    qpos, phase = clip.qpos.copy(), np.sin(np.linspace(0, 2 * np.pi, len(clip.qpos)))
    for joint, angle in {"abdomen_z": 0.3 * phase, "left_shoulder_x": 0.9, "left_elbow": phase / 2 - 1.1}.items():
        qpos[:, 7 + JOINTS.index(joint)] = angle
    return edits.centre(clip.moving(qpos))


def as_bvh(clip, rig="mixamo", units=100, axes=Y_UP, orders=("ZXY",), rest="T", six=False, dummy=False, t_pose=0):
    skeleton, frames = clip.skeleton, len(clip.qpos)
    positions, orientations = skeleton.pose(clip.qpos)
    names = {"pelvis": "Hips", "torso": "Chest", "head": "Head"} | {
        f"{side}_{part}": name.format(Side=side.title(), s=side[0]).replace("~", " ")
        for side in ("left", "right")
        for part, name in zip(LIMBS, RIGS[rig].split(), strict=True)
    }
    at_rest = [axes * _at_rest(part, rest, index) for index, part in enumerate(skeleton.names)]
    turns = [
        axes * Rotation.from_quat(orientations[:, i], scalar_first=True) * each.inv() for i, each in enumerate(at_rest)
    ]
    lines, columns, order = ["HIERARCHY"], [], itertools.cycle(orders)

    def write(index, keyword):
        parent, letters = skeleton.parents[index], next(order)
        offset = units * at_rest[parent].apply(skeleton.body.parts[index].offset)
        channels = [f"{letter}position" for letter in "XYZ"] * (six or not index) + [f"{x}rotation" for x in letters]
        lines.extend([f"{keyword} {names[skeleton.names[index]]}", "{", "OFFSET {:f} {:f} {:f}".format(*offset)])
        lines.append(f"CHANNELS {len(channels)} {' '.join(channels)}")
        if len(channels) == 6:
            columns.append(np.tile(offset, (frames, 1)) if index else units * axes.apply(positions[:, 0]))
        local = turns[parent].inv() * turns[index] if index else turns[0]
        columns.append(local.as_euler(letters, degrees=True, suppress_warnings=True))
        children = [child for child, above in enumerate(skeleton.parents) if above == index]
        for child in children:
            write(child, "JOINT")
        tip = "OFFSET {:f} {:f} {:f}".format(*units * at_rest[index].apply([0.13, 0, -0.05]))
        lines.extend(["End Site", "{", tip, "}"] * (not children) + ["}"])

    lines += ["ROOT Reference", "{", "OFFSET 0 0 0", "CHANNELS 0"] * dummy
    write(0, "JOINT" if dummy else "ROOT")
    rows = np.hstack(columns)
    if t_pose:
        rows = np.vstack([*[np.r_[rows[0, :3], np.zeros(rows.shape[1] - 3)]] * t_pose, rows])
    lines += ["}"] * dummy + ["MOTION", f"Frames: {len(rows)}", f"Frame Time: {1 / clip.fps:.7f}"]
    return "\n".join([*lines, *(" ".join(f"{value:.5f}" for value in row) for row in rows), ""])


def _at_rest(part, rest, index):
    """How the part is turned in the rig's rest pose."""
    if rest == "scrambled":
        return Rotation.random(rng=index)
    side, _, kind = part.partition("_")
    arms, legs = {"T": (90, 0), "A": (45, 20), "I": (0, 0)}[rest]
    degrees = arms if kind in LIMBS[:3] else legs if kind in LIMBS else 0
    return Rotation.from_euler("x", degrees if side == "left" else -degrees, degrees=True)
