"""What a scene needs to know of any body, be it Dohyo's humanoid or a user's robot."""

import functools
from typing import NamedTuple

import mujoco
import numpy as np

from arena.bodies.body import FEET, HumanoidSpec, twin_of

SOLID, SELF = 1, 2
"""In a physique's `contype`. A geom with `SELF` also meets those of its own body with `SELF` in their `conaffinity`."""
_DEEP = 100.0  # metres down to a plane from which heights are measured


class Joint(NamedTuple):
    """One that an action moves. It is a hinge, or a slide with metres for radians and newtons for N·m."""

    name: str
    low: float
    stance: float
    high: float
    gain: float
    """Of its servo, in N·m/rad. With none, its control is a torque."""
    damping: float
    torque_limit: float
    action_scale: float
    """Its control is `neutral` plus this times the action."""
    twin: str = ""
    """Its image in a left-right reflection, if the body has that symmetry."""
    mirror_sign: float = 1.0

    @property
    def neutral(self) -> float:
        return self.stance if self.gain else 0.0


class Foot(NamedTuple):
    name: str
    kind: mujoco.mjtObj
    twin: str = ""

    @property
    def sensor(self) -> str:
        """A robot's feet may have any names, even those of a scene's other sensors."""
        return self.name if self.kind == mujoco.mjtObj.mjOBJ_BODY else f"foot/{self.name}"


class RobotModel:
    def __init__(
        self, spec: mujoco.MjSpec, joints: tuple[Joint, ...], feet: tuple[Foot, ...], rest: np.ndarray
    ) -> None:
        """`spec` has one free body, and an actuator for each of `joints`. `rest` is its stance, less the root."""
        self.spec, self.joints, self.feet, self.rest = spec, joints, feet, rest
        grounded = spec.copy()
        grounded.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, -_DEEP))
        self.model = model = grounded.compile()
        self.solids = np.flatnonzero(model.geom_contype * model.geom_bodyid)
        moved = model.actuator_trnid[:, 0]
        self.angle_columns, self.speed_columns = model.jnt_qposadr[moved], model.jnt_dofadr[moved]
        self.height = float(self.resting_heights(self.rest[None])[0])
        """Of the root, in its stance."""
        self.centre = np.average(self.posed(rest).xipos, axis=0, weights=model.body_mass) + np.r_[0, 0, self.height]
        """Of its mass. Its height is the measure of a body's size, since a root can be anywhere."""

    @property
    def is_symmetric(self) -> bool:
        return all({part.twin for part in parts} == {part.name for part in parts} for parts in (self.joints, self.feet))

    @functools.cached_property
    def reach(self) -> float:
        """Metres from the root, across the floor, within which all of its stance lies."""
        corners = self.corners(self.posed(self.rest), self.solids)
        return float(np.linalg.norm(corners[..., :2], axis=-1).max())

    @property
    def soles(self) -> np.ndarray:
        return np.any([self.sole(foot) for foot in self.feet], axis=0)

    def sole(self, foot: Foot) -> np.ndarray:
        """For each geom of `model`, whether it is that foot's."""
        return geoms_of(self.model, foot.kind, mujoco.mj_name2id(self.model, foot.kind, foot.name))

    def posed(self, pose: np.ndarray) -> mujoco.MjData:
        """With the root upright at the origin. `pose` is the rest of `qpos`."""
        data = mujoco.MjData(self.model)
        self._pose(data, pose)
        return data

    def corners(self, data: mujoco.MjData, geoms: np.ndarray) -> np.ndarray:
        """For each of those geoms, where the eight corners of its bounding box are."""
        signs = np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1
        centres, halves = np.split(self.model.geom_aabb[geoms, None], 2, axis=-1)
        turned = np.einsum("gij,gcj->gci", data.geom_xmat[geoms].reshape(-1, 3, 3), centres + signs * halves)
        return data.geom_xpos[geoms, None] + turned

    def depths(self, data: mujoco.MjData, geoms: np.ndarray) -> np.ndarray:
        """How far below the root each of them ends."""
        return _DEEP - np.array([mujoco.mj_geomDistance(self.model, data, 0, g, 2 * _DEEP, None) for g in geoms])

    def resting_heights(self, poses: np.ndarray) -> np.ndarray:
        """For each pose, the upright root's height at which the body just touches the floor."""
        data = mujoco.MjData(self.model)
        return np.array([self.depths(self._pose(data, pose), self.solids).max(initial=-_DEEP) for pose in poses])

    def _pose(self, data: mujoco.MjData, pose: np.ndarray) -> mujoco.MjData:
        data.qpos = np.r_[0, 0, 0, 1, 0, 0, 0, pose]
        mujoco.mj_kinematics(self.model, data)
        return data


def geoms_of(model: mujoco.MjModel, kind: mujoco.mjtObj, index: int) -> np.ndarray:
    """For each geom, whether it is that geom, is in that body or, for an `XBODY`, hangs from it."""
    if kind == mujoco.mjtObj.mjOBJ_GEOM:
        return np.arange(model.ngeom) == index
    inside = np.arange(model.nbody) == index
    if kind == mujoco.mjtObj.mjOBJ_XBODY:
        for body in range(index + 1, model.nbody):  # each comes after its parent
            inside[body] = inside[model.body_parentid[body]]
    return inside[model.geom_bodyid]


@functools.lru_cache(maxsize=16)
def of_humanoid(body: HumanoidSpec) -> RobotModel:
    spec, joints = body.build(), []
    for geom in spec.geoms:  # Of its own parts, only leg meets leg.
        side, _, part = geom.parent.name.partition("_")
        leg = side if part in ("thigh", "shin", "foot") else None
        geom.contype, geom.conaffinity = SELF if leg == "left" else SOLID, SELF * (leg == "right")
    for axis in body.axes:
        gain, limit = getattr(body.gains, axis.kind), getattr(body.torque_limits, axis.kind)
        servo = (gain, gain * body.damping_time, limit, body.action_scale)
        joints.append(Joint(axis.name, axis.low, axis.stance, axis.high, *servo, twin_of(axis.name), axis.mirror_sign))
    feet = tuple(Foot(foot, mujoco.mjtObj.mjOBJ_BODY, twin_of(foot)) for foot in FEET)
    return RobotModel(spec, tuple(joints), feet, np.array([joint.stance for joint in joints]))
