"""The process in which a `Camera` draws. It reads requests as lines of JSON, and answers with the bytes of pictures."""

import json
import os
import sys
from typing import NamedTuple

import mujoco
import numpy as np

_GLIDE = 0.1  # the share of the way to its goal that the camera moves in a frame
_TURN = 0.03  # the same share, for its azimuth
_EYE_BEHIND = 0.3  # metres behind the pelvis
_EYE_HEIGHT = 2.1  # metres above the floor
_FLOOR = (40, 40, 40)  # the floor's half length, half width and grid spacing, in metres
_WIDE_FLOOR = (100, 100, 20)  # the same for a following camera. An infinite floor takes twice as long to draw.
_SMALL_HEIGHT = 300  # pixels, up to which coarser spheres will do, and save a quarter of the time
_PATTERN = 2.0  # metres after which the floor's tiles repeat
_FLAT = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_CYLINDER)  # floor and paint
_EYE_PITCH = -28  # degrees from the horizontal to the centre of the view
_EYE_ANGLE = 90  # degrees of vertical field of view


def _pose(model: mujoco.MjModel, data: mujoco.MjData, qpos: list[float], marks: dict[str, list[float]]) -> None:
    data.qpos = qpos
    for name, (x, y, radius) in marks.items():
        site = model.site(name)
        site.pos[:2] = (x, y)
        site.size[0] = radius
        site.sameframe = 0
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_camlight(model, data)


class Eye:
    """Renders a player's view. Its pictures are small and numerous, so shapes are coarse and cast no shadows."""

    def __init__(self, mjcf: str, width: int, height: int) -> None:
        self._model = model = mujoco.MjModel.from_xml_string(mjcf)
        model.vis.global_.offwidth = width
        model.vis.global_.offheight = height
        model.vis.global_.fovy = _EYE_ANGLE
        quality = model.vis.quality
        quality.numslices = 12
        quality.numstacks = 2
        quality.numquads = 1
        quality.shadowsize = 0
        quality.offsamples = 0
        model.geom("floor").size = _FLOOR  # An infinite floor is drawn as a fine grid, which is slow.
        self._data = mujoco.MjData(model)
        self._camera = mujoco.MjvCamera()
        self._camera.elevation = _EYE_PITCH
        self._camera.distance = _EYE_BEHIND / np.cos(np.radians(_EYE_PITCH))
        self._roots = model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        self._renderer = mujoco.Renderer(model, height, width, max_geom=model.ngeom + model.nsite + 16)
        flags = mujoco.mjtRndFlag
        self._renderer.scene.flags[[flags.mjRND_SHADOW.value, flags.mjRND_SKYBOX.value, flags.mjRND_HAZE.value]] = 0

    def draw(self, qpos: list[list[float]], marks: dict[str, list[list[float]]], player: int) -> np.ndarray:
        pictures = []
        camera = self._camera
        for row, pose in enumerate(qpos):
            _pose(self._model, self._data, pose, {name: rows[row] for name, rows in marks.items()})
            x, y, _, w, _, _, z = pose[self._roots[player] :][:7]
            camera.lookat = x, y, _EYE_HEIGHT + _EYE_BEHIND * np.tan(np.radians(_EYE_PITCH))
            camera.azimuth = np.degrees(2 * np.arctan2(z, w))  # the heading
            self._renderer.update_scene(self._data, camera)
            pictures.append(self._renderer.render())
        return np.array(pictures, np.uint8)


class View(NamedTuple):
    """Where a `Follower` is. Angles are in degrees. Whatever is None is chosen to show the players from the side."""

    azimuth: float | None = None
    elevation: float | None = None
    distance: float | None = None
    turn: float = 0.0
    """It is added to the chosen azimuth."""
    distance_scale: float = 1.0
    """It multiplies the chosen distance."""
    name: str | None = None
    """One of the scene's own cameras, which takes the place of all the rest."""


