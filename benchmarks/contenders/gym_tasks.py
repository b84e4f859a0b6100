"""Dohyo's walk and sumo as Gymnasium environments over plain MuJoCo, written for speed and without JAX.

They have the same scene, observations, rewards and endings. In sumo the opponent is a frozen policy.
"""

import math
from typing import Any, NamedTuple

import gymnasium
import mujoco
import numpy as np


class Blueprint(NamedTuple):
    """All that a worker process needs to build an environment."""

    model: mujoco.MjModel
    settings: dict[str, Any]
    stance: np.ndarray
    starts: np.ndarray
    """Rows of `qpos`."""
    features: int
    opponent: list[tuple[np.ndarray, np.ndarray]]
    """Kernels and biases, with the normaliser folded into the first."""


class Humanoids(gymnasium.Env):
    def __init__(self, blueprint: Blueprint) -> None:
        self.model, self.settings, self.stance, self.starts, features, self.opponent = blueprint
        self.data, self.is_sumo = mujoco.MjData(self.model), self.settings["name"] == "sumo"
        players = 1 + self.is_sumo
        self.qpos, self.qvel = self.data.qpos.reshape(players, -1), self.data.qvel.reshape(players, -1)
        self.ctrl, self.sensors = self.data.ctrl.reshape(players, -1), self.data.sensordata
        self.dt = 1 / self.settings["physics"]["control_rate"]
        self.max_steps = round(self.settings["seconds"] / self.dt)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (features,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, self.stance.shape, np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.data.qpos, self.data.qvel = self.starts[self.np_random.integers(len(self.starts))], 0
        self.steps, self.action, self.contacts = 0, np.zeros_like(self.stance), [0.0] * len(self.sensors)
        if not self.is_sumo:
            self.target = self._place(0) + self._draw_offset(*self.settings["target_distance"])
        return self.observe(0), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        scale, contacts = self.settings["body"]["action_scale"], 0.0
        self.ctrl[0] = self.stance + scale * action
        if self.is_sumo:
            self.ctrl[1] = self.stance + scale * self._opponent_action()
        start, goal = self._place(0), self._goal(0)
        for _ in range(self.settings["physics"]["substeps"]):
            mujoco.mj_step(self.model, self.data)
            contacts = contacts + self.sensors
        self.steps, self.contacts = self.steps + 1, np.asarray(contacts).tolist()
        terms, lost = self._common_terms(action, start, goal), self._fallen(0)
        self.action, timed_out = action, self.steps >= self.max_steps
        if self.is_sumo:
            own, other = abs(self._place(0)), abs(self._place(1))
            lost, won = lost or own > self._radius(), self._fallen(1) or other > self._radius()
            terminated, truncated = lost or won or timed_out, False
            push = other - abs(goal) - own + abs(start)
            terms |= {"result": won - lost, "draw": -(terminated and won == lost), "push": push}
        else:
            terminated, truncated = lost, timed_out and not lost
            self._move_on()
        reward = sum(weight * terms[name] for name, weight in self.settings["rewards"].items() if weight)
        return self.observe(0), reward, terminated, truncated, {}

    def observe(self, player: int) -> np.ndarray:
        # Horizontal vectors are complex numbers, so a product turns one into the heading frame.
        turn = self._heading(player).conjugate()
        offset = (self._goal(player) - self._place(player)) * turn
        toward = offset / max(abs(offset), 1e-6)
        parts = [
            *self._pose(player, turn),
            0.2 * self.qvel[player, 6:],
            (toward.real, toward.imag, min(abs(offset), 2)),
        ]
        if self.is_sumo:
            facing, centre, radius = self._heading(1 - player) * turn, -self._place(player) * turn, self._radius()
            margins = (radius - abs(centre), radius - abs(self._place(1 - player)))
            parts += self._pose(1 - player, turn)
            parts += [(facing.real, facing.imag, self.contacts[6] > 0, centre.real, centre.imag, *margins)]
            parts += [(1 - self.steps / self.max_steps,)]
        return np.concatenate(parts, dtype=np.float32)

    def _pose(self, player: int, turn: complex) -> list[Any]:
        height, w, x, y, z = self.qpos[player, 2:7].tolist()
        vx, vy, vz, *spin = self.qvel[player, :6].tolist()
        up, velocity = (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)), complex(vx, vy) * turn
        root = (height, *up, velocity.real, velocity.imag, vz, *(0.2 * rate for rate in spin))
        feet = [count > 0 for count in self.contacts[3 * player + 1 : 3 * player + 3]]
        return [root, self.qpos[player, 7:] - self.stance, feet]

    def _common_terms(self, action: np.ndarray, start: complex, goal: complex) -> dict[str, float]:
        x, y = self.qpos[0, 4:6].tolist()
        upright, bend, change = 1 - 2 * (x * x + y * y), self.qpos[0, 7:] - self.stance, action - self.action
        speed = _along(self._place(0) - start, goal - start) / self.dt
        return {
            "alive": not self._fallen(0),
            "upright": upright - 1,
            "posture": -float(bend @ bend) / len(bend),
            "smoothness": -float(change @ change) / len(change),
            "grounded": any(self.contacts[1:3]) - 1,
            "approach": max(-1, min(speed / 1.5, 1)) * max(0, min(5 * upright - 3.5, 1)),
            "facing": (_along(self._heading(0), self._goal(0) - self._place(0)) - 1) / 2,
        }

    def _move_on(self) -> None:
        if abs(self.target - self._place(0)) < self.settings["target_radius"]:
            self.target = self._place(0) + self._draw_offset(*self.settings["target_distance"])
        if self.np_random.random() < self.dt / self.settings["shove_every"]:
            shove = self._draw_offset(0, self.settings["shove_speed"])
            self.qvel[0, :2] += (shove.real, shove.imag)

    def _opponent_action(self) -> np.ndarray:
        x = self.observe(1)
        for kernel, bias in self.opponent[:-1]:
            x = x @ kernel + bias
            x = np.maximum(x, np.expm1(np.minimum(x, 0)))
        return (x @ self.opponent[-1][0] + self.opponent[-1][1]).clip(-1, 1)

    def _draw_offset(self, shortest: float, longest: float) -> complex:
        return self.np_random.uniform(shortest, longest) * math.e ** (1j * math.tau * self.np_random.random())

    def _place(self, player: int) -> complex:
        return complex(*self.qpos[player, :2].tolist())

    def _goal(self, player: int) -> complex:
        return self._place(1 - player) if self.is_sumo else self.target

    def _heading(self, player: int) -> complex:
        half = complex(*self.qpos[player, 3:7:3].tolist())
        return half * half / max(abs(half) ** 2, 1e-6)

    def _fallen(self, player: int) -> bool:
        floor, right, left = self.contacts[3 * player : 3 * player + 3]
        return floor > right + left

    def _radius(self) -> float:
        first, last = self.settings["ring_radius"], self.settings["final_radius"]
        return first + (last - first) * self.steps / self.max_steps


def _along(vector: complex, direction: complex) -> float:
    return (vector * direction.conjugate()).real / max(abs(direction), 1e-6)
