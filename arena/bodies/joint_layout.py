"""The players' bodies, lined up so that one row of joints serves them all.

If the two sides' bodies differ, a row has the joints of both, matched by name. Those that a player lacks read zero, and
its actions for them do nothing. The same goes for feet.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from arena.bodies import robot_model
from arena.bodies.body import HumanoidSpec
from arena.bodies.robots import RobotSettings
from arena.utils.arrays import Array
from arena.utils.errors import DohyoError

TEAM_NAMES = ("red", "blue")

NO_ROBOT = RobotSettings()


class JointLayout:
    """In a scene, players come first in `qpos`, `qvel` and `ctrl`, one after another."""

    def __init__(
        self,
        teams: Sequence[int],
        body: HumanoidSpec,
        robot: RobotSettings = NO_ROBOT,
        rival: RobotSettings = NO_ROBOT,
    ) -> None:
        robots = [rival if team and rival.mjcf else robot for team in teams]
        self.teams, self._body = tuple(teams), body
        self.is_robot = np.array([each.is_robot for each in robots])
        self.robot_models = [each.robot_model() if each.is_robot else robot_model.of_humanoid(body) for each in robots]
        self.is_mixed = not robots[0].is_same(robots[-1])
        self.joints = tuple({joint.name: joint for each in self.robot_models for joint in each.joints}.values())
        self.feet = tuple({foot.name: foot for each in self.robot_models for foot in each.feet}.values())
        self.qpos_roots, self.qvel_roots = (self._starts(size) for size in ("nq", "nv"))
        names = [joint.name for joint in self.joints]
        # For each actuator, its player and its column.
        self._driven = tuple(
            np.transpose(
                [(p, names.index(joint.name)) for p, own in enumerate(self.robot_models) for joint in own.joints]
            )
        )
        self.present = self._spread([np.ones(len(each.joints), np.float32) for each in self.robot_models])
        """For each player and joint, 1 if it has that joint."""
        self.angle_columns = self.qpos_roots[:, None] + self._spread([each.angle_columns for each in self.robot_models])
        self.speed_columns = self.qvel_roots[:, None] + self._spread([each.speed_columns for each in self.robot_models])
        self.heights = np.array([each.height for each in self.robot_models], np.float32)

    @classmethod
    def of(cls, task: Mapping[str, Any], teams: Sequence[int]) -> "JointLayout":
        """From a task's settings, as a file stores them."""
        robots = (RobotSettings.parse(task.get(side, {}), f"task.{side}") for side in ("robot", "rival"))
        return cls(teams, HumanoidSpec.parse(task.get("body", {})), *robots)

    @property
    def roles(self) -> tuple[str, ...]:
        """As far as the bodies decide them. Each body needs a policy of its own."""
        return tuple(TEAM_NAMES[team] if self.is_mixed else "player" for team in self.teams)

    @property
    def is_symmetric(self) -> bool:
        """Whether one left-right reflection suits all of the bodies."""
        joints = {(joint.name, joint.twin, joint.mirror_sign) for each in self.robot_models for joint in each.joints}
        feet = {(foot.name, foot.twin) for each in self.robot_models for foot in each.feet}
        agree = (len(joints), len(feet)) == (len(self.joints), len(self.feet))
        return agree and all(each.is_symmetric for each in self.robot_models)

    @property
    def statures(self) -> Float[np.ndarray, " players"]:
        """Each one's height over that of Dohyo's humanoid, for whom speeds and distances are stated."""
        heights, usual = (
            np.array([each.centre[2] for each in self.robot_models]),
            robot_model.of_humanoid(HumanoidSpec()),
        )
        return np.where(self.is_robot, heights / usual.centre[2], 1).astype(np.float32)

    def humanoid(self, user: str) -> HumanoidSpec:
        """For a `user` that knows only Dohyo's own body."""
        if self.is_robot.any():
            raise DohyoError(f"{user} needs the parts of Dohyo's own body, so it can't be used with a robot's MJCF.")
        return self._body

    def table(self, field: str) -> Float[np.ndarray, "players joints"]:
        """That of each player's `Joint`s."""
        return self._spread(
            [np.array([getattr(j, field) for j in own.joints], np.float32) for own in self.robot_models]
        )

    def mean(self, values: Float[Array, "players joints"]) -> Float[Array, " players"]:
        """Over the joints that each has."""
        return (values * self.present).sum(axis=1) / self.present.sum(axis=1)

    def ctrl(self, controls: Float[Array, "players joints"]) -> Float[Array, " nu"]:
        return controls[self._driven] if self.is_mixed else controls.reshape(-1)

    def _starts(self, size: str) -> np.ndarray:
        return np.cumsum([0, *(getattr(each.model, size) for each in self.robot_models[:-1])])

    def _spread(self, rows: list[np.ndarray]) -> np.ndarray:
        table = np.zeros((len(rows), len(self.joints)), rows[0].dtype)
        table[self._driven] = np.concatenate(rows)
        return table
