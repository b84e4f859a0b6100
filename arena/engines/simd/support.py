"""What this engine can't simulate. A model that has any of it is refused, by the name of the element."""

from collections.abc import Iterator

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from arena.engines.simd.pairs import find_pairs
from arena.scene.scene import COUNT, NET_FORCE

_GEOM, _JOINT, _KIND = mujoco.mjtGeom, mujoco.mjtJoint, mujoco.mjtObj
_ROUND = (_GEOM.mjGEOM_SPHERE.value, _GEOM.mjGEOM_CAPSULE.value)
_MATCHED_BY = [kind.value for kind in (_KIND.mjOBJ_UNKNOWN, _KIND.mjOBJ_GEOM, _KIND.mjOBJ_BODY, _KIND.mjOBJ_XBODY)]
_FIXED_OPTIONS = (
    *("integrator", "cone", "impratio", "noslip_iterations", "density", "viscosity"),
    *("enableflags", "disableactuator", "fricmix", "solmix", "solver"),
)
MAX_DOFS = 256
MAX_PAIRS = 20_000


def find_unsupported(model: mujoco.MjModel) -> str | None:
    """The first such element, as words that follow "can't run". None if the engine covers the whole model."""
    checks = (_options, _whole_kinds, _bodies_and_joints, _actuators, _sensors, _contacts)
    return next((element for check in checks for element in check(model)), None)


def _options(model: mujoco.MjModel) -> Iterator[str]:
    default, flags = mujoco.MjOption(), mujoco.mjtDisableBit
    for name in _FIXED_OPTIONS:
        if getattr(model.opt, name) != getattr(default, name):
            yield f"the option {name}={getattr(model.opt, name)}"
    without_effect = flags.mjDSBL_WARMSTART.value | flags.mjDSBL_ISLAND.value | flags.mjDSBL_MIDPHASE.value
    if model.opt.disableflags & ~without_effect != flags.mjDSBL_EULERDAMP.value:
        yield "option flags other than eulerdamp='disable'"
    if model.nv > MAX_DOFS:
        yield f"a scene with {model.nv} degrees of freedom, which is more than {MAX_DOFS}"


def _whole_kinds(model: mujoco.MjModel) -> Iterator[str]:
    yield from _named(model, _KIND.mjOBJ_TENDON, np.ones(model.ntendon), "")
    yield from _named(model, _KIND.mjOBJ_EQUALITY, np.ones(model.neq), "")
    yield from _named(model, _KIND.mjOBJ_FLEX, np.ones(model.nflex), "")
    yield from _named(model, _KIND.mjOBJ_PLUGIN, np.ones(model.nplugin), "")


def _bodies_and_joints(model: mujoco.MjModel) -> Iterator[str]:
    yield from _named(model, _KIND.mjOBJ_BODY, model.body_mocapid >= 0, "is a mocap body")
    yield from _named(model, _KIND.mjOBJ_BODY, model.body_gravcomp, "has gravcomp")
    nonlinear = model.jnt_stiffnesspoly.any(axis=1) | model.dof_dampingpoly[model.jnt_dofadr].any(axis=1)
    for refused, reason in (
        (model.jnt_type == _JOINT.mjJNT_BALL, "is a ball joint"),
        ((model.jnt_type == _JOINT.mjJNT_FREE) * model.jnt_stiffness, "is a free joint with a spring"),
        (nonlinear, "has a nonlinear spring or damper"),
        (model.jnt_plasticadr >= 0, "has a spring that yields"),
        (model.jnt_limited & (np.ptp(model.jnt_range, axis=1) < 2 * model.jnt_margin), "is at both limits at once"),
    ):
        yield from _named(model, _KIND.mjOBJ_JOINT, refused, reason)


