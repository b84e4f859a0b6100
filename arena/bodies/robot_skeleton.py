"""Forward kinematics of a robot, with the interface of `Skeleton`. It works on NumPy's arrays and on JAX's."""

import functools
from collections.abc import Sequence

import mujoco
import numpy as np
from jaxtyping import Float

from arena.bodies import anatomy
from arena.bodies.body import HumanoidSpec
from arena.bodies.kinematics import Capsules, Pose, Skeleton
from arena.bodies.robot_model import RobotModel
from arena.bodies.robots import RobotSettings
from arena.utils import frames
from arena.utils.arrays import Array, library

_GEOM = mujoco.mjtGeom
_NO_SHAPE = 1000.0  # metres, the clearance of a body that has no solid geom
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1
_STEPS = np.indices((5, 5, 5)).reshape(3, -1).T - 2.0
_DIRECTIONS = frames.direction(_STEPS[np.abs(_STEPS).max(axis=1) == 2])


class RobotSkeleton:
    """Its parts are the robot's bodies. A row of `qpos` holds the root's pose, and an angle for each of `joints`.

    Joints without an actuator stay as they are in the stance.
    """

    def __init__(self, robot_model: RobotModel) -> None:
        self.robot_model = robot_model
        self.joints = robot_model.joints
        self.anatomy = anatomy.find(robot_model)
        model = robot_model.model
        bodies = range(1, model.nbody)
        self.names = [model.body(body).name for body in bodies]
        self.parents = [int(parent) - 1 for parent in model.body_parentid[1:]]
        self.feet = tuple(self.names[body - 1] for body in np.unique(model.geom_bodyid[robot_model.soles]))
        self._keys = self._key_parts()
        self.KEY_PARTS = tuple(self._keys)
        # Each joint is a screw motion about its axis in the stance. Link 0 is the root, and the joints follow it.
        data = robot_model.posed(robot_model.rest)
        moved = model.actuator_trnid[:, 0]
        self._stance = data.qpos[robot_model.angle_columns].astype(np.float32)
        self._anchors = data.xanchor[moved].astype(np.float32)
        self._axes = data.xaxis[moved].astype(np.float32)
        self._is_hinge = (model.jnt_type[moved] == mujoco.mjtJoint.mjJNT_HINGE).astype(np.float32)
        self._places = data.xpos[1:].astype(np.float32)
        self._turns = data.xquat[1:].astype(np.float32)
        chains = [anatomy.joints_above(robot_model, dof) for dof in robot_model.speed_columns]
        self._above = np.array([0, *(1 + chain[-2] if len(chain) > 1 else 0 for chain in chains)])
        chains = [anatomy.joints_moving(robot_model, body) for body in bodies]
        self._links = np.array([1 + chain[-1] if chain else 0 for chain in chains])
        self.moved_by = np.array([np.isin(np.arange(len(moved)), chain) for chain in chains])
        """A table of parts by joints, which says whether the joint moves the part."""
        self.spheres = [_spheres(model, robot_model.solids, body) for body in bodies]
        """For each part, rows of a centre in its frame and a radius. Its lowest point is on one of these spheres."""

    def pose(self, qpos: Float[Array, "rows nq"]) -> Pose:
        xp = library(qpos)
        shifts, turns = self._link_motions(qpos)
        shifts, turns = shifts[:, self._links], turns[:, self._links]
        positions = shifts + frames.rotate(turns, xp.broadcast_to(self._places, shifts.shape))
        return Pose(positions, frames.compose(turns, xp.broadcast_to(self._turns, turns.shape)))

    def velocities(
        self, qpos: Float[Array, "rows nq"], qvel: Float[Array, "rows nv"]
    ) -> tuple[Float[Array, "rows parts 3"], Float[Array, "rows parts 3"]]:
        """Returns the velocity of each part's origin, and its angular velocity, both in the world frame."""
        xp = library(qpos)
        shifts, turns = (each[:, 1:] for each in self._link_motions(qpos))
        anchors = shifts + frames.rotate(turns, xp.broadcast_to(self._anchors, shifts.shape)) - qpos[:, None, :3]
        rates = frames.rotate(turns, xp.broadcast_to(self._axes, shifts.shape)) * qvel[:, 6:, None]
        spins = rates * self._is_hinge[None, :, None]
        at_root = rates - spins + xp.cross(anchors, spins)
        moved_by = self.moved_by.astype(np.float32)
        angular = frames.rotate(qpos[:, 3:7], qvel[:, 3:6])[:, None] + xp.einsum("pj,rjx->rpx", moved_by, spins)
        linear = qvel[:, None, :3] + xp.einsum("pj,rjx->rpx", moved_by, at_root)
        return linear + xp.cross(angular, self.pose(qpos).from_root), angular

    def at_key_parts(self, values: Float[Array, "rows parts 3"]) -> Float[Array, "rows keys 3"]:
        return values[:, np.array(list(self._keys.values()))]

    def capsules(self, pose: Pose) -> Capsules:
        """Returns the solid geoms for each row of the pose. Any but a sphere or a capsule is enclosed in a capsule."""
        xp = library(pose.positions)
        model = self.robot_model.model
        solids = self.robot_model.solids
        starts, ends, radii = (
            np.array(each, np.float32)
            for each in zip(*(_capsule(model, geom) for geom in solids.tolist()), strict=True)
        )
        places, turns = (each[:, model.geom_bodyid[solids] - 1] for each in pose)
        start, end = (places + frames.rotate(turns, xp.broadcast_to(each, places.shape)) for each in (starts, ends))
        return Capsules(start, end, xp.broadcast_to(radii, places.shape[:2]))

    def clearance(self, pose: Pose, names: Sequence[str] = ()) -> Float[Array, "rows parts"]:
        """Returns the height of each part's lowest point, in metres. If the pose has only some parts, give `names`."""
        spheres = [self.spheres[self.names.index(name)] for name in names or self.names]
        xp = library(pose.positions)
        ups = xp.unstack(frames.up_in_body(pose.orientations), axis=1)
        lowest = [(up @ own[:, :3].T - own[None, :, 3]).min(axis=1) for up, own in zip(ups, spheres, strict=True)]
        return pose.positions[..., 2] + xp.stack(lowest, axis=1)

    def heel_and_toe(self, part: int) -> Float[np.ndarray, "2 3"]:
        """Returns the middles of the back and front edges of a foot's sole, in the frame of that part."""
        turn = self._turns[part]
        points = _rotated(turn, self.spheres[part][:, :3])
        bottom = (points[:, 2] - self.spheres[part][:, 3]).min()
        middle = (points[:, 1].min() + points[:, 1].max()) / 2
        ends = np.array([(points[:, 0].min(), middle, bottom), (points[:, 0].max(), middle, bottom)])
        return _rotated(turn * [1, -1, -1, -1], ends)

    def to_model(
        self, qpos: Float[Array, "rows nq"], qvel: Float[Array, "rows nv"]
    ) -> tuple[Float[Array, "rows model_nq"], Float[Array, "rows model_nv"]]:
        """Converts rows to MuJoCo's `qpos` and `qvel`, which follow the file's order and include passive joints."""
        robot = self.robot_model
        return (
            _scattered(qpos, np.r_[:7, robot.angle_columns], np.r_[np.zeros(7), robot.rest]),
            _scattered(qvel, np.r_[:6, robot.speed_columns], np.zeros(robot.model.nv)),
        )

    def from_model(self, qpos: Float[Array, "rows model_nq"]) -> Float[Array, "rows nq"]:
        return qpos[:, np.r_[:7, self.robot_model.angle_columns]]

    def _link_motions(self, qpos: Float[Array, "rows nq"]) -> tuple[Array, Array]:
        """Returns the shift and the rotation that take each link from the stance at the origin to its place."""
        xp = library(qpos)
        moves = (qpos[:, 7:] - self._stance[None])[..., None]
        angles = moves * self._is_hinge[None, :, None]
        turns = xp.concatenate([xp.cos(angles / 2), xp.sin(angles / 2) * self._axes[None]], axis=-1)
        anchors = xp.broadcast_to(self._anchors, turns[..., 1:].shape)
        shifts = anchors - frames.rotate(turns, anchors) + (moves - angles) * self._axes[None]
        still = xp.zeros_like(turns[:, :1])
        shifts = xp.concatenate([still[..., :3], shifts], axis=1)
        turns = xp.concatenate([still + np.array([[[1, 0, 0, 0]]], np.float32), turns], axis=1)
        # Each round doubles the number of links that are composed, which keeps the compiled program short.
        above = self._above
        while above.any():
            shifts = shifts[:, above] + frames.rotate(turns[:, above], shifts)
            turns = frames.compose(turns[:, above], turns)
            above = above[above]
        root = xp.broadcast_to(qpos[:, None, 3:7], turns.shape)
        return qpos[:, None, :3] + frames.rotate(root, shifts), frames.compose(root, turns)

    def _key_parts(self) -> dict[str, int]:
        """A humanoid's head, hands and feet are labelled as the built-in body's are. Other robots have only feet."""
        legs, arms, neck = self.anatomy
        if not legs:
            return {foot: self.names.index(foot) for foot in self.feet}
        chains = {"head": neck} | {f"{side}_hand": arm for side, arm in arms.items()}
        chains |= {f"{side}_foot": leg for side, leg in legs.items()}
        bodies = anatomy.joint_bodies(self.robot_model)
        return {label: int(bodies[chain[-1]]) - 1 for label, chain in chains.items() if chain}


