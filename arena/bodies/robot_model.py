"""What a scene needs to know about a body, whether it is the built-in humanoid or a user's robot."""

import functools
from typing import NamedTuple

import mujoco
import numpy as np

from arena.bodies.body import FEET, HumanoidSpec, twin_of

SOLID, SELF = 1, 2
"""Bits of `contype`. A geom with `SELF` also collides with geoms of its own robot with `SELF` in `conaffinity`."""
UNDRAWN = 3
"""The first geom group that MuJoCo doesn't draw. By convention it holds the shapes that only collide."""
_DEEP = 100.0  # metres down to a plane from which heights are measured


class Joint(NamedTuple):
    """An actuated joint. Its units are radians and N·m for a hinge, and metres and newtons for a slide."""

    name: str
    low: float
    stance: float
    high: float
    gain: float
    """The stiffness of its position servo, in N·m/rad. If it is 0, the joint's control is a torque."""
    damping: float
    torque_limit: float
    action_scale: float
    """The joint's control is `neutral` plus this times the action."""
    twin: str = ""
    """The joint that it becomes in a left-right reflection, if the body has that symmetry."""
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
        """The name of the foot's contact sensor. A robot's has a prefix, so that it can't clash with another sensor."""
        return self.name if self.kind == mujoco.mjtObj.mjOBJ_BODY else f"foot/{self.name}"


class BodyNames(NamedTuple):
    """The bodies of a humanoid robot that motion tracking refers to. The left comes before the right."""

    anchor: str
    """The body, usually the torso, in whose frame the others are compared with the reference."""
    tracked: tuple[str, ...]
    """The bodies whose poses are compared. The first is the root."""
    feet: tuple[str, str]
    hands: tuple[str, str]


class RobotModel:
    def __init__(
        self,
        spec: mujoco.MjSpec,
        joints: tuple[Joint, ...],
        feet: tuple[Foot, ...],
        rest: np.ndarray,
        body_names: BodyNames | None = None,
    ) -> None:
        """`spec` has one free body, and an actuator for each of `joints`.

        `rest` is the `qpos` of its stance, without the root's entries. Only a preset gives `body_names`.
        """
        self.spec = spec
        self.joints = joints
        self.feet = feet
        self.rest = rest
        self.body_names = body_names
        self.foot_contacts = 4 * len(feet)
        """The contacts with the floor that an engine must have room for. A box that lies flat has four."""
        grounded = spec.copy()
        grounded.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, -_DEEP))
        self.model = model = grounded.compile()
        self.solids = np.flatnonzero(model.geom_contype * model.geom_bodyid)
        moved = model.actuator_trnid[:, 0]
        self.angle_columns = model.jnt_qposadr[moved]
        self.speed_columns = model.jnt_dofadr[moved]
        self.height = float(self.resting_heights(self.rest[None])[0])
        """The height of the root in the stance, in metres."""
        self.centre = np.average(self.posed(rest).xipos, axis=0, weights=model.body_mass) + np.r_[0, 0, self.height]
        """The centre of mass in the stance. Its height measures a body's size, since the root can be anywhere."""

    @property
    def is_symmetric(self) -> bool:
        return all({part.twin for part in parts} == {part.name for part in parts} for parts in (self.joints, self.feet))

    @property
    def turn(self) -> np.ndarray | None:
        """The quaternion by which the file's root was turned to stand upright and face +X, if it had to be."""
        model = self.model
        is_turned = model.nbody > 2 and model.body(1).name == f"{model.body(2).name} upright"
        return model.body_quat[2] if is_turned else None

    @functools.cached_property
    def reach(self) -> float:
        """The horizontal distance from the root, in metres, within which the whole body lies in its stance."""
        corners = self.corners(self.posed(self.rest), self.solids)
        return float(np.linalg.norm(corners[..., :2], axis=-1).max())

    @property
    def soles(self) -> np.ndarray:
        return np.any([self.sole(foot) for foot in self.feet], axis=0)

    def sole(self, foot: Foot) -> np.ndarray:
        """Returns a mask of the geoms of `model` that belong to that foot."""
        return geoms_of(self.model, foot.kind, mujoco.mj_name2id(self.model, foot.kind, foot.name))

    def posed(self, pose: np.ndarray) -> mujoco.MjData:
        """Returns the body's kinematics with its root upright at the origin. `pose` is the remainder of `qpos`."""
        data = mujoco.MjData(self.model)
        self._pose(data, pose)
        return data

    def corners(self, data: mujoco.MjData, geoms: np.ndarray) -> np.ndarray:
        """Returns the positions of the eight corners of each geom's bounding box."""
        signs = np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1
        centres, halves = np.split(self.model.geom_aabb[geoms, None], 2, axis=-1)
        turned = np.einsum("gij,gcj->gci", data.geom_xmat[geoms].reshape(-1, 3, 3), centres + signs * halves)
        return data.geom_xpos[geoms, None] + turned

    def depths(self, data: mujoco.MjData, geoms: np.ndarray) -> np.ndarray:
        """Returns how far each geom's lowest point is below the root, in metres."""
        return _DEEP - np.array([mujoco.mj_geomDistance(self.model, data, 0, g, 2 * _DEEP, None) for g in geoms])

    def resting_heights(self, poses: np.ndarray) -> np.ndarray:
        """Returns, for each pose, the height of the upright root at which the body just touches the floor."""
        data = mujoco.MjData(self.model)
        return np.array([self.depths(self._pose(data, pose), self.solids).max(initial=-_DEEP) for pose in poses])

    def _pose(self, data: mujoco.MjData, pose: np.ndarray) -> mujoco.MjData:
        data.qpos = np.r_[0, 0, 0, 1, 0, 0, 0, pose]
        mujoco.mj_kinematics(self.model, data)
        return data


def geoms_of(model: mujoco.MjModel, kind: mujoco.mjtObj, index: int) -> np.ndarray:
    """Returns a mask of an object's geoms: the geom itself, a body's own or, for an `XBODY`, its subtree's."""
    if kind == mujoco.mjtObj.mjOBJ_GEOM:
        return np.arange(model.ngeom) == index
    inside = np.arange(model.nbody) == index
    if kind == mujoco.mjtObj.mjOBJ_XBODY:
        for body in range(index + 1, model.nbody):  # Each body comes after its parent.
            inside[body] = inside[model.body_parentid[body]]
    return inside[model.geom_bodyid]


@functools.lru_cache(maxsize=16)
def of_humanoid(body: HumanoidSpec) -> RobotModel:
    spec = body.build()
    joints = []
    for geom in spec.geoms:  # The only self-collisions are between the two legs.
        side, _, part = geom.parent.name.partition("_")
        leg = side if part in ("thigh", "shin", "foot") else None
        geom.contype = SELF if leg == "left" else SOLID
        geom.conaffinity = SELF * (leg == "right")
    for axis in body.axes:
        gain = getattr(body.gains, axis.kind)
        limit = getattr(body.torque_limits, axis.kind)
        servo = (gain, gain * body.damping_time, limit, body.action_scale)
        joints.append(Joint(axis.name, axis.low, axis.stance, axis.high, *servo, twin_of(axis.name), axis.mirror_sign))
    feet = tuple(Foot(foot, mujoco.mjtObj.mjOBJ_BODY, twin_of(foot)) for foot in FEET)
    return RobotModel(spec, tuple(joints), feet, np.array([joint.stance for joint in joints]))
