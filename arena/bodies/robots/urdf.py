"""Reads a URDF file as a robot with a free root. MuJoCo parses it, once its meshes have been found."""

import collections
import contextlib
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from arena.bodies.robot_model import UNDRAWN
from arena.bodies.robots import urdf_inertias
from arena.utils.errors import FileError

_MESH_SUFFIXES = (".stl", ".obj", ".msh")
_STL_FACES = 200_000  # the most that MuJoCo reads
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
    for joint in robot.iterfind("joint"):
        _prepare_joint(joint, path)
    has_masses = robot.find("link/inertial") is not None
    if has_masses:
        urdf_inertias.correct(robot)
    compiler = _child(_child(robot, "mujoco"), "compiler")
    _find_meshes(robot, path, compiler.attrib.pop("meshdir", ""))
    compiler.attrib |= {"discardvisual": "false", "fusestatic": "false", "strippath": "false"}
    names = collections.Counter(shape.get("name") for shape in robot.iterfind("link/collision"))
    for shape in (*robot.iterfind("link/visual"), *robot.iterfind("link/collision")):
        if shape.tag == "visual" or names[shape.get("name")] > 1:  # MuJoCo's names must be unique.
            shape.attrib.pop("name", None)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, "unicode"))
    for body in spec.worldbody.bodies:
        if not body.joints:
            body.add_freejoint()
    for geom in spec.geoms:
        if geom.contype and not all(each.contype for each in geom.parent.geoms):  # The link's <visual> is drawn.
            geom.group = UNDRAWN
        if has_masses:  # A link without <inertial> has no mass, where MuJoCo would weigh its shapes.
            geom.density = 0
    if has_masses:
        for mesh in spec.meshes:  # MuJoCo otherwise refuses a mesh that has no volume, such as a logo.
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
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


def _prepare_joint(joint: ElementTree.Element, path: Path) -> None:
    """Refuses a joint that can't be simulated, and deletes the limits that MuJoCo would misread."""
    where = f"In {path}, the joint {joint.get('name')!r}"
    kind = joint.get("type")
    if kind != "fixed" and joint.find("mimic") is not None:
        raise FileError(
            f"{where} mimics another, which Dohyo doesn't simulate. Make it a fixed joint, or delete its <mimic> so"
            " that it has a motor of its own."
        )
    for limit in joint.iterfind("limit"):
        if kind not in ("revolute", "prismatic"):
            limit.attrib = {key: value for key, value in limit.items() if key not in ("lower", "upper")}
        elif "lower" in limit.attrib and float(limit.attrib["lower"]) >= float(limit.get("upper", 0)):
            raise FileError(f"{where} has no room between its limits. Give it a range, or make it a fixed joint.")
        if float(limit.get("effort", 0)) < 0:  # Gazebo's way to state no limit
            del limit.attrib["effort"]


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
            files = list(filter(Path.is_file, _candidates(name, path.parent, meshdir)))
            if found := next(filter(_is_readable, files), None):
                mesh.set("filename", str(found))
            elif shape.tag == "visual":
                link.remove(shape)
                undrawn.append(_explain(name, files))
            else:
                raise FileError(f"In {path}, the link {link.get('name')!r} collides by {_explain(name, files)}")
    if undrawn:
        _log.warning("Visual meshes are left out, %d in all. The first is %s", len(undrawn), undrawn[0])


def _is_readable(mesh: Path) -> bool:
    """MuJoCo reads an STL file only if it is binary: 80 bytes of text, the number of faces, and 50 bytes for each."""
    if mesh.suffix.lower() != ".stl":
        return True
    with mesh.open("rb") as file:
        faces = int.from_bytes(file.read(84)[80:], "little")
    return 0 < faces <= _STL_FACES and mesh.stat().st_size == 84 + 50 * faces


def _explain(name: str, files: list[Path]) -> str:
    """Says why a mesh can't be used. `files` are those that were found for its name."""
    if files:
        return (
            f"{files[0]}, which isn't a binary STL file of 1 to {_STL_FACES:,} faces. Save it as one, or as OBJ."
            " If it comes from Git LFS, run `git lfs pull`."
        )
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
