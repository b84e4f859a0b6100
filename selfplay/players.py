"""From the name that a user gives a policy to something that plays."""

import logging
import re
from pathlib import Path

from agents import SCRIPTED, storage
from agents.policy import Player
from agents.storage import StoredPolicy
from arena.errors import DohyoError, unknown
from arena.protocol import Task
from selfplay.files import absolute
from selfplay.run.folder import RunFolder

# A walker. Games show the opponent as its target, so it heads straight for them.
_PUSHER = Path(__file__).parent / "pretrained" / "pusher.npz"
_log = logging.getLogger("dohyo")


def load_player(name: str, task: Task) -> Player:
    """A run folder, `RUN@STEP`, `RUN@50%`, a policy file, `pusher` or a scripted policy, checked against `task`."""
    if name in SCRIPTED:
        return SCRIPTED[name]
    policy, trained_in, step = load_trained(name)
    try:
        if name == "pusher" and "target.distance" in task.spaces.features:
            return policy.adapt(task.spaces)  # so that the yardstick serves whichever joints are locked
        policy.check_fits(task.spaces)
    except DohyoError as error:
        raise DohyoError(f"{name} can't play {task.settings.name}: {error}") from None
    if "@" in name:
        _log.info("%s is the policy at step %s.", name, f"{step:,}")
    settings = task.settings.to_dict()
    if changed := [part for part in ("body", "physics") if trained_in.get(part) != settings.get(part)]:
        _log.warning("%s was trained with other %s settings than it plays with here.", name, " and ".join(changed))
    return policy


def load_trained(name: str) -> StoredPolicy:
    if name in SCRIPTED:
        raise DohyoError(f"{name!r} is a script, and has no weights to start from.")
    if name == "pusher":
        return storage.load(_PUSHER)
    path = absolute(name)
    if path.is_file():
        return storage.load(path)
    if path.is_dir():
        return _latest(RunFolder(path))
    run, at, moment = name.rpartition("@")
    if at and absolute(run).is_dir():
        return _snapshot(RunFolder(run), moment)
    if at or Path(name).name != name or path.suffix:
        raise DohyoError(f"There is no run folder or policy file at {absolute(run or name)}.")
    raise unknown("policy", name, [*SCRIPTED, "pusher", "a run folder", "a policy file"])


def _latest(folder: RunFolder) -> StoredPolicy:
    if not folder.latest_policy.exists():
        reason = "has saved no policy yet" if folder.record_file.exists() else "is not a run folder"
        raise DohyoError(f"{folder.path} {reason}.")
    return storage.load(folder.latest_policy)


def _snapshot(folder: RunFolder, moment: str) -> StoredPolicy:
    """The snapshot nearest a step, or a share of the last stage as far as it has been trained."""
    latest, record = _latest(folder), folder.read_record()
    number = re.fullmatch(r"(\d[\d_]*\.?\d*(?:e\d{1,2})?)(%?)", moment.strip().lower())
    if not number or record is None:
        raise DohyoError(f"After @ comes a step, or a share such as 50%, not {moment!r}.")
    step = float(number[1].replace("_", ""))
    if number[2]:
        start = record.config.boundaries[record.config.stage_at(latest.step)]
        step = start + step / 100 * (latest.step - start)
    if step > latest.step:
        raise DohyoError(f"@{moment} is past the end of {folder.path}, which has reached step {latest.step}.")
    snapshots = {at: path for at, path in folder.snapshots().items() if at < latest.step}
    nearest = min([*sorted(snapshots), latest.step], key=lambda at: abs(at - step))
    return storage.load(snapshots[nearest]) if nearest in snapshots else latest
