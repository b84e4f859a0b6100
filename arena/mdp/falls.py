"""Poses of a body that falls under random actions, and then lies at rest on the floor."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np
from jaxtyping import Float

from arena.scene.scene import Scene
from arena.utils.errors import DohyoError

_ACTIONS = 4  # random actions in each fall
_ACTION_SECONDS = 0.25
_SETTLING_SECONDS = 4.0
_SHOVE = 1.0  # m/s, the standard deviation of the horizontal velocity with which a body topples
_LYING = 0.35  # of the stance's height, below which the centre of mass of a body that lies must be
_RESTING_SPEED = 0.05  # m/s, the root mean square over the body's mass
_ATTEMPTS = 4  # falls for each pose that is wanted


class Falls(NamedTuple):
    """Rows of `qpos` for a scene of one player, whose root is above the origin."""

    fallen: Float[np.ndarray, "falls nq"]
    """The poses in which the body came to rest."""
    falling: Float[np.ndarray, "moments nq"]
    """Poses on the way down from the stance."""

    @classmethod
    def simulate(cls, scene: Scene, count: int, seed: int) -> "Falls":
        """Lets the body fall in C MuJoCo until it has come to rest `count` times.

        It either topples from its stance, or is dropped in a random orientation. After the random actions, it either
        holds the last one or goes limp.
        """
        body = _Body(scene, np.random.default_rng(seed))
        fallen: list[np.ndarray] = []
        falling: list[np.ndarray] = []
        for attempt in range(_ATTEMPTS * (count + 4)):
            if attempt % 2:
                body.lift()
                body.flail()
            else:
                body.shove()
                falling += body.flail()
            if body.settle(is_limp=attempt % 4 > 1) and body.is_lying:
                fallen.append(body.pose)
            if len(fallen) == count:
                return cls(np.array(fallen), np.array(falling))
        raise DohyoError(
            f"Only {len(fallen)} of {attempt + 1} random falls left this body lying at rest, and {count} are needed."
            " Check its joints' damping and task.physics."
        )


class _Body:
    """One body in a MuJoCo simulation of its own."""

    def __init__(self, scene: Scene, random: np.random.Generator) -> None:
        self._layout = scene.joint_layout
        self._robot = scene.joint_layout.robot_models[0]
        self._model = copy.copy(scene.model)
        self._model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
        self._data = mujoco.MjData(self._model)
        self._random = random

    @property
    def pose(self) -> np.ndarray:
        return np.r_[0, 0, self._data.qpos[2:]].astype(np.float32)

    @property
    def is_lying(self) -> bool:
        return bool(self._data.subtree_com[1, 2] < _LYING * self._robot.centre[2])

    def shove(self) -> None:
        """Stands the body on the floor, with a random horizontal velocity."""
        self._place(self._robot.height, np.array([1.0, 0, 0, 0]))
        self._data.qvel[:2] = self._random.normal(0, _SHOVE, 2)

    def lift(self) -> None:
        """Holds the body above the floor, in a uniformly random orientation."""
        posed = self._robot.posed(self._robot.rest)
        radius = np.linalg.norm(self._robot.corners(posed, self._robot.solids), axis=-1).max()
        turn = self._random.normal(size=4)
        self._place(radius, turn / np.linalg.norm(turn))

    def flail(self) -> list[np.ndarray]:
        """Takes random actions, and returns the pose before each at which the body wasn't lying yet."""
        poses = []
        scale = self._random.uniform(0.3, 1.0) * self._layout.table("action_scale")
        for _ in range(_ACTIONS):
            poses += [] if self.is_lying else [self.pose]
            action = self._random.uniform(-1, 1, scale.shape)
            self._data.ctrl = self._layout.ctrl(self._layout.table("neutral") + scale * action)
            self._wait(_ACTION_SECONDS)
        return poses

    def settle(self, is_limp: bool) -> bool:
        """Waits for the body to come to rest, and returns whether it did."""
        self._model.opt.disableactuator = -1 if is_limp else 0  # It has a bit for each group of actuators.
        for _ in range(round(_SETTLING_SECONDS / _ACTION_SECONDS)):
            self._wait(_ACTION_SECONDS)
            mujoco.mj_energyVel(self._model, self._data)
            if self._data.energy[1] < self._model.body_subtreemass[1] * _RESTING_SPEED**2 / 2:
                return not self._data.warning.number.any()
        return False

    def _place(self, height: float, orientation: np.ndarray) -> None:
        mujoco.mj_resetData(self._model, self._data)
        self._model.opt.disableactuator = 0
        self._data.qpos = np.r_[0, 0, height, orientation, self._robot.rest]
        mujoco.mj_forward(self._model, self._data)

    def _wait(self, seconds: float) -> None:
        mujoco.mj_step(self._model, self._data, round(seconds / self._model.opt.timestep))
