"""The layout of the players' joints, in which one row of columns serves every player.

If the two teams' bodies differ, a row has the joints of both, matched by name. A joint that a player lacks reads zero,
and the player's action for it has no effect. Feet are laid out in the same way.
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
_PRESET_RATE = 150  # Hz. A preset's joints have no more armature than they need at this rate.


class JointLayout:
    """Maps each player's joints to a scene's `qpos`, `qvel` and `ctrl`, where the players come first, in order."""

    def __init__(
        self,
        teams: Sequence[int],
        body: HumanoidSpec,
        robot: RobotSettings = NO_ROBOT,
        rival: RobotSettings = NO_ROBOT,
    ) -> None:
        robots = [rival if team and rival.mjcf else robot for team in teams]
        self.teams = tuple(teams)
        self.body = body
        """The body of the players who aren't robots."""
        self.is_robot = np.array([each.is_robot for each in robots])
        self.robot_models = [each.robot_model() if each.is_robot else robot_model.of_humanoid(body) for each in robots]
        self.is_mixed = not robots[0].is_same(robots[-1])
        self.joints = tuple({joint.name: joint for each in self.robot_models for joint in each.joints}.values())
        self.feet = tuple({foot.name: foot for each in self.robot_models for foot in each.feet}.values())
        self.qpos_roots, self.qvel_roots = (self._starts(size) for size in ("nq", "nv"))
        names = [joint.name for joint in self.joints]
        # These are the player and the column of each actuator.
        self._driven = tuple(
            np.transpose(
                [(p, names.index(joint.name)) for p, own in enumerate(self.robot_models) for joint in own.joints]
            )
        )
        self.present = self._spread([np.ones(len(each.joints), np.float32) for each in self.robot_models])
        """A table of players by joints, which holds 1 where the player has that joint and 0 elsewhere."""
        self.angle_columns = self.qpos_roots[:, None] + self._spread([each.angle_columns for each in self.robot_models])
        self.speed_columns = self.qvel_roots[:, None] + self._spread([each.speed_columns for each in self.robot_models])
        self.heights = np.array([each.height for each in self.robot_models], np.float32)

    @classmethod
    def of(cls, task: Mapping[str, Any], teams: Sequence[int]) -> "JointLayout":
        """Builds the layout from a task's settings, as a file stores them."""
        robots = (RobotSettings.parse(task.get(side, {}), f"task.{side}") for side in ("robot", "rival"))
        return cls(teams, HumanoidSpec.parse(task.get("body", {})), *robots)

    @property
    def roles(self) -> tuple[str, ...]:
        """Each player's role, judged by its body alone.

        Different bodies have different roles, and so different policies.
        """
        return tuple(TEAM_NAMES[team] if self.is_mixed else "player" for team in self.teams)

    @property
    def is_symmetric(self) -> bool:
        """Whether all of the bodies have the same left-right symmetry."""
        joints = {(joint.name, joint.twin, joint.mirror_sign) for each in self.robot_models for joint in each.joints}
        feet = {(foot.name, foot.twin) for each in self.robot_models for foot in each.feet}
        agree = (len(joints), len(feet)) == (len(self.joints), len(self.feet))
        return agree and all(each.is_symmetric for each in self.robot_models)

    @property
    def statures(self) -> Float[np.ndarray, " players"]:
        """Each player's height as a multiple of the built-in humanoid's, for which speeds and distances are stated."""
        heights = np.array([each.centre[2] for each in self.robot_models])
        usual = robot_model.of_humanoid(HumanoidSpec())
        return np.where(self.is_robot, heights / usual.centre[2], 1).astype(np.float32)

    def check_rate(self, rate: float) -> None:
        """Refuses a rate of physics steps, in Hz, at which a preset's servos would be unstable."""
        if rate < _PRESET_RATE and any(each.body_names for each in self.robot_models):
            raise DohyoError(
                f"A robot's preset needs at least {_PRESET_RATE} physics steps a second, and this task has {rate:g}."
                " Raise task.physics.substeps."
            )

    @property
    def servo_dampings(self) -> Float[np.ndarray, "players joints"]:
        """The damping that is part of each servo's torque, as in a preset. Other joints are damped passively."""
        return self._spread([-own.model.actuator_biasprm[:, 2].astype(np.float32) for own in self.robot_models])

    def table(self, field: str) -> Float[np.ndarray, "players joints"]:
        """Returns one field of `Joint` for every player and joint."""
        return self._spread(
            [np.array([getattr(j, field) for j in own.joints], np.float32) for own in self.robot_models]
        )

    def mean(self, values: Float[Array, "players joints"]) -> Float[Array, " players"]:
        """Averages each player's row over the joints that the player has."""
        return (values * self.present).sum(axis=1) / self.present.sum(axis=1)

    def ctrl(self, controls: Float[Array, "players joints"]) -> Float[Array, " nu"]:
        """Converts a table of players by joints to MuJoCo's `ctrl` vector."""
        return controls[self._driven] if self.is_mixed else controls.reshape(-1)

    def _starts(self, size: str) -> np.ndarray:
        return np.cumsum([0, *(getattr(each.model, size) for each in self.robot_models[:-1])])

    def _spread(self, rows: list[np.ndarray]) -> np.ndarray:
        table = np.zeros((len(rows), len(self.joints)), rows[0].dtype)
        table[self._driven] = np.concatenate(rows)
        return table