AnySkeleton = Skeleton | RobotSkeleton


def skeleton_of(body: HumanoidSpec, robot: RobotSettings | None) -> AnySkeleton:
    """Returns the skeleton of the robot if there is one, and otherwise that of the built-in body."""
    return of_robot(robot.robot_model()) if robot and robot.is_robot else Skeleton(body)


@functools.lru_cache(maxsize=8)
def of_robot(robot_model: RobotModel) -> RobotSkeleton:
    return RobotSkeleton(robot_model)


def _scattered(rows: Array, columns: np.ndarray, rest: np.ndarray) -> Array:
    """Returns rows like `rest`, with the given values at `columns`."""
    xp = library(rows)
    sources = len(columns) + np.arange(len(rest))
    sources[columns] = np.arange(len(columns))
    return xp.concatenate([rows, xp.broadcast_to(rest.astype(rows.dtype), (len(rows), len(rest)))], axis=1)[:, sources]


def _spheres(model: mujoco.MjModel, solids: np.ndarray, body: int) -> np.ndarray:
    rows = []
    for geom in solids[model.geom_bodyid[solids] == body]:
        points, radius = _outline(model, geom)
        rows += [(*point, radius) for point in _in_body(model, geom, points)]
    return np.array(rows or [(0, 0, 0, -_NO_SHAPE)], np.float32)


