"""How soon the command line reaches its first update. This process never loads JAX, which would hold the device."""

import os
import subprocess
import sys
import tempfile
import time
from typing import Any


def first_update() -> dict[str, float]:
    """Seconds from the command to the first row of metrics, with an empty compile cache and then with a full one."""
    env = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        for start in ("first", "second"):
            flags = ["--config=arena", f"--workdir={scratch}/{start}", f"--hook={__name__}:leave"]
            began = time.perf_counter()
            subprocess.run([sys.executable, "launch.py", *flags], env=env | {"XDG_CACHE_HOME": scratch}, check=True)
            figures[f"{start}_start_seconds"] = time.perf_counter() - began
    return figures


def leave(row: dict[str, Any]) -> None:
    os._exit(0)
