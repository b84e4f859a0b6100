"""A show's scene in the browser. mjviser draws the bodies, and the painted discs are ours, because they change."""

import copy

import mjviser
import mujoco
import viser

from arena.tasks.sumo import Sumo
from selfplay.watch.show import Show

_HIDDEN = 5  # a group of sites that mjviser doesn't draw


class Stage:
    def __init__(self, server: viser.ViserServer, show: Show) -> None:
        self.task, self._show = show.task, show
        self._model = model = copy.copy(show.task.scene.model)
        self._data, discs = mujoco.MjData(model), [model.site(index) for index in range(model.nsite)]
        discs = [site for site in discs if site.bodyid[0] == 0 and site.type[0] == mujoco.mjtGeom.mjGEOM_CYLINDER]
        for site in discs:
            site.group = _HIDDEN
        server.scene.reset()
        self._scene = mjviser.ViserMujocoScene(server, model, num_envs=1)
        self._scene.camera_tracking_enabled = not isinstance(self.task, Sumo)  # which stays in its ring
        self._discs = {
            site.name: server.scene.add_cylinder(
                f"{self._scene.fixed_bodies_frame.name}/{site.name}",
                height=8 * site.size[1],  # thicker than paint, or the browser can't tell the layers apart
                color=tuple(site.rgba[:3].tolist()),
                radial_segments=96,
                cast_shadow=False,
                scale=(site.size[0], site.size[0], 1.0),
                position=site.pos,
            )
            for site in discs
        }

    def draw(self) -> None:
        self._data.qpos = self._show.state.world.physics.qpos
        mujoco.mj_kinematics(self._model, self._data)
        for name, mark in self._show.marks().items():
            x, y, radius = mark.tolist()
            self._discs[name].position, self._discs[name].scale = (x, y, 0.0), (radius, radius, 1.0)
        self._scene.update_from_mjdata(self._data)