def _actuators(model: mujoco.MjModel) -> Iterator[str]:
    on_joint = np.isin(model.actuator_trntype, [mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT])
    on_free_joint = np.isin(model.actuator_trnid[:, 0], np.flatnonzero(model.jnt_type == _JOINT.mjJNT_FREE))
    is_affine = np.isin(model.actuator_biastype, [mujoco.mjtBias.mjBIAS_NONE, mujoco.mjtBias.mjBIAS_AFFINE])
    passive = np.column_stack([model.actuator_damping, model.actuator_dampingpoly, model.actuator_armature])
    for refused, reason in (
        (~on_joint | on_free_joint, "drives no hinge or slide"),
        (~is_affine | (model.actuator_gaintype != mujoco.mjtGain.mjGAIN_FIXED), "is no motor or servo"),
        ((model.actuator_dyntype != mujoco.mjtDyn.mjDYN_NONE) | (model.actuator_historyadr >= 0), "has a state"),
        (passive.any(axis=1), "has its own damping or armature"),
    ):
        yield from _named(model, _KIND.mjOBJ_ACTUATOR, refused, reason)


def _sensors(model: mujoco.MjModel) -> Iterator[str]:
    is_known = [tuple(reading[:3]) in (COUNT, NET_FORCE) for reading in model.sensor_intprm]
    is_matched = np.isin(model.sensor_objtype, _MATCHED_BY) & np.isin(model.sensor_reftype, _MATCHED_BY)
    for refused, reason in (
        (model.sensor_type != mujoco.mjtSensor.mjSENS_CONTACT, "is no contact sensor"),
        (np.logical_not(is_known), "reads something other than a count of contacts or their net force"),
        (~is_matched, "matches contacts by a site"),
        ((model.sensor_cutoff > 0) | (model.sensor_historyadr >= 0), "has a cutoff or a history"),
    ):
        yield from _named(model, _KIND.mjOBJ_SENSOR, refused, reason)


def _contacts(model: mujoco.MjModel) -> Iterator[str]:
    pairs = find_pairs(model)
    if not 0 < len(pairs.geoms) <= MAX_PAIRS:
        yield f"a scene in which {len(pairs.geoms):,} pairs of geoms can collide. It takes 1 to {MAX_PAIRS:,}"
    extras = np.column_stack([model.geom_margin, model.geom_gap, model.geom_adhesion, model.geom_surfacevel])
    collides = np.isin(np.arange(model.ngeom), pairs.geoms)
    reason = "has a margin, a gap, adhesion or a surface velocity"
    yield from _named(model, _KIND.mjOBJ_GEOM, collides & extras.any(axis=1), reason)
    anisotropy = model.pair_friction[:, 0] - model.pair_friction[:, 1]
    extras = np.column_stack([model.pair_margin, model.pair_gap, model.pair_adhesion, anisotropy])
    yield from _named(model, _KIND.mjOBJ_PAIR, extras.any(axis=1), "has a margin, a gap, adhesion or two frictions")

    first, second = model.geom_type[pairs.geoms].T
    is_fixed = model.body_treeid[model.geom_bodyid[pairs.geoms]] < 0
    on_plane = (first == _GEOM.mjGEOM_PLANE) & np.isin(second, (*_ROUND, _GEOM.mjGEOM_BOX))
    on_wall = (first == _GEOM.mjGEOM_SPHERE) & (second == _GEOM.mjGEOM_BOX) & is_fixed[:, 1]
    is_covered = on_plane | on_wall | (np.isin(first, _ROUND) & np.isin(second, _ROUND))
    for pair in np.flatnonzero(~is_covered | ~np.isin(pairs.condim, (1, 3))):
        shapes = " and ".join(_describe_geom(model, geom) for geom in pairs.geoms[pair])
        yield f"contacts {f'with condim {pairs.condim[pair]} ' if is_covered[pair] else ''}between {shapes}"


def _describe_geom(model: mujoco.MjModel, index: int) -> str:
    geom = model.geom(index)
    shape = _GEOM(geom.type[0]).name.removeprefix("mjGEOM_").lower()
    return f"the {shape} {geom.name or int(index)!r} of the body {model.body(geom.bodyid[0]).name!r}"


def _named(model: mujoco.MjModel, kind: mujoco.mjtObj, refused: ArrayLike, reason: str) -> Iterator[str]:
    for index in np.flatnonzero(refused).tolist():
        element = f"the {kind.name.removeprefix('mjOBJ_').lower()} {mujoco.mj_id2name(model, kind, index) or index!r}"
        yield f"{element}, which {reason}" if reason else element
