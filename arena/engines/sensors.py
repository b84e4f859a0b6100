"""Finds the geoms that a contact sensor matches, and refuses by name the sensors that `mjx` or `warp` can't read."""

from collections.abc import Callable

import mujoco
import numpy as np

from arena.bodies.robot_model import geoms_of
from arena.engines.base import UnsupportedError

_TYPE, _OBJECT, _FIELD = mujoco.mjtSensor, mujoco.mjtObj, mujoco.mjtConDataField
_ON_MJX = {
    getattr(_TYPE, f"mjSENS_{name}").value
    for names in (
        "ACCELEROMETER VELOCIMETER GYRO FORCE TORQUE MAGNETOMETER TOUCH",
        "JOINTPOS JOINTVEL JOINTACTFRC BALLQUAT BALLANGVEL TENDONPOS TENDONVEL ACTUATORPOS ACTUATORVEL ACTUATORFRC",
        "FRAMEPOS FRAMEQUAT FRAMEXAXIS FRAMEYAXIS FRAMEZAXIS FRAMELINVEL FRAMEANGVEL FRAMELINACC FRAMEANGACC",
        "SUBTREECOM SUBTREELINVEL SUBTREEANGMOM",
    )
    for name in names.split()
}
_ON_NEITHER = {each.value for each in (_TYPE.mjSENS_CLOCK, _TYPE.mjSENS_USER, _TYPE.mjSENS_PLUGIN)}
_NET_FORCE = 3  # the code of a contact sensor's reduction `netforce`


def matching_geoms(model: mujoco.MjModel, kinds: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Returns, for each geom and sensor, whether the geom is part of the object that the sensor names.

    A sensor that names no object matches every geom.
    """
    columns = [geoms_of(model, mujoco.mjtObj(kind), index) for kind, index in zip(kinds, ids, strict=True)]
    return np.reshape(columns, (len(kinds), model.ngeom)).T.astype(bool) | (kinds == _OBJECT.mjOBJ_UNKNOWN)


def check_for_mjx(model: mujoco.MjModel) -> None:
    _check(model, "mjx", _objection_of_mjx)


def check_for_warp(model: mujoco.MjModel) -> None:
    _check(model, "warp", _objection_of_both)


def _check(model: mujoco.MjModel, engine: str, objection: Callable[[mujoco.MjModel, int], str]) -> None:
    for index in range(model.nsensor):
        if reason := objection(model, index):
            name = model.sensor(index).name or f"number {index}"
            raise UnsupportedError(
                f"The engine {engine} can't read the sensor {name!r}: {reason}. Remove it, or use the engine native."
            )


def _objection_of_both(model: mujoco.MjModel, index: int) -> str:
    if model.sensor_history[index, 0] or model.sensor_interval[index, 0]:
        return "it has a delay or an interval, and no history is kept from step to step"
    return _no_such_sensors(model, index) if model.sensor_type[index] in _ON_NEITHER else ""


def _objection_of_mjx(model: mujoco.MjModel, index: int) -> str:
    if reason := _objection_of_both(model, index):
        return reason
    if model.sensor_type[index] != _TYPE.mjSENS_CONTACT:
        return "" if model.sensor_type[index] in _ON_MJX else _no_such_sensors(model, index)
    data, reduction, _ = model.sensor_intprm[index, :3]
    size = model.sensor_dim[index]
    is_count = (data, size) == (1 << _FIELD.mjCONDATA_FOUND.value, 1)
    is_force = (data, reduction, size) == (1 << _FIELD.mjCONDATA_FORCE.value, _NET_FORCE, 3)
    if model.sensor_objtype[index] == _OBJECT.mjOBJ_SITE or not (is_count or is_force):
        return "a contact sensor must give one count or one net force, between geoms, bodies or subtrees"
    return ""


def _no_such_sensors(model: mujoco.MjModel, index: int) -> str:
    return f"there are no {_TYPE(model.sensor_type[index]).name.removeprefix('mjSENS_').lower()} sensors there"
