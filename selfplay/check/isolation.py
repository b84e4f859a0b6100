"""Calls a function in a process of its own, so that a crash or a hang is only one more failure to report."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from selfplay.check import cures

Figures = dict[str, Any]
_GRACE = 2  # seconds, for a process to end by itself once it should
# A process hangs if it uses less processor time than this, in seconds, during that many polls of a second each.
_LEAST_WORK, _IDLE_POLLS = 0.1, 60
_FIRST_LINES, _LAST_LINES, _LINE_LENGTH = 10, 30, 300


def call(function: str, seconds: float, **arguments: Any) -> Figures:
    """The figures that MODULE:FUNCTION returns. A failure gives an `error`, its `cure` and the process's `output`.

    The message of a `DohyoError` names its own cure, so that has no `cure`. A process that is still working when its
    time is up hasn't failed. It is `skipped` and `out_of_time`, and its `output` shows how far it got.
    """
    deadline = time.time() + seconds
    with tempfile.TemporaryDirectory(prefix="dohyo-") as scratch:
        result, log = Path(scratch, "result.json"), Path(scratch, "log")
        status = _run(json.dumps([function, arguments, deadline, str(result)]), log, deadline)
        output = log.read_text(errors="replace")
        figures = json.loads(result.read_text()) if result.exists() else None
    is_late = time.time() >= deadline
    if figures is None and status is None:
        figures = {"error": f"It did no work for {_IDLE_POLLS} s, so it was stopped.", "cure": cures.HANG}
    elif figures is None and is_late:
        figures = {"skipped": f"It was still working when its {seconds:.0f} s were up.", "out_of_time": True}
    elif figures is None or (status and not is_late and "error" not in figures):
        cause = signal.strsignal(-status) if status and status < 0 else f"status {status}"
        figures = {"error": f"Its process ended early: {cause}.", "cure": cures.suggest(f"{output}\n{cause}")}
    elif figures.pop("is_unexpected", False):
        figures = {"error": _shorten(figures["error"].splitlines()[0]), "cure": cures.suggest(output)}
    return figures | {"output": _excerpt(output)} if figures.keys() & {"error", "out_of_time"} else figures


def _run(request: str, log: Path, deadline: float) -> int | None:
    """Runs the process until it ends or its time is up. Returns its exit status, or None if it hung."""
    command = [sys.executable, "-P", "-u", "-X", "faulthandler", "-m", "selfplay.check", request]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TQDM_DISABLE": "1"}
    with log.open("wb") as file:
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    try:
        if has_hung := _watch(process, deadline):
            process.send_signal(signal.SIGUSR1)  # It prints where it is, and ends.
        _ends_within(process, _GRACE)
    finally:
        process.kill()
        process.wait()
    return None if has_hung else process.returncode


def _watch(process: subprocess.Popen[bytes], deadline: float) -> bool:
    """Waits until the process ends, hangs or runs out of time, and returns whether it hangs."""
    worked = 0.0
    idle_polls = 0
    while time.time() < deadline and not _ends_within(process, min(1, deadline - time.time())):
        used = _processor_seconds(process.pid)
        if abs(used - worked) < _LEAST_WORK:
            idle_polls += 1
        else:
            worked, idle_polls = used, 0
        if idle_polls >= _IDLE_POLLS:
            return True
    return False


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _processor_seconds(pid: int) -> float:
    """The time that a process has used, with that of its running children, such as CUDA's assembler."""
    seconds = 0.0
    with contextlib.suppress(psutil.Error):  # A child may end at any moment.
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            seconds += sum(process.cpu_times()[:2])
    return seconds


def _excerpt(output: str) -> str:
    lines = [_shorten(line) for line in output.splitlines() if line.strip()]
    if len(lines) > _FIRST_LINES + _LAST_LINES:
        lines[_FIRST_LINES:-_LAST_LINES] = ["[...]"]
    return "\n".join(lines)


def _shorten(line: str) -> str:
    return line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]} [...]"
