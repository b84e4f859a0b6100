"""Draws a show's scene in the browser. mjviser draws the bodies, and this adds the ghost, shoves and painted discs."""

import copy

import mjviser
import mujoco
import numpy as np
import viser
from mjviser import conversions

from arena.bodies.robot_model import UNDRAWN
from arena.scene.scenery import GHOST
from selfplay.watch import framing
from selfplay.watch.show import Show

_HIDDEN = 5  # mjviser doesn't draw this group of sites.
_WORLD = 0  # The index of MuJoCo's world body.
_FLOOR_COLOUR = (36, 40, 50)
_FLOOR_SIDE = 400.0  # metres
_FLOOR_DEPTH = 0.02  # metres below the paint, so that the browser can tell the two apart from afar
_ARROW_COLOUR = (255, 170, 0)
_ARROW = np.array([[[-1.1, 0.0, 0.0], [-0.25, 0.0, 0.0]]])  # Its tip stops short of the pelvis.


class Stage:
    def __init__(self, server: viser.ViserServer, show: Show) -> None:
        self.task = show.task
        self._show = show
        self._model = model = copy.copy(show.task.scene.model)
        self._data = mujoco.MjData(model)
        discs = [model.site(index) for index in range(model.nsite)]
        discs = [site for site in discs if site.bodyid[0] == 0 and site.type[0] == mujoco.mjtGeom.mjGEOM_CYLINDER]
        for site in discs:
            site.group = _HIDDEN
        server.scene.reset()
        self._scene = mjviser.ViserMujocoScene(server, model, num_envs=1)
        # mjviser centres the scene on one body. That is the world's, which `draw` moves to the point to be centred.
        self._scene.camera_tracking_enabled = True
        self._scene._tracked_body_id = _WORLD
        fixed = self._scene.fixed_bodies_frame.name
        if self.task.is_game:  # The ring or the pitch shows where players are, and a grid would flicker through it.
            server.scene.add_box(
                f"{fixed}/world/floor",
                _FLOOR_COLOUR,
                (_FLOOR_SIDE, _FLOOR_SIDE, _FLOOR_DEPTH),
                position=(0.0, 0.0, -1.5 * _FLOOR_DEPTH),
                cast_shadow=False,
            )
        self._arrow = server.scene.add_arrows(
            f"{fixed}/shove",
            _ARROW,
            _ARROW_COLOUR,
            shaft_radius=0.04,
            head_radius=0.11,
            head_length=0.25,
            visible=False,
        )
        self._discs = {
            site.name: server.scene.add_cylinder(
                f"{fixed}/{site.name}",
                # Paint is made thicker, or the browser can't tell the layers apart.
                height=(2 if site.pos[2] else 8) * site.size[1],
                color=tuple(site.rgba[:3].tolist()),
                radial_segments=96,
                cast_shadow=False,
                scale=(site.size[0], site.size[0], 1.0),
                position=site.pos,
            )
            for site in discs
        }
        drawn = (model.geom_bodyid > 0) & (model.geom_group < UNDRAWN)
        geoms = np.flatnonzero(drawn).tolist() if show.extras()[1] is not None else ()
        self._ghost = {geom: self._add_ghost(server, geom) for geom in geoms}

    def draw(self) -> None:
        marks, ghost = self._show.extras()
        if ghost is not None:
            self._place(ghost)
            for geom, mesh in self._ghost.items():
                mujoco.mju_mat2Quat(turn := np.empty(4), self._data.geom_xmat[geom])
                mesh.position = self._data.geom_xpos[geom].copy()
                mesh.wxyz = turn
        self._place(self._show.state.world.physics.qpos)
        for name, mark in marks.items():
            x, y, radius = mark.tolist()
            self._discs[name].position = x, y, self._model.site(name).pos[2]
            self._discs[name].scale = radius, radius, 1.0
        self._draw_shove()
        self._data.xpos[_WORLD, :2] = framing.focus(self.task, self._show.state)
        self._scene.update_from_mjdata(self._data)

    def _draw_shove(self) -> None:
        shove = self._show.recent_shove
        self._arrow.visible = shove is not None
        if shove is not None:
            root = self.task.joint_layout.qpos_roots[self.task.teams.index(shove.team)]
            half_turn = np.sqrt(shove.heading)
            self._arrow.position = self._data.qpos[root : root + 3].copy()
            self._arrow.wxyz = half_turn.real, 0.0, 0.0, half_turn.imag

    def _place(self, qpos: np.ndarray) -> None:
        self._data.qpos = qpos
        mujoco.mj_kinematics(self._model, self._data)

    def _add_ghost(self, server: viser.ViserServer, geom: int) -> viser.MeshHandle:
        """Adds one part of the ghost."""
        is_mesh = self._model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH
        convert = conversions.mujoco_mesh_to_trimesh if is_mesh else conversions.create_primitive_mesh
        shape = convert(self._model, geom)
        red, green, blue, opacity = GHOST
        name = f"{self._scene.fixed_bodies_frame.name}/ghost/{geom}"
        colour = round(255 * red), round(255 * green), round(255 * blue)
        return server.scene.add_mesh_simple(
            name, shape.vertices, shape.faces, color=colour, opacity=opacity, cast_shadow=False
        )
