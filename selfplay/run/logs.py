"""Where each iteration's metrics go. A hook is any function of one row."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tqdm
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from selfplay.files import write_whole, writing

Row = dict[str, Any]
Hook = Callable[[Row], object]


def json_lines(path: Path, step: int) -> Hook:
    """Appends to `path`, once the rows past `step`, which the run is about to replay, are dropped."""
    if path.exists():
        with writing(path):
            lines = path.read_bytes().splitlines()
        write_whole(path, b"".join(line + b"\n" for line in lines if _is_row_up_to(line, step)))

    def append(row: Row) -> None:
        with writing(path), path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    return append


def _is_row_up_to(line: bytes, step: int) -> bool:
    try:
        return json.loads(line)["step"] <= step
    except (ValueError, KeyError, TypeError):  # cut off by a kill or a full disk
        return False


@contextlib.contextmanager
def tensorboard(directory: Path, step: int) -> Iterator[Hook]:
    # No SummaryWriter: it writes on a thread, where a full disk would go unseen.
    with writing(directory):
        directory.mkdir(exist_ok=True)
        writer = EventsWriter(str(directory / "events"))
        # Tells TensorBoard to drop what an earlier process logged past this step.
        writer.write_event(Event(wall_time=time.time(), step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def write(row: Row) -> None:
        values = [Summary.Value(tag=k, simple_value=v) for k, v in row.items() if k not in ("step", "task")]
        with writing(directory):
            writer.write_event(Event(wall_time=time.time(), step=row["step"], summary=Summary(value=values)))
            writer.flush()

    try:
        yield write
    finally:
        with contextlib.suppress(OSError):  # every row was flushed, or has already raised
            writer.close()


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
