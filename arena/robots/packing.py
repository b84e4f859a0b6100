"""An MJCF file with its includes and meshes, as one text that needs no other file."""

import base64
import contextlib
import importlib.util
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from arena.errors import FileError

MAX_BYTES = 2**20
"""Of a packed robot, which every snapshot of a run holds."""
_MAX_TEXT = 2**25
_MAX_FACES = 20_000  # past which meshes are kept as their convex hulls, which is all that collides
_PACKAGE = "package://"
_LOOKS = ("visual", "statistic", "light", "camera", "texture", "material", "skin", "hfield")
_NOT_KEPT = ("option", "size", "custom", "extension", *_LOOKS)
_AS_IS = {"scale": (1, 1, 1), "refpos": (0, 0, 0), "refquat": (1, 0, 0, 0)}  # whatever the file's defaults are
_FLOOR_ONLY = 1 << 29  # a `conaffinity` that no other geom answers


def pack(name: str) -> str:
    """What moves in the file, without its looks, its sensors and its surroundings."""
    with _explaining(name):
        spec = _parse(locate(name))
        _refuse_the_soft(spec, name)
        spec.compiler.fusestatic = spec.compiler.discardvisual = spec.compiler.alignfree = False
        model = spec.compile()
        _state_inertias(spec, model)
        _drop_scenery(spec, model)
        _inline_meshes(spec, model)
        spec.compile()
        packed = zlib.compress(_plain(spec.to_xml()))
    if len(packed) > MAX_BYTES:
        raise FileError(f"{name} packs to over {MAX_BYTES >> 20} MiB, the limit for a robot. Give it coarser meshes.")
    return base64.b64encode(packed).decode()


def unpack(packed: str, name: str) -> mujoco.MjSpec:
    with _explaining(f"the stored copy of {name}"):
        return mujoco.MjSpec.from_string(zlib.decompressobj().decompress(base64.b64decode(packed), _MAX_TEXT).decode())


def locate(name: str) -> Path:
    path = Path(name).expanduser().absolute()
    if name.startswith(_PACKAGE):
        package, _, inside = name.removeprefix(_PACKAGE).partition("/")
        found = importlib.util.find_spec(package) if package.isidentifier() else None
        if found is None or not found.submodule_search_locations:
            raise FileError(f"{name} is in the Python package {package!r}, which isn't installed.")
        path = Path(found.submodule_search_locations[0], inside)
    if not path.is_file():
        raise FileError(f"There is no MJCF file at {path}.")
    return path


def _parse(path: Path) -> mujoco.MjSpec:
    if path.suffix == ".xml":
        return mujoco.MjSpec.from_file(str(path))
    with contextlib.chdir(path.parent):  # MuJoCo picks a reader by the suffix, and looks here for a text's includes.
        spec = mujoco.MjSpec.from_string(path.read_text(encoding="utf-8-sig"))
    spec.modelfiledir = f"{path.parent}/"
    return spec


@contextlib.contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except (OSError, ValueError, zlib.error, mujoco.FatalError) as error:
        raise FileError(f"MuJoCo can't read {name}: {' '.join(str(error).split())[:400]}") from error


def _refuse_the_soft(spec: mujoco.MjSpec, name: str) -> None:
    for flex in spec.flexes:
        raise FileError(f"{name} has the flex {flex.name!r}, and a robot must be rigid.")
    for kind, elements in (("body", spec.bodies), ("geom", spec.geoms), ("actuator", spec.actuators)):
        for element in elements:
            if element.plugin.active:
                raise FileError(f"In {name}, the {kind} {element.name!r} needs a plugin, which no engine here runs.")


def _state_inertias(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """So that nothing depends on the meshes, or on the file's compiler."""
    for body in spec.bodies[1:]:
        own = model.body(body.id)
        body.explicitinertial, body.mass, body.ipos, body.iquat = True, own.mass[0], own.ipos, own.iquat
        body.ialt.type, body.fullinertia[0] = mujoco.mjtOrientation.mjORIENTATION_QUAT, np.nan
        # MJCF keeps six digits, and rounding must not take a plate's largest moment past the sum of the others.
        body.inertia = own.inertia * np.where(np.arange(3) == own.inertia.argmax(), 1 - 2e-5, 1.0)
    spec.compiler.inertiafromgeom, spec.compiler.settotalmass = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO, -1


def _inline_meshes(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    from scipy.spatial import ConvexHull

    used = {geom.meshname for geom in spec.geoms}
    whole = sum(model.mesh(name).facenum[0] for name in used if name) <= _MAX_FACES
    for mesh in spec.meshes:
        own, turn = model.mesh(mesh.name), np.empty(9)
        mujoco.mju_quat2Mat(turn, model.mesh_quat[own.id])  # The compiler has centred and aligned it.
        points = model.mesh_vert[own.vertadr[0] :][: own.vertnum[0]] @ turn.reshape(3, 3).T + model.mesh_pos[own.id]
        faces = model.mesh_face[own.faceadr[0] :][: own.facenum[0]]
        if not whole:
            points, faces = points[ConvexHull(points, qhull_options="QJ").vertices], faces[:0]
        name, inertia = mesh.name, mesh.inertia
        spec.delete(mesh)
        if name in used:
            spec.add_mesh(
                name=name, inertia=inertia, uservert=points.round(5).ravel(), userface=faces.ravel(), **_AS_IS
            )


def _drop_scenery(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    fixed = [geom for geom in spec.geoms if not model.body_weldid[geom.parent.id]]
    scenery = {geom.name for geom in fixed}
    for pair in spec.pairs:  # Some files let a foot collide only by pairing it with their floor.
        for geom in map(spec.geom, {pair.geomname1, pair.geomname2} - scenery):
            geom.conaffinity |= _FLOOR_ONLY
        if {pair.geomname1, pair.geomname2} & scenery:
            spec.delete(pair)
    for element in (*spec.sensors, *spec.tuples, *fixed):
        spec.delete(element)


def _plain(mjcf: str) -> bytes:
    """As text, which also reaches into the classes of defaults."""
    tree = ElementTree.fromstring(mjcf)
    for parent in list(tree.iter()):
        parent[:] = [child for child in parent if child.tag not in _NOT_KEPT]
        for name in ("material", "meshdir", "texturedir", "user"):
            parent.attrib.pop(name, None)
    return ElementTree.tostring(tree)
