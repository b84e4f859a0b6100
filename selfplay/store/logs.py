"""Logs each iteration's metrics. A hook is any function that takes one row of metrics."""

import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import tqdm

from selfplay.store.folder import RunFolder
from selfplay.utils.files import children, in_bucket, reaching, sync, write_whole, writing

Row = dict[str, Any]
Hook = Callable[[Row], object]


class Logs(contextlib.ExitStack):
    """A hook that writes the run's own logs and shows its progress bar.

    Files in a bucket can't be appended to, so their logs are kept on a local disk until `publish` is called.
    """

    def __init__(self, folder: RunFolder, step: int, total: int) -> None:
        super().__init__()
        self._folder = self._spool = folder
        if in_bucket(folder.path):
            self._spool = RunFolder(self.enter_context(tempfile.TemporaryDirectory(prefix="dohyo-")))
            with contextlib.suppress(FileNotFoundError), reaching(folder.metrics):
                write_whole(self._spool.metrics, folder.metrics.read_bytes())
        self._hooks = [
            json_lines(self._spool.metrics, step),
            self.enter_context(tensorboard(self._spool.tensorboard, step)),
            self.enter_context(progress_bar(step, total)),
        ]

    def __call__(self, row: Row) -> None:
        for hook in self._hooks:
            hook(row)

    def publish(self) -> None:
        """Brings the run's folder up to date."""
        if self._spool is self._folder:
            with writing(self._folder.metrics), contextlib.suppress(FileNotFoundError):
                sync(self._folder.metrics)
        else:
            for file in (self._spool.metrics, *children(self._spool.tensorboard)):
                write_whole(self._folder.path / file.relative_to(self._spool.path).as_posix(), file.read_bytes())


def json_lines(path: Path, step: int) -> Hook:
    """A hook that appends rows to `path`. It first drops the rows after `step`, which the run will produce again."""
    if path.exists():
        with writing(path):
            kept = [row for row in read_rows(path) if row["step"] <= step]
        write_whole(path, "".join(json.dumps(row) + "\n" for row in kept).encode())

    def append(row: Row) -> None:
        with writing(path), path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    return append


def read_rows(path: Path) -> Iterator[Row]:
    """The rows of a `metrics.jsonl`. Any row that was cut off by a crash or a full disk is skipped."""
    for line in path.read_bytes().splitlines():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            if (row := json.loads(line))["step"] >= 0:
                yield row


@contextlib.contextmanager
def tensorboard(directory: Path, step: int) -> Iterator[Hook]:
    with _hidden("torch"):  # tensorboardX would take seconds to import PyTorch, for one type hint.
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto.event_pb2 import Event, SessionLog
        from tensorboardX.proto.summary_pb2 import Summary

    # SummaryWriter is not used, because it writes on a thread, where a full disk would go unnoticed.
    with writing(directory):
        directory.mkdir(exist_ok=True)
        writer = EventsWriter(str(directory / "events"))
        # This tells TensorBoard to drop what an earlier process logged after this step.
        writer.write_event(Event(wall_time=time.time(), step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def write(row: Row) -> None:
        values = [Summary.Value(tag=k, simple_value=v) for k, v in row.items() if k not in ("step", "task")]
        with writing(directory):
            writer.write_event(Event(wall_time=time.time(), step=row["step"], summary=Summary(value=values)))
            writer.flush()

    try:
        yield write
    finally:
        with contextlib.suppress(OSError):  # Every row has been flushed, or its failure has already been raised.
            writer.close()


@contextlib.contextmanager
def _hidden(module: str) -> Iterator[None]:
    """Makes a module that hasn't been imported yet look absent."""
    is_new = module not in sys.modules
    sys.modules.setdefault(module, cast(Any, None))
    try:
        yield
    finally:
        if is_new:
            del sys.modules[module]


@contextlib.contextmanager
def progress_bar(step: int, total: int) -> Iterator[Hook]:
    interval = 0.5 if sys.stderr.isatty() else 30.0
    bar = tqdm.tqdm(initial=step, total=total, unit="step", unit_scale=True, mininterval=interval, smoothing=0.05)
    shown: dict[str, str] = {}

    def advance(row: Row) -> None:
        shown.update({name: f"{row[key]:.3g}" for name, key in _ON_THE_BAR.items() if key in row})
        bar.set_description(row["task"], refresh=False)
        bar.set_postfix(shown, refresh=False)
        bar.update(row["step"] - bar.n)

    with bar:
        yield advance


_ON_THE_BAR = {"return": "episode/return", "length": "episode/length", "win rate": "eval/win_rate"}