class Follower:
    """Renders the scene with a camera that follows the players."""

    def __init__(self, mjcf: str, width: int, height: int, view: View) -> None:
        self._view = view
        self._model = model = mujoco.MjModel.from_xml_string(mjcf)
        model.vis.global_.offwidth = width
        model.vis.global_.offheight = height
        # This quality is high enough for the ring to look round, and low enough for a CPU.
        quality = model.vis.quality
        quality.numslices = 40
        quality.numstacks = 8 if height > _SMALL_HEIGHT else 4
        quality.numquads = 1
        quality.shadowsize = 1024
        model.geom("floor").size = _WIDE_FLOOR
        self._data = mujoco.MjData(model)
        self._camera = mujoco.MjvCamera()
        free = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        players = [body for body in free if body in model.body_parentid] or list(free)
        self._is_ball_game = 1 < len(players) < len(free)
        self._roots = list(free) if self._is_ball_game else players
        self._renderer = mujoco.Renderer(model, height, width)
        self._is_placed = False

    def draw(
        self, qpos: list[float], marks: dict[str, list[float]], cut: bool, ghost: list[list[float]] | None
    ) -> np.ndarray:
        model = self._model
        data = self._data
        _pose(model, data, qpos, marks)
        self._follow(cut or not self._is_placed)
        # Shadows reach only a limited distance from a light, so the lights move with the camera.
        data.light_xpos[:, :2] += self._camera.lookat[None, :2]
        data.geom("floor").xpos[:2] = _PATTERN * np.round(self._camera.lookat[:2] / _PATTERN)
        self._renderer.update_scene(data, self._view.name or self._camera)
        for geom in self._renderer.scene.geoms[: self._renderer.scene.ngeom]:
            if geom.type in _FLAT and geom.pos[2] == 0:
                geom.category = mujoco.mjtCatBit.mjCAT_DECOR  # Otherwise it is speckled by its own shadow.
        if ghost:
            self._add_ghost(*ghost)
        return self._renderer.render()

    def _add_ghost(self, qpos: list[float], rgba: list[float]) -> None:
        scene = self._renderer.scene
        first = self._renderer.scene.ngeom
        self._data.qpos = qpos
        mujoco.mj_kinematics(self._model, self._data)
        moving = mujoco.mjtCatBit.mjCAT_DYNAMIC
        mujoco.mjv_addGeoms(self._model, self._data, mujoco.MjvOption(), mujoco.MjvPerturb(), moving, scene)
        for geom in scene.geoms[first : scene.ngeom]:
            geom.rgba = rgba
            geom.transparent = 1
            geom.category = mujoco.mjtCatBit.mjCAT_DECOR

    def _follow(self, cut: bool) -> None:
        camera = self._camera
        places = self._data.xpos[self._roots, :2]
        glide, turn = (1.0, 1.0) if cut else (_GLIDE, _TURN)
        across = places[-1] - places[0]
        length, depth = np.ptp(places, axis=0)
        distance = 3.1 + 0.4 * np.hypot(length, depth)
        # Player 0 starts on the left. When the players swap places, the camera keeps its side.
        azimuth = np.degrees(np.arctan2(across[1], across[0])) + 90
        elevation = -18.0
        if self._is_ball_game:  # Watch from the touchline, with every player and the ball in view.
            distance = 4.8 + 0.55 * length + 0.7 * depth
            azimuth = 90
            elevation = -28.0
        view = self._view
        azimuth = azimuth + view.turn if view.azimuth is None else view.azimuth
        distance = view.distance or distance * view.distance_scale
        camera.elevation = elevation if view.elevation is None else view.elevation
        camera.lookat += glide * (np.append(places.min(axis=0) + np.array([length, depth]) / 2, 0.65) - camera.lookat)
        camera.distance += glide * (distance - camera.distance)
        camera.azimuth = azimuth if cut else camera.azimuth + turn * ((azimuth - camera.azimuth + 90) % 180 - 90)
        self._is_placed = True


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Drivers print to standard output, which would corrupt the answers.
    settings = json.loads(input())
    view = settings.pop("view")
    camera = Eye(**settings) if view is None else Follower(**settings, view=View(**view))
    answers.write(b".")
    answers.flush()
    for line in sys.stdin:
        answers.write(camera.draw(**json.loads(line)).tobytes())
        answers.flush()


if __name__ == "__main__":
    try:
        serve()
    except Exception as error:
        print(f"{type(error).__name__}: {' '.join(str(error).split())}", file=sys.stderr, flush=True)
        os._exit(1)  # This skips the destructors of a half-made context, whose errors would hide the cause.
