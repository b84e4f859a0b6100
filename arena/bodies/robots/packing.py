"""Packs an MJCF or URDF file, with its includes and meshes, into one text that needs no other file."""

import base64
import contextlib
import importlib.util
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from arena.bodies.robots import meshes, urdf
from arena.utils.errors import FileError

FORMAT = 3
"""The version of a stored robot. An older one is fitted by its own format's rules, so its body doesn't change."""
MAX_BYTES = 2**20
"""The size limit of a packed robot. It is small because every snapshot of a run holds a copy."""
_MAX_TEXT = 2**25
_MAX_PARTS = 10_000
_PACKAGE = "package://"
_LOOKS = ("visual", "statistic", "light", "camera", "texture", "material", "skin", "hfield")
_NOT_KEPT = ("option", "size", "custom", "extension", *_LOOKS)
PAIRED = 1 << 29
"""A bit of `conaffinity` that marks each geom in one of the file's `<pair>`s. No geom has it in its `contype`."""
_SCENERY = 9173  # a geom group that no file uses


def pack(name: str, stored_format: int = FORMAT) -> str:
    """Returns the moving parts of the file as text, without their colours, sensors and surroundings."""
    with _explaining(name):
        spec, model = _compiled(locate(name))
        _refuse_the_soft(spec, name)
        _state_inertias(spec, model)
        _drop_scenery(spec, model)
        meshes.inline(spec, model, stored_format)
        spec.compile()
        packed = zlib.compress(_plain(spec.to_xml()))
    if len(packed) > MAX_BYTES:
        raise FileError(f"{name} packs to over {MAX_BYTES >> 20} MiB, the limit for a robot. Give it coarser meshes.")
    return base64.b64encode(packed).decode()


def unpack(packed: str, name: str) -> mujoco.MjSpec:
    """Refuses a copy that names a file, since a clip or a policy from someone else must not read this machine's."""
    with _explaining(f"the stored copy of {name}"):
        mjcf = zlib.decompressobj().decompress(base64.b64decode(packed), _MAX_TEXT).decode()
        for element in ElementTree.fromstring(mjcf).iter():
            if any(key.startswith("file") for key in element.attrib):
                raise FileError(f"The stored copy of {name} names a file in <{element.tag}>, so Dohyo didn't write it.")
        return mujoco.MjSpec.from_string(mjcf)


def locate(name: str) -> Path:
    path = Path(name).expanduser().absolute()
    if name.startswith(_PACKAGE):
        package, _, inside = name.removeprefix(_PACKAGE).partition("/")
        found = importlib.util.find_spec(package) if package.isidentifier() else None
        if found is None or not found.submodule_search_locations:
            raise FileError(f"{name} is in the Python package {package!r}, which isn't installed.")
        path = Path(found.submodule_search_locations[0], inside)
    if not path.is_file():
        raise FileError(f"There is no MJCF file at {path}, and no URDF file.")
    return path


def _parse(path: Path) -> mujoco.MjSpec:
    if urdf.recognises(path):
        return urdf.parse(path)
    if path.suffix == ".xml":
        return mujoco.MjSpec.from_file(str(path))
    return _from_text(path.read_bytes(), path.parent)  # MuJoCo picks a file's reader by its suffix.


def _from_text(mjcf: str | bytes, folder: Path) -> mujoco.MjSpec:
    with contextlib.chdir(folder):  # MuJoCo looks here for a text's includes.
        spec = mujoco.MjSpec.from_string(mjcf)
    spec.modelfiledir = f"{folder}/"
    return spec


def _compiled(path: Path) -> tuple[mujoco.MjSpec, mujoco.MjModel]:
    """Compiles the file so that every body and geom is kept, and so that its names are valid UTF-8."""
    spec = _parse(path)
    if max(len(spec.bodies), len(spec.geoms)) > _MAX_PARTS:
        raise FileError(f"{path} has over {_MAX_PARTS:,} bodies or geoms, the limit for a robot's file.")
    spec.compiler.fusestatic = spec.compiler.discardvisual = spec.compiler.alignfree = False
    spec.comment = ""
    model = spec.compile()
    try:
        spec.to_xml()
    except UnicodeDecodeError as error:  # MuJoCo keeps the bytes of the file and its includes as they are.
        spec = _from_text(error.object.decode("iso-8859-1"), path.parent)
        model = spec.compile()
    return spec, model


@contextlib.contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except (OSError, ValueError, zlib.error, ElementTree.ParseError, mujoco.FatalError) as error:
        raise FileError(f"MuJoCo can't read {name}: {' '.join(str(error).split())[:400]}") from error


def _refuse_the_soft(spec: mujoco.MjSpec, name: str) -> None:
    for flex in spec.flexes:
        raise FileError(f"{name} has the flex {flex.name!r}, and a robot must be rigid.")
    for kind, elements in (("body", spec.bodies), ("geom", spec.geoms), ("actuator", spec.actuators)):
        for element in elements:
            if element.plugin.active:
                raise FileError(f"In {name}, the {kind} {element.name!r} needs a plugin, which no engine here runs.")


def _state_inertias(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Writes out every body's inertia, so that it no longer depends on meshes or on the compiler's settings."""
    for body in spec.bodies[1:]:
        own = model.body(body.id)
        body.explicitinertial = True
        body.mass = own.mass[0]
        body.ipos = own.ipos
        body.iquat = own.iquat
        body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        body.fullinertia[0] = np.nan
        # MJCF keeps six digits, and rounding must not take a plate's largest moment past the sum of the others.
        body.inertia = own.inertia * np.where(np.arange(3) == own.inertia.argmax(), 1 - 2e-5, 1.0)
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    spec.compiler.settotalmass = -1


def _drop_scenery(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    fixed = [geom for geom in spec.geoms if not model.body_weldid[geom.parent.id]]
    scenery = {geom.name for geom in fixed}
    for pair in spec.pairs:  # Some files let a foot collide only by pairing it with their floor.
        for geom in map(spec.geom, {pair.geomname1, pair.geomname2} - scenery):
            geom.conaffinity |= PAIRED
        if {pair.geomname1, pair.geomname2} & scenery:
            spec.delete(pair)
    for element in (*spec.sensors, *spec.tuples):
        spec.delete(element)
    # Each deletion walks the whole model, so these are only marked, and `_plain` leaves them out.
    for geom in fixed:
        geom.group = _SCENERY
        geom.meshname = ""
        geom.type = mujoco.mjtGeom.mjGEOM_SPHERE
        geom.size = (1, 1, 1)
        geom.fromto[0] = np.nan
        geom.hfieldname = ""


def _plain(mjcf: str) -> bytes:
    """Removes scenery and unused elements from the XML text. Unlike `MjSpec`, this also reaches the default classes."""
    tree = ElementTree.fromstring(re.sub(rf'\n *<geom [^>]*group="{_SCENERY}"[^>]*/>', "", mjcf))
    for parent in list(tree.iter()):
        parent[:] = [child for child in parent if child.tag not in _NOT_KEPT]
        for name in ("material", "meshdir", "texturedir", "user"):
            parent.attrib.pop(name, None)
    return ElementTree.tostring(tree)
