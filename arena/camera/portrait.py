"""Draws a robot in its stance: as it looks, and then the shapes that collide, from the front and from the side."""

import mujoco
import numpy as np

from arena.bodies.robot_model import UNDRAWN, RobotModel
from arena.camera import Camera
from arena.scene import scenery

_SIZE = (1280, 800)
_HEIGHT = 1.6  # metres. The camera frames a person, so a robot of any size is scaled to this.
_SPACING = 1.15  # metres between the figures
_GREY = (0.8, 0.8, 0.82)


def draw(robot_model: RobotModel) -> np.ndarray:
    """Returns an RGB picture."""
    model = robot_model.model
    data = robot_model.posed(robot_model.rest)
    geoms = np.arange(1, model.ngeom)
    tall = robot_model.corners(data, geoms)[..., 2].max() + robot_model.height
    scale = min(_HEIGHT / tall, _SPACING / 2 / robot_model.reach)
    spec = _stage(robot_model, scale)
    drawn = geoms[model.geom_group[geoms] < UNDRAWN]
    # The camera looks along +Y, so a robot that is turned by -90° faces it.
    for place, (shown, yaw) in enumerate([(drawn, -45), (robot_model.solids, -90), (robot_model.solids, 20)]):
        position = ((place - 1) * _SPACING, 0, scale * robot_model.height)
        figure = spec.body("figures").add_body(pos=position, euler=(0, 0, yaw))
        for geom in shown.tolist():
            solid_colour = scenery.GOLD if robot_model.soles[geom] else scenery.TEAM_COLOURS[1]
            _copy_geom(model, data, geom, scale, figure).rgba = (*(solid_colour if place else _GREY), 1)
    qpos = spec.compile().qpos0
    with Camera(spec.to_xml(), *_SIZE) as camera:
        return camera.draw(qpos, {}, cut=True)


def _stage(robot_model: RobotModel, scale: float) -> mujoco.MjSpec:
    """Returns a lit floor, the robot's scaled meshes, and one free body for the camera to look at."""
    spec = mujoco.MjSpec()
    scenery.light(spec)
    scenery.tile(spec, spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1)))
    spec.worldbody.add_body(name="figures", mass=1, inertia=(1, 1, 1), explicitinertial=True).add_freejoint()
    model = robot_model.model
    for mesh in map(model.mesh, range(model.nmesh)):
        points = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
        shell = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        spec.add_mesh(name=mesh.name, uservert=scale * points.ravel(), userface=faces.ravel(), inertia=shell)
    return spec


def _copy_geom(
    model: mujoco.MjModel, data: mujoco.MjData, geom: int, scale: float, figure: mujoco.MjsBody
) -> mujoco.MjsGeom:
    kind = mujoco.mjtGeom(model.geom_type[geom])
    copy = figure.add_geom(type=kind, size=scale * model.geom_size[geom], pos=scale * data.geom_xpos[geom])
    mujoco.mju_mat2Quat(copy.quat, data.geom_xmat[geom])
    copy.contype = copy.conaffinity = 0
    if kind == mujoco.mjtGeom.mjGEOM_MESH:
        copy.meshname = model.mesh(model.geom_dataid[geom]).name
    return copy
