"""Logs a run's metrics to Weights & Biases."""

import contextlib
import functools
import json
import uuid
from collections.abc import Iterator
from typing import Any

from arena.utils.errors import DohyoError, needing_extra
from selfplay.store.folder import RunFolder
from selfplay.store.logs import Hook
from selfplay.utils.files import PathLike

__all__ = ["wandb_hook"]

FORMAT = 1


@contextlib.contextmanager
def wandb_hook(project: str, workdir: PathLike) -> Iterator[Hook]:
    """A hook that logs the run in `workdir` to `PROJECT` or `ENTITY/PROJECT`. A resumed run continues its log."""
    with needing_extra("wandb"):
        import wandb

    folder = RunFolder(workdir)
    entity, _, project = project.rpartition("/")

    @functools.cache
    def start() -> Any:
        """Starts logging at the first row. Only then is the config stored, and this host known to be the first."""
        config = record.config.to_dict() if (record := folder.read_record()) else None
        try:
            run = wandb.init(
                entity or None, project, id=_identity(folder), name=folder.path.name, config=config, resume="allow"
            )
        except wandb.Error as error:
            raise DohyoError(f"Weights & Biases failed: {error} With WANDB_MODE=offline it needs no login.") from error
        # W&B's own step counter can't go back, but a run's does when it resumes from a checkpoint.
        run.define_metric("*", step_metric="step")
        return stack.enter_context(run)

    with contextlib.ExitStack() as stack:
        yield lambda row: start().log(row)


def _identity(folder: RunFolder) -> str:
    path = folder.path / "wandb.json"
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return json.loads(path.read_bytes())["id"]
    folder.write(path, json.dumps({"format": FORMAT, "id": (identity := uuid.uuid4().hex)}).encode())
    return identity
