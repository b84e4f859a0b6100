"""Saves a policy that a program holds, in a file that every command can play."""

from agents.io import storage
from arena.mdp.protocol import Task
from arena.utils.errors import DohyoError
from selfplay.store.parents import Trained, as_stored
from selfplay.store.players import EXPORT_SUFFIX, fit
from selfplay.utils.files import PathLike, absolute, write_whole


def save_policy(policy: Trained, path: PathLike, task: Task, step: int = 0) -> None:
    """Writes a policy file if `path` ends with `.npz`, or an export if it ends with `.onnx`.

    `policy` is a `Policy`, or what `load_player` returned for one on a controller. Commands will play it in `task`,
    and report `step` as the length of its training.
    """
    target = absolute(path)
    if target.suffix.lower() not in (".npz", EXPORT_SUFFIX):
        raise DohyoError(f"A policy's file name must end with .npz or {EXPORT_SUFFIX}, and {target.name} doesn't.")
    settings = {key: value for key, value in task.settings.to_dict().items() if key != "bank"}
    stored = as_stored(policy)._replace(task=settings, step=step)
    fit("The policy", stored, task)
    if target.suffix.lower() == EXPORT_SUFFIX:
        from selfplay.store import export  # ONNX is slow to import.

        write_whole(target, export.encode(stored, task))
    else:
        write_whole(target, storage.encode(stored))
