"""A motion clip of the whole body, and the file that holds one or more clips."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from arena.bodies.body import HumanoidSpec, Lengths
from arena.bodies.kinematics import Skeleton
from arena.utils import archives, frames

FORMAT = 1
MAX_BYTES = 2**31
MAX_FRAMES = 1_000_000
RATES = (1.0, 10_000.0)
"""The lowest and the highest frame rate that a clip may have, in frames per second."""
AXES = HumanoidSpec().axes
JOINTS = [axis.name for axis in AXES]


@dataclasses.dataclass(frozen=True)
class Clip:
    name: str
    fps: float
    qpos: Float[np.ndarray, "frames nq"]
    """For each frame, the root's position and orientation, followed by the angle of each of `JOINTS`."""
    lengths: Lengths
    loop: bool = False
    """Whether the last frame repeats the pose of the first, possibly at another place on the floor."""
    weight: float = 1.0
    """How often the clip is drawn, relative to the other clips of a data set."""

    @property
    def seconds(self) -> float:
        return (len(self.qpos) - 1) / self.fps

    @property
    def skeleton(self) -> Skeleton:
        return Skeleton(HumanoidSpec(lengths=self.lengths))

    def moving(self, qpos: np.ndarray) -> "Clip":
        """Returns the clip with other frames.

        The sign of each quaternion is chosen to be near the previous one, so that frames can be interpolated.
        """
        turns = frames.direction(qpos[:, 3:7])
        qpos = np.array(qpos, float)
        flips = np.where(np.sum(turns[1:] * turns[:-1], axis=1) < 0, -1, 1)
        qpos[:, 3:7] = turns * np.cumprod(np.r_[1, flips])[:, None]
        return dataclasses.replace(self, qpos=qpos)


def encode(clips: Sequence[Clip]) -> bytes:
    listed = [{"name": c.name, "frames": len(c.qpos), "loop": c.loop, "weight": c.weight} for c in clips]
    header = {"kind": "clip", "format": FORMAT, "lengths": clips[0].lengths.to_dict(), "clips": listed}
    skeleton = clips[0].skeleton
    qpos = np.concatenate([clip.qpos for clip in clips])
    arrays = {
        "fps": np.squeeze([clip.fps for clip in clips]),
        "qpos": qpos,
        "joint_names": JOINTS,
        "body_names": skeleton.names,
        "body_pos": skeleton.pose(qpos.astype(np.float32)).positions,
    }
    return archives.encode(header, arrays)


def read(path: Path) -> list[Clip]:
    with archives.explaining_damage(path, "clip"):
        header, arrays = archives.read(path, "clip", FORMAT, MAX_BYTES)
        qpos = arrays["qpos"]
        rates = arrays["fps"].reshape(-1)
        counts = [each["frames"] for each in header["clips"]]
        if qpos.shape != (sum(counts), 7 + len(JOINTS)) or min(counts) < 2 or not np.isfinite(qpos).all():
            raise ValueError("its frames are too few, aren't finite or don't fit the body")
        if not all(RATES[0] <= fps <= RATES[1] for fps in rates):
            raise ValueError(f"its fps is {arrays['fps']}")
        lengths = Lengths.parse(header["lengths"])
        pieces = np.split(qpos, np.cumsum(counts)[:-1])
        return [
            Clip(str(each["name"]), float(fps), rows, lengths, bool(each["loop"]), float(each["weight"]))
            for each, fps, rows in zip(header["clips"], rates, pieces, strict=True)
        ]
