"""The options for importing a motion, which are the flags of `dohyo motion` and the keys of a data set's entries."""

from typing import Annotated, Any, Literal

import pydantic
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from arena.motion.clip import RATES
from arena.utils.settings import Names, Settings


def _split_pairs(value: Any) -> Any:
    """Lets a mapping be written as `a=b,c=d`."""
    if isinstance(value, str):
        return {key.strip(): name.strip() for key, _, name in (pair.partition("=") for pair in value.split(","))}
    return value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class Options(Settings):
    """The options for importing a motion file."""

    start: Annotated[NonNegativeFloat, pydantic.Field(le=1e9)] = 0.0
    """The time in the file at which the clip starts, in seconds."""
    end: Annotated[PositiveFloat, pydantic.Field(le=1e9)] | None = None
    """The time in the file at which the clip ends, in seconds. The default is the file's end."""
    loop: bool | None = None
    """Whether the clip loops. The default is what the file says."""
    mirror: bool = False
    """Whether to swap left and right."""
    up: Annotated[Literal["x", "y", "z", "-x", "-y", "-z"] | None, pydantic.BeforeValidator(_lower)] = None
    """The axis that points up in a BVH, AMC or AMASS file. By default it is detected."""
    joints: Annotated[dict[str, str], pydantic.BeforeValidator(_split_pairs)] = {}
    """For a BVH or AMC file, the name of the joint that stands for each part of the body. The others are detected."""
    episode: NonNegativeInt = 0
    """The index of the episode to take from a replay."""
    player: NonNegativeInt = 0
    """The index of the player to take from a replay."""
    fps: Annotated[float, pydantic.Field(ge=RATES[0], le=RATES[1])] | None = None
    """The frame rate of a file that states none. The default is 30 for a CSV file, and 120 for an AMC file."""
    quaternion: Annotated[Literal["xyzw", "wxyz"] | None, pydantic.BeforeValidator(_lower)] = None
    """The order of a quaternion's entries in a robot's motion. By default it is worked out from the motion."""
    joint_order: Names = ()
    """The order of the joints in a robot's motion: `depth-first`, `breadth-first`, or their names.

    By default it is worked out from the motion.
    """
    skeleton: str = ""
    """The ASF file of an AMC file. By default it is looked for in the same folder."""