def _outline(model: mujoco.MjModel, geom: int) -> tuple[np.ndarray, float]:
    """Returns points in the geom's frame, and a radius. The geom is the hull of those spheres, or very nearly."""
    size = model.geom_size[geom]
    kind = _GEOM(int(model.geom_type[geom]))
    if kind == _GEOM.mjGEOM_SPHERE:
        return np.zeros((1, 3)), size[0]
    if kind == _GEOM.mjGEOM_CAPSULE:
        return np.array([(0, 0, -size[1]), (0, 0, size[1])]), size[0]
    if kind == _GEOM.mjGEOM_CYLINDER:
        rim = size[0] * frames.unit(np.arange(16) * np.pi / 8)
        return np.array([(x, y, z) for x, y in rim for z in (-size[1], size[1])]), 0.0
    if kind == _GEOM.mjGEOM_ELLIPSOID:
        return _DIRECTIONS * size, 0.0
    if kind == _GEOM.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
        return vertices[np.unique((_in_body(model, geom, vertices) @ _DIRECTIONS.T).argmax(axis=0))], 0.0
    return model.geom_aabb[geom, :3] + _CORNERS * model.geom_aabb[geom, 3:], 0.0


def _capsule(model: mujoco.MjModel, geom: int) -> tuple[np.ndarray, np.ndarray, float]:
    points, radius = _outline(model, geom)
    if not radius:
        centre, halves = np.split(model.geom_aabb[geom], 2)
        along = halves * (np.arange(3) == halves.argmax())
        points, radius = np.array([centre - along, centre + along]), float(frames.length(halves - along))
    start, end = _in_body(model, geom, points[[0, -1]])
    return start, end, radius


def _in_body(model: mujoco.MjModel, geom: int, points: np.ndarray) -> np.ndarray:
    return model.geom_pos[geom] + _rotated(model.geom_quat[geom], points)


def _rotated(turn: np.ndarray, points: np.ndarray) -> np.ndarray:
    return frames.rotate(np.tile(turn, (len(points), 1)), points)
