"""Loads players from the names that users give them."""

import dataclasses
import logging
import re
from pathlib import Path
from typing import TypeVar, cast

import jax

from agents import SCRIPTED, Policy
from agents.io import storage
from agents.io.storage import StoredPolicy
from agents.policies.beta import either, temper
from agents.policies.policy import Player
from agents.policies.stacking import stack
from arena.mdp.protocol import Spaces, Task
from arena.observations.selection import groups
from arena.utils.errors import DohyoError, unknown
from selfplay.config import bodies
from selfplay.config.bodies import PUSHER
from selfplay.store import motions, shipped
from selfplay.store.folder import RunFolder
from selfplay.store.shipped import GUIDES, SHIPPED
from selfplay.utils.files import absolute, reaching

EXPORT_SUFFIX = ".onnx"
_log = logging.getLogger("dohyo")

T = TypeVar("T", bound=Task)


def load_player(name: str, task: Task, beta: float = 1.0, temperature: float | None = None) -> Player:
    """Loads a player for `task`.

    `name` is a run folder, `RUN@STEP`, `RUN@50%`, a policy file, an export, or a shipped or scripted policy.

    At a `beta` of 1 it plays its most likely action, at 0.5 it samples as in training, at 0 it samples uniformly, and
    at -1 it plays its least likely action. A `temperature` takes the place of `beta`. It multiplies the trained
    standard deviation, or divides the logits.
    """
    player = SCRIPTED[name] if name in SCRIPTED else seat(name, load_trained(name), task)
    return temper(player, either(beta, temperature))


def showing_for(task: T, *players: object) -> T:
    """The task, showing also the features that these players read and its own observation lacks.

    A player can be any pytree that holds policies, such as a controller or a list of players.
    """
    nodes = jax.tree.leaves(players, is_leaf=lambda node: isinstance(node, Policy))
    return cast(T, task.showing(name for node in nodes if isinstance(node, Policy) for name in node.features))


def seat(name: str, stored: StoredPolicy, task: Task, side: int | None = None) -> Player:
    """The policy as a player of `task`, with its controller if it has one. Given a `side`, it must fit only that."""
    return stack(fit(name, stored, task, side), stored.controller)


def fit(name: str, stored: StoredPolicy, task: Task, side: int | None = None) -> Policy:
    """Checks that the policy fits `task`, once that shows what the policy reads, and returns it."""
    policy = stored.policy
    spaces = showing_for(task, policy, stored.controller).spaces.merged()
    try:
        if side is not None and bodies.side_of(stored, task, [side]) is not None:
            policy.check_fits(dataclasses.replace(spaces, actions=policy.actions))
            return policy.adapt(spaces)  # The other body's joints get zeros.
        if name == PUSHER and "target.distance" in spaces.features and not bodies.has_robot(task.settings.to_dict()):
            return policy.adapt(spaces)  # The pusher is a baseline, so it must play whichever joints are locked.
        policy.check_fits(stored.controller.spaces(spaces) if stored.controller else spaces)
    except DohyoError as error:
        raise DohyoError(f"{name} can't play {task.settings.name}: {error}") from None
    warn_of_changes(name, stored, task)
    return policy


def warn_of_changes(name: str, stored: StoredPolicy, task: Task) -> None:
    if changed := bodies.changes(stored.task, task.settings.to_dict()):
        _log.warning("%s was trained with other %s settings than it plays with here.", name, " and ".join(changed))


def log_lost_features(parent: Policy, spaces: Spaces) -> None:
    """Names the features that a run's first policy was trained with, and that the run doesn't observe."""
    if lost := [name for name in parent.features if name not in spaces.features]:
        _log.info(
            "The run starts from a policy with %d inputs that it doesn't observe (%s). Each is fixed at its mean.",
            len(lost),
            ", ".join(groups(lost)),
        )


