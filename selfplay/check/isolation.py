"""Calls a function in a process of its own, so that a crash or a hang is only one more failure to report."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from selfplay.check import cures

Figures = dict[str, Any]
_GRACE = 2  # seconds, for a process to end by itself once its time is up
_FIRST_LINES, _LAST_LINES, _LINE_LENGTH = 10, 30, 300


def call(function: str, seconds: float, **arguments: Any) -> Figures:
    """The figures that MODULE:FUNCTION returns. A failure gives an `error`, its `cure` and the process's `output`.

    The message of a `DohyoError` names its own cure, so that has no `cure`.
    """
    # JAX_NUM_PROCESSES keeps a step from waiting for the other hosts of a cluster.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "JAX_NUM_PROCESSES": "1", "TQDM_DISABLE": "1"}
    deadline = time.time() + seconds
    with tempfile.TemporaryDirectory(prefix="dohyo-") as scratch:
        result, log = Path(scratch, "result.json"), Path(scratch, "log")
        request = json.dumps([function, arguments, deadline, str(result)])
        command = [sys.executable, "-P", "-u", "-X", "faulthandler", "-m", "selfplay.check", request]
        with log.open("wb") as file:
            try:
                status = subprocess.run(
                    command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    timeout=seconds + _GRACE,
                ).returncode
            except subprocess.TimeoutExpired:
                status = -1
        output = log.read_text(errors="replace")
        figures = json.loads(result.read_text()) if result.exists() else None
    if figures is None and time.time() >= deadline:
        figures = {"error": f"It didn't finish in {seconds:.0f} s.", "cure": cures.MORE_TIME}
    elif figures is None or (status and "error" not in figures):
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        figures = {"error": f"Its process ended early: {cause}.", "cure": cures.suggest(f"{output}\n{cause}")}
    elif figures.pop("is_unexpected", False):
        figures = {"error": _shorten(figures["error"].splitlines()[0]), "cure": cures.suggest(output)}
    return figures | {"output": _excerpt(output)} if "error" in figures else figures


def _excerpt(output: str) -> str:
    lines = [_shorten(line) for line in output.splitlines() if line.strip()]
    if len(lines) > _FIRST_LINES + _LAST_LINES:
        lines[_FIRST_LINES:-_LAST_LINES] = ["[...]"]
    return "\n".join(lines)


def _shorten(line: str) -> str:
    return line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]} [...]"
