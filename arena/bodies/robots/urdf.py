"""Reads a URDF file as a robot with a free root. MuJoCo parses it, once its meshes have been found."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from arena.bodies.robot_model import UNDRAWN
from arena.utils.errors import FileError

_MESH_SUFFIXES = (".stl", ".obj", ".msh")
_SUBSTITUTION = re.compile(r"\$[{(]")
_log = logging.getLogger("dohyo")


def recognises(path: Path) -> bool:
    """Whether the file is named as a URDF or a xacro file, or begins as one."""
    with path.open("rb") as file, contextlib.suppress(ElementTree.ParseError, ValueError, LookupError):
        if path.suffix.lower() in (".urdf", ".xacro"):
            return True
        _, first = next(ElementTree.iterparse(file, ("start",)))
        return bool(first.tag == "robot")
    return False


def parse(path: Path) -> mujoco.MjSpec:
    robot = _read(path)
    _refuse_xacro(robot, path)
    for joint in robot.iterfind("joint[mimic]"):
        raise FileError(
            f"In {path}, the joint {joint.get('name')!r} mimics another, which Dohyo doesn't simulate. Make it a fixed"
            " joint, or delete its <mimic> so that it has a motor of its own."
        )
    compiler = _child(_child(robot, "mujoco"), "compiler")
    _find_meshes(robot, path, compiler.attrib.pop("meshdir", ""))
    compiler.attrib |= {"discardvisual": "false", "fusestatic": "false", "strippath": "false"}
    for visual in robot.iterfind("link/visual"):
        visual.attrib.pop("name", None)  # It often repeats the name of a <collision>.
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, "unicode"))
    for body in spec.worldbody.bodies:
        if not body.joints:
            body.add_freejoint()
    has_masses = robot.find("link/inertial") is not None
    for geom in spec.geoms:
        if geom.contype and not all(each.contype for each in geom.parent.geoms):  # The link's <visual> is drawn.
            geom.group = UNDRAWN
        if has_masses:  # A link without <inertial> has no mass, where MuJoCo would weigh its shapes.
            geom.density = 0
    return spec


def _read(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(path.read_bytes().lstrip(b" \t\r\n"))
    except (ElementTree.ParseError, LookupError) as error:
        raise FileError(f"{path} isn't valid XML: {error}.") from None


def _refuse_xacro(robot: ElementTree.Element, path: Path) -> None:
    """Xacro's output may still declare its namespace, so only its elements and substitutions are refused."""
    kinematic = [each for tag in ("link", "joint") for part in robot.iterfind(tag) for each in part.iter()]
    has_substitution = any(_SUBSTITUTION.search(value) for each in kinematic for value in each.attrib.values())
    if has_substitution or any("xacro}" in each.tag for each in robot.iter()):
        raise FileError(
            f"{path} is a xacro file. Expand it first, with `xacro {path.name} -o robot.urdf`, and name the result."
            " `pip install xacro` installs that command."
        )


def _child(parent: ElementTree.Element, tag: str) -> ElementTree.Element:
    found = parent.find(tag)
    return ElementTree.SubElement(parent, tag) if found is None else found


def _find_meshes(robot: ElementTree.Element, path: Path, meshdir: str) -> None:
    """Gives each mesh its absolute path. A `<visual>` whose mesh can't be used is left out, with a warning."""
    undrawn = []
    for link in robot.iterfind("link"):
        for shape in (*link.findall("visual"), *link.findall("collision")):
            if (mesh := shape.find("geometry/mesh")) is None:
                continue
            name = mesh.get("filename", "")
            if found := next(filter(Path.is_file, _candidates(name, path.parent, meshdir)), None):
                mesh.set("filename", str(found))
            elif shape.tag == "visual":
                link.remove(shape)
                undrawn.append(name)
            else:
                raise FileError(f"In {path}, the link {link.get('name')!r} collides by {_explain_absence(name)}")
    if undrawn:
        _log.warning("%d visual meshes are left out. The first is %s", len(undrawn), _explain_absence(undrawn[0]))


def _explain_absence(name: str) -> str:
    if not name.lower().endswith(_MESH_SUFFIXES):
        return f"{name!r}, whose format MuJoCo can't read. Save it beside itself as STL or OBJ."
    cure = (
        "Keep the URDF in its package's folder, or set ROS_PACKAGE_PATH." if "package://" in name else "Correct that."
    )
    return f"{name!r}, which wasn't found. {cure}"


def _candidates(name: str, folder: Path, meshdir: str) -> Iterator[Path]:
    """Yields the files that a mesh's name may stand for, the likeliest first."""
    name = name.replace("\\", "/").removeprefix("file://")
    if name.startswith("package://"):
        package, _, inside = name.removeprefix("package://").partition("/")
        above = [folder, *folder.parents]
        listed = [Path(each).absolute() for each in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if each]
        places = [each / package / inside for each in (*above, *listed)]
        places += [each / inside for each in above[:3]]  # A downloaded package's folder often has another name.
    else:
        places = [folder / meshdir / name, folder / name]
    places += [folder / meshdir / Path(name).name] * bool(meshdir)
    for place in filter(lambda each: each.name, places):
        if place.suffix.lower() in _MESH_SUFFIXES:
            yield place
        else:  # Packages often hold each mesh in two formats.
            yield from (place.with_suffix(suffix) for suffix in (".stl", ".STL", ".obj"))