def load_trained(name: str, portable: bool = False) -> StoredPolicy:
    """Loads a trained policy by name.

    A run's policy reads the run's own copy of its clips. If `portable`, it keeps the clips' original name.
    """
    in_run = (lambda _, stored: stored) if portable else _in_run
    if name in SCRIPTED:
        raise DohyoError(f"{name!r} is a script, and has no weights. Name a trained policy.")
    if (usual := shipped.usual_name(name)) in SHIPPED:
        return storage.load(shipped.FOLDER / SHIPPED[usual])
    if usual in GUIDES:
        raise DohyoError(f"{name} needs pictures and instructions. Run it with `dohyo study --config.policy={name}`.")
    if name.lower().startswith(shipped.PREFIX):
        raise unknown("policy", name, SHIPPED | GUIDES)
    with reaching(path := absolute(name)):
        if path.is_dir():
            return in_run(RunFolder(path), _latest(RunFolder(path)))
        if path.is_file():
            return _load_export(path) if path.suffix.lower() == EXPORT_SUFFIX else storage.load(path)
        run, at, moment = name.rpartition("@")
        if at and absolute(run).is_dir():
            snapshot = _snapshot(RunFolder(run), moment)
            if moment != str(snapshot.step):
                _log.info("%s is the policy at step %s.", name, f"{snapshot.step:,}")
            return in_run(RunFolder(run), snapshot)
    if at or Path(name).name != name or path.suffix:
        raise DohyoError(f"There is no run folder or policy file at {absolute(run or name)}.")
    raise unknown("policy", name, [*SCRIPTED, *SHIPPED, "a run folder", "a policy file"])


def spread_over(name: str, count: int) -> list[str]:
    """The names of up to `count` policies, spread over a run's last stage. For anything but a run, only `name`."""
    if count == 1 or name in SCRIPTED or shipped.is_shipped(name):
        return [name]
    with reaching((folder := RunFolder(name)).path):
        if not folder.record_file.exists():
            return [name]
        end = _latest(folder).step
        start = _stage_start(folder, end)
        steps = _playable_steps(folder, end)
    wanted = (end - (end - start) * index / (count - 1) for index in range(count))
    return [f"{name}@{step}" for step in sorted({_nearest(steps, step) for step in wanted})]


def _load_export(path: Path) -> StoredPolicy:
    from agents.io import export  # ONNX is slow to import.

    return export.load(path)


def _in_run(folder: RunFolder, stored: StoredPolicy) -> StoredPolicy:
    """The policy, with its task changed to read the run's copy of its clips."""
    if "motion" not in stored.task or (record := folder.read_record()) is None:
        return stored
    copy = motions.kept(folder, record.config.stage_at(stored.step))
    return stored._replace(task=stored.task | {"motion": copy}) if copy else stored


def _latest(folder: RunFolder) -> StoredPolicy:
    if not folder.latest_policy.exists():
        if (folder.path / "sweep.json").exists():
            raise DohyoError(f"{folder.path} holds a sweep. Name its runs, which match {folder.path}/*/seed_*.")
        reason = "has saved no policy yet" if folder.record_file.exists() else "is not a run folder"
        raise DohyoError(f"{folder.path} {reason}.")
    return storage.load(folder.latest_policy)


def _stage_start(folder: RunFolder, step: int) -> int:
    """The step at which the stage that led to `step` began."""
    record = folder.read_record()
    assert record is not None
    return record.config.boundaries[record.config.stage_at(step)]


def _snapshot(folder: RunFolder, moment: str) -> StoredPolicy:
    """The snapshot nearest to `moment`, which is a step, or a percentage of the last stage so far."""
    latest = _latest(folder)
    start = _stage_start(folder, latest.step)
    end = latest.step
    number = re.fullmatch(r"(\d[\d_]*\.?\d*(?:e\d{1,2})?)(%?)", moment.strip().lower())
    if not number:
        raise DohyoError(f"After @ comes a step, or a percentage such as 50%, not {moment!r}.")
    step = float(number[1].replace("_", ""))
    if number[2]:
        step = start + step / 100 * (end - start)
    if step > end:
        raise DohyoError(f"@{moment} is past the end of {folder.path}, which has reached step {end}.")
    nearest = _nearest(_playable_steps(folder, end), step)
    return latest if nearest == end else storage.load(folder.snapshot(nearest))


def _playable_steps(folder: RunFolder, end: int) -> list[int]:
    """The steps of the snapshots before the latest policy, followed by the step of that policy."""
    return [*sorted(step for step in folder.snapshots() if step < end), end]


def _nearest(steps: list[int], wanted: float) -> int:
    return min(steps, key=lambda step: abs(step - wanted))
