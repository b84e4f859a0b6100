"""A robot's exported policy, in either format, as deployment code sees it."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arena.bodies.robot_model import Joint
from arena.observations import deployment
from arena.observations.selection import Entry
from arena.utils import archives
from arena.utils.errors import DohyoError
from dohyo_bot.export import Export, open_model

History = Sequence[Mapping[str, float]]
"""The value of each entry on the last few control steps, with the newest first."""


class Reference(NamedTuple):
    """The motion that a tracker follows, with one row for each control step."""

    anchor: str
    bodies: list[str]
    """The names of the tracked bodies, of which the first is the root."""
    extremities: list[str]
    """The names of the feet and the hands."""
    joint_pos: np.ndarray
    joint_vel: np.ndarray
    body_pos_w: np.ndarray
    body_quat_w: np.ndarray
    body_lin_vel_w: np.ndarray
    body_ang_vel_w: np.ndarray


class RobotPolicy:
    """A policy of the task `track` or `velocity`. A joint's target is its stance plus its scale times the action."""

    path: Path
    rules: dict[str, Any]
    """The settings of the policy's task."""
    joints: list[Joint]
    reference: Reference | None = None

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "RobotPolicy":
        """Opens an export of either format."""
        path = Path(path).expanduser()
        session = open_model(path)
        metadata = session.get_modelmeta().custom_metadata_map
        with archives.explaining_damage(path, "export"):
            if json.loads(metadata["kind"]) == deployment.KIND:
                return _BeyondMimic(path, session, metadata)
            return _Default(Export(path))

    def act(self, history: History, step: int) -> np.ndarray:
        """Returns the action for that control step of an episode."""
        raise NotImplementedError

    def _read(self, history: History, entries: Sequence[Entry]) -> np.ndarray:
        """Returns one row of those entries. Steps before the episode's first read as that one does."""
        try:
            return np.array([[history[min(age, len(history) - 1)][source] for source, _, age in entries]], np.float32)
        except KeyError as error:
            raise DohyoError(f"{self.path} reads {error}, which a robot can't measure.") from None


class _BeyondMimic(RobotPolicy):
    def __init__(self, path: Path, session: Any, metadata: Mapping[str, str]) -> None:
        header = {key: json.loads(metadata[key]) for key in ("kind", "format")}
        archives.check_header(path, header, deployment.KIND, deployment.FORMAT)
        lists = {key: value.split(",") for key, value in metadata.items()}
        self.path = path
        self.rules = json.loads(metadata["task"])
        self.joints = _joints(
            lists["joint_names"],
            *(lists[key] for key in ("default_joint_pos", "joint_stiffness", "joint_damping")),
            json.loads(metadata["torque_limits"]),
            lists["action_scale"],
        )
        self._session = session
        self._lengths = dict(
            zip(lists["observation_names"], map(int, lists["observation_history_lengths"]), strict=True)
        )
        self._entries: list[Entry] = []
        self._tracks = lists["command_names"] == ["motion"]
        if self._tracks:
            blank = np.zeros(session.get_inputs()[0].shape, np.float32)
            rows = [self._run(deployment.REFERENCE, blank, step) for step in range(int(metadata["time_step_total"]))]
            names = metadata["anchor_body_name"], lists["body_names"], json.loads(metadata["extremities"])
            self.reference = Reference(*names, *(np.concatenate(each, dtype=float) for each in zip(*rows, strict=True)))

    def act(self, history: History, step: int) -> np.ndarray:
        self._entries = self._entries or deployment.lay_out(list(history[0]), self._lengths)
        return self._run(["actions"], self._read(history, self._entries), step)[0][0]

    def _run(self, outputs: Sequence[str], obs: np.ndarray, step: int) -> list[np.ndarray]:
        time = {"time_step": np.full((1, 1), step, np.float32)} if self._tracks else {}
        return self._session.run(list(outputs), {"obs": obs} | time)


class _Default(RobotPolicy):
    def __init__(self, export: Export) -> None:
        metadata = export.metadata
        self.path = export.path
        self.rules = metadata["task"]
        if self.rules["name"] not in ("track", "velocity") or metadata["control"] != "position":
            raise DohyoError(
                f"On a robot's own MJCF, the bot plays position servos in the tasks track and velocity, and {self.path}"
                f" has {metadata['control']} control in {self.rules['name']}."
            )
        self._scales = np.broadcast_to(metadata["action_scale"], len(metadata["joints"]))
        self.joints = _joints(
            *(metadata[key] for key in ("joints", "stance", "gains", "damping", "torque_limits")), self._scales
        )
        self._export = export
        self._entries = [Entry.parse(name) for name in metadata["features"]]
        self._memory: np.ndarray | None = None
        if tracking := metadata.get("tracking"):
            if tracking["reference"] is None:
                raise DohyoError(f"{self.path} has several clips. Export it with one, as --config.task.motion=FILE.")
            arrays = {name: np.array(rows) for name, rows in tracking["reference"].items()}
            self.reference = Reference(tracking["anchor"], tracking["bodies"], tracking["extremities"], **arrays)
            targets = self.reference.joint_pos + np.array(tracking["lead"]) * self.reference.joint_vel
            self._offsets = targets - metadata["stance"]

    def act(self, history: History, step: int) -> np.ndarray:
        (action,), self._memory = self._export.step(self._read(history, self._entries), self._memory if step else None)
        if self.reference is None:
            offsets = deployment.swings(np.array([history[0]["gait_phase.sin"]]))[0] @ self._export.metadata["lifts"]
        else:
            offsets = self._offsets[min(step, len(self._offsets) - 1)]
        return action + offsets / self._scales


def _joints(names: Sequence[str], *columns: Any) -> list[Joint]:
    """`columns` give the stances, gains, dampings, torque limits and action scales. The model has the ranges."""
    rows = zip(names, *np.array(columns, float), strict=True)
    return [Joint(name, -np.inf, stance, np.inf, *servo) for name, stance, *servo in rows]
