"""The settings of a robot: its MJCF or URDF file, and what Dohyo can't infer from that file."""

import contextlib
import functools
from typing import Annotated, Any, Literal
from xml.etree import ElementTree

import pydantic
from pydantic import NonNegativeFloat, PositiveFloat

from arena.bodies.robot_model import RobotModel
from arena.bodies.robots import packing
from arena.bodies.robots.presets import PRESETS
from arena.utils.errors import FileError
from arena.utils.settings import Names, Settings

BUILT_IN = "built-in"
"""The value of `mjcf` that stands for the built-in humanoid."""
Text = Annotated[str, pydantic.BeforeValidator(lambda value: str(value) if hasattr(value, "__fspath__") else value)]


def _readable(version: int) -> int:
    if version > packing.FORMAT:
        raise ValueError(f"this Dohyo reads stored robots up to format {packing.FORMAT}. Upgrade it")
    return version


def _axis(value: Any) -> Any:
    """Lets an axis such as `y` also be written as `+Y`."""
    return value.lower().removeprefix("+") if isinstance(value, str) else value


class Copy(Settings):
    """A copy of a robot's files.

    It is stored with the settings, so a run, a policy or an export needs no other file.
    """

    format: Annotated[int, pydantic.AfterValidator(_readable)] = 1
    """The version number of the stored copy."""
    of: str
    """The value of `mjcf` that the copy was made from."""
    packed: str = pydantic.Field(repr=False)
    """The robot's MJCF and meshes, compressed and encoded as base64 text."""

    def is_outdated(self) -> bool:
        """Whether the file has changed since it was copied. If it can't be read, this raises a `FileError`."""
        return packing.pack(self.of, self.format) != self.packed

    def has_same_source(self, other: "Copy") -> bool:
        """Whether both were made from the same model. From format 3 on, meshes are packed differently."""
        older, newer = sorted((self, other), key=lambda each: each.format)
        if older.packed != newer.packed and older.format < 3 <= newer.format:
            with contextlib.suppress(FileError):
                return _repacked(newer.of, newer.packed, older.format) == older.packed
        return older.packed == newer.packed


class RobotSettings(Settings):
    mjcf: Text = ""
    """The path of the robot's MJCF or URDF file, or `package://NAME/PATH` for a file in a Python package."""
    preset: Literal["", "g1", "h1", "t1"] = ""
    """A known robot, whose gains, default pose, body names and self-collisions replace those of the file."""
    root: str = ""
    """The name of the body that has the free joint. By default it is the free body with the most joints."""
    feet: Names = ()
    """The names of the bodies or geoms that may touch the floor. Any other contact with the floor is a fall.

    By default they are the bodies that the robot stands on in its stance.
    """
    forward: Annotated[Literal["auto", "x", "y", "-x", "-y"], pydantic.BeforeValidator(_axis)] = "auto"
    """The axis along which the robot faces in its file, or `auto` to detect it. The robot is turned to face +X."""
    control: Literal["position", "torque"] = "position"
    """Whether an action sets the targets of position servos, or sets torques."""
    stance: str = ""
    """The keyframe to stand in. The default is `home`, `stand`, `standing` or `stance`, or else the model's `qpos0`."""
    angles: dict[str, float] = {}
    """Angles in radians, by joint name, that replace those of the stance."""
    action_scale: PositiveFloat = 1.0
    """The most radians that an action of 1 adds to a servo's target. With a preset, it multiplies its scales."""
    stiffness: PositiveFloat = 2.5
    """The gain of a servo that replaces a motor, in torque limits per radian.

    A leg gets more if it needs it to stand.
    """
    damping_time: NonNegativeFloat = 0.04
    """The damping of a servo that replaces a motor is its gain times this many seconds."""
    self_collision: bool = True
    """Whether the robot's parts collide with each other where its file allows it."""
    capsules: bool | None = None
    """Whether capsules replace the colliding meshes, boxes, cylinders and ellipsoids. A preset turns it on."""
    stored: Copy | None = None
    """A copy of the robot's files. Dohyo fills it in when it first reads `mjcf`."""

    @pydantic.model_validator(mode="after")
    def _store(self) -> "RobotSettings":
        changed = [key for key, value in self.essence.items() if value != type(self).model_fields[key].default]
        if self.preset and not self.is_robot:
            raise ValueError(
                f"the preset {self.preset} needs the robot's model. Set mjcf to the file {PRESETS[self.preset].source}"
                " of MuJoCo Menagerie, which is at https://github.com/google-deepmind/mujoco_menagerie"
            )
        if changed and not self.is_robot:
            raise ValueError(f"{changed[0]} is a setting of a robot, and mjcf names no file")
        if not self.is_robot or self.stored is None or self.stored.of != self.mjcf:
            copy = Copy(format=packing.FORMAT, of=self.mjcf, packed=packing.pack(self.mjcf)) if self.is_robot else None
            object.__setattr__(self, "stored", copy)  # The settings are frozen, but they are still being built.
        return self

    @property
    def is_robot(self) -> bool:
        return self.mjcf not in ("", BUILT_IN)

    @property
    def essence(self) -> dict[str, Any]:
        """All settings except the file's name and its stored copy."""
        return {key: value for key, value in self if key not in ("mjcf", "stored")}

    def is_same(self, other: "RobotSettings") -> bool:
        """Whether both describe the same robot, wherever their files were read from."""
        if not (self.stored and other.stored):
            return self.stored == other.stored
        differing = {key for key, value in self.essence.items() if value != other.essence[key]}
        # The root and the feet may be named in one and inferred in the other.
        if differing - {"root", "feet"} or not self.stored.has_same_source(other.stored):
            return False
        if differing or self.stored.format != other.stored.format:
            one = self.robot_model()
            another = other.robot_model()
            return (one.joints, one.feet, _without_meshes(one)) == (
                another.joints,
                another.feet,
                _without_meshes(another),
            )
        return True

    def robot_model(self) -> RobotModel:
        return _fitted(self.model_dump_json())


def _without_meshes(robot_model: RobotModel) -> list[str]:
    """Lists the robot's solid geoms, and the elements of its MJCF that don't depend on how its meshes were packed."""
    elements = ElementTree.fromstring(robot_model.spec.to_xml()).iter()
    kept = [f"{each.tag} {each.attrib}" for each in elements if each.tag != "mesh" and "mesh" not in each.attrib]
    return kept + [robot_model.model.geom(geom).name for geom in robot_model.solids]


@functools.lru_cache(maxsize=8)
def _repacked(file: str, packed: str, stored_format: int) -> str | None:
    """Returns the file's copy in an older format, provided that `packed` is still its copy in today's."""
    return packing.pack(file, stored_format) if packing.pack(file) == packed else None


@functools.lru_cache(maxsize=8)
def _fitted(settings: str) -> RobotModel:
    from arena.bodies.robots.fitting import fit  # It imports this module.

    return fit(RobotSettings.model_validate_json(settings))
