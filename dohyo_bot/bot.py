"""A controller for one player, in a MuJoCo simulation that the caller steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from arena.bodies.joint_layout import JointLayout
from arena.observations.history import History
from arena.observations.inputs import ObservationInputs
from arena.observations.observations import last_action, own_body
from arena.observations.registry import OBSERVATIONS
from arena.scene.ball import Ball, has_ball
from arena.scene.players import Players
from arena.utils.errors import DohyoError
from dohyo_bot.export import Export


class Bot:
    """Controls one player. Call `control(data)` before every `mj_step`, and `reset()` before every episode.

    The bot decides at the control rate that it was trained at, and holds its action in between. An `opening` gives the
    actions of its first decisions, after which the network takes over.
    """

    def __init__(
        self,
        export: Export,
        model: mujoco.MjModel,
        player: int = 0,
        beta: float = 1.0,
        opening: Sequence[Sequence[float]] | np.ndarray = (),
        seed: int | Sequence[int] | None = None,
        temperature: float | None = None,
    ) -> None:
        export.check(beta, temperature)
        self._temperature = temperature
        self._export = export
        self._model = model
        self._player = player
        self._beta = beta
        self._random = np.random.default_rng(seed)
        self._controller = export.metadata.get("controller")
        task = export.metadata["task"]
        servos = [model.actuator(index).name for index in range(model.nu)]
        self._count = count = len({name.partition("/")[0] for name in servos})
        self._joint_layout = joint_layout = JointLayout.of(task, [2 * seat // count for seat in range(count)])
        theirs = [f"{seat}/{joint.name}" for seat, own in enumerate(joint_layout.robot_models) for joint in own.joints]
        if not 0 <= player < count or servos != theirs:
            raise DohyoError(f"The scene has no player {player} with the joints of {export.path}.")
        self._servos = np.char.startswith(servos, f"{player}/")
        joints = joint_layout.joints
        self._period = 1 / export.metadata["control_rate"]
        self.action_repeat = round(self._period / model.opt.timestep)
        """The number of physics steps for which the bot holds an action."""
        if abs(self.action_repeat * model.opt.timestep / self._period - 1) > 0.01:
            raise DohyoError(f"The scene's time step must divide the control period, {self._period:.4g} s.")
        if any(np.shape(action) != (len(joints),) or not np.isfinite(action).all() for action in opening):
            raise DohyoError(f"Each action of an opening must be {len(joints)} numbers, one for each joint.")
        self._opening = np.clip(opening, -1, 1)
        self.target: Sequence[float] = (0.0, 0.0)
        """The x and y, in metres, that a walking policy heads for. If there is an opponent, it heads for that."""
        self.rules: dict[str, Any] = dict(task)
        """The settings of the game that is being played. They give the time limit and the size of the ring or field."""
        self.lead = 0
        """In soccer, the goals by which the bot's team is ahead. The bot assumes the match ends with the episode."""
        self.reset()

    def reset(self) -> None:
        self._history = History(self._export.metadata["features"])
        self._last_action = np.zeros(self._joint_layout.present.shape)
        self._ticks = 0
        self._sensors = np.zeros(self._model.nsensordata)
        self._out = np.zeros(self._count, bool)
        self._choice: np.ndarray | None = None
        self._memory: np.ndarray | None = None

    def control(self, data: mujoco.MjData) -> None:
        """Sets this player's part of `data.ctrl`."""
        if self._ticks:  # Before the first step, `data` may still hold the last episode's contacts.
            self._sensors += data.sensordata
        decisions, held = divmod(self._ticks, self.action_repeat)
        if not held:
            players = Players.read(self._model, self._joint_layout, data.qpos, data.qvel, self._sensors)
            self._out |= players.fallen
            obs = self._observe(data, players, decisions)  # The history also holds the steps of an opening.
            action = self._opening[decisions] if decisions < len(self._opening) else self._act(obs, decisions)[0]
            self._last_action[self._player] = action
            controls = self._joint_layout.table("neutral") + self._joint_layout.table("action_scale") * action[None]
            self._targets = self._joint_layout.ctrl(controls)[self._servos]
            self._sensors[:] = 0
        data.ctrl[self._servos] = self._targets
        self._ticks += 1

    def _act(self, obs: dict[str, np.ndarray], decisions: int) -> np.ndarray:
        if self._choice is None or not self._controller or decisions % self._controller["repeat"] == 0:
            sampling = self._beta, self._random, self._temperature
            self._choice, self._memory = self._export.step(obs, self._memory, *sampling)
        return self._export.follow(obs, self._choice) if self._controller else self._choice

    def _observe(self, data: mujoco.MjData, players: Players, decisions: int) -> dict[str, np.ndarray]:
        """Returns this player's observation as a batch of one row."""
        inputs = self._inputs(data, players, decisions)
        group = OBSERVATIONS[self._observation_name()]
        if not group.fits(inputs):
            group = OBSERVATIONS["target"]
        features = own_body(players, self._joint_layout) + group.features(inputs) + group.optional_features(inputs)
        features.append(last_action(self._joint_layout, self._last_action))
        seen = {name: x for signs, values in features for name, x in zip(signs, values[self._player], strict=True)}
        try:
            obs = {"state": self._history.add(seen)[None]}
        except KeyError as error:
            raise DohyoError(
                f"{self._export.path} reads {error}, which a bot can't see in this scene."
                " Compute the observation yourself, and pass it to Export.act."
            ) from None
        if group.entities is not None:
            _, values, mask = group.entities(inputs)
            obs |= {"entities": values[[self._player]], "mask": mask[[self._player]]}
        return obs

    def _observation_name(self) -> str:
        """The entry of `OBSERVATIONS` to compute. If the task names none, the bot observes a target."""
        metadata = self._export.metadata
        if "observation" in metadata and self.rules.get("name") == metadata["task"].get("name"):
            return metadata["observation"] or "target"
        return _guess_observation(self.rules)

    def _inputs(self, data: mujoco.MjData, players: Players, decisions: int) -> ObservationInputs:
        seats = self._export.metadata["seats"]
        return ObservationInputs(
            rules=self.rules,
            joint_layout=self._joint_layout,
            positions=tuple(seats[-1] if team else seats[0] for team in self._joint_layout.teams),
            players=players,
            time_left=time_left(self.rules, self._period, decisions),
            target=players.xy[::-1] if self._count == 2 else np.array([self.target]),
            has_fallen=self._out,
            ball=Ball.read(self._model, data.qpos, data.qvel) if has_ball(self._model) else None,
            lead=np.full(self._count, float(self.lead)),
        )


def time_left(rules: Mapping[str, Any], period: float, decisions: int) -> np.float64:
    """Returns the share of the episode that is left after that many decisions, each `period` seconds long."""
    return np.float64(max(0, 1 - decisions / max(1, round(rules["seconds"] / period))))


def _guess_observation(rules: Mapping[str, Any]) -> str:
    """Tells the observation from a task's settings.

    This serves exports that are too old to name their observation, and bots whose `rules` are those of another task.
    """
    if "ring_radius" in rules:
        return "sumo"
    if "team_size" in rules:
        return "soccer"
    if "line" in rules:
        return "field_with_ball" if "ball" in rules else "field"
    return "target"
