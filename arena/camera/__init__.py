"""Renders pictures of a scene, with or without a display.

MuJoCo chooses its OpenGL library when it is imported, and a broken driver crashes the process. So pictures are drawn in
a separate process, with the first library that works.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from arena.camera import views
from arena.scene.scenery import GHOST
from arena.utils.errors import DohyoError

MAX_SIDE = 4096
_CURE = (
    "Install one that needs no display: `apt-get install libosmesa6` on Debian, Ubuntu or Colab,"
    " or `dnf install mesa-libOSMesa` on Fedora."
)


class Camera:
    """Renders the scene in `mjcf`. Close it, or use it in a `with` statement.

    If it `follows`, use `draw`, which shows the players from the place that `view` names. Otherwise use `look`, which
    shows what one player sees.
    """

    def __init__(
        self, mjcf: str, width: int = 640, height: int = 360, follows: bool = True, view: str = "side"
    ) -> None:
        if not (min(width, height) >= 16 and max(width, height) <= MAX_SIDE):
            raise DohyoError(f"A picture's sides must be 16 to {MAX_SIDE:,} pixels, not {width} by {height}.")
        self._shape = (height, width, 3)
        settings = {"mjcf": mjcf, "width": width, "height": height}
        request = settings | {"view": views.parse(view, mjcf) if follows else None}
        failures = []
        for library in _libraries():
            self._start(library)
            if self._ask(request, size=1):
                return
            failures.append(f"{library}: {self._last_words()}")
        raise DohyoError(f"No OpenGL library works here ({'; '.join(failures)}).\n{_CURE}")

    def draw(
        self, qpos: np.ndarray, marks: Mapping[str, np.ndarray], cut: bool = False, ghost: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns an RGB picture.

        The camera moves smoothly from its last place, unless this is a `cut`. A `ghost` is a second pose, which is
        drawn faintly.
        """
        request = {"qpos": qpos.tolist(), "marks": {name: mark.tolist() for name, mark in marks.items()}, "cut": cut}
        request["ghost"] = None if ghost is None else (ghost.tolist(), GHOST)
        return self._pictures(request, self._shape)

    def look(self, qpos: np.ndarray, marks: Mapping[str, np.ndarray], player: int) -> np.ndarray:
        """Returns an RGB picture of the player's view for each row of `qpos`."""
        request = {"qpos": qpos.tolist(), "marks": {name: rows.tolist() for name, rows in marks.items()}}
        return self._pictures(request | {"player": player}, (len(qpos), *self._shape))

    def close(self) -> None:
        self._process.kill()
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _pictures(self, request: dict[str, Any], shape: tuple[int, ...]) -> np.ndarray:
        if (pixels := self._ask(request, size=int(np.prod(shape)))) is None:
            raise DohyoError(f"Drawing failed: {self._last_words()}.")
        return np.frombuffer(bytearray(pixels), np.uint8).reshape(shape)

    def _start(self, library: str) -> None:
        environment = {name: value for name, value in os.environ.items() if name != "PYOPENGL_PLATFORM"}
        command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.suppress(BrokenPipeError))
            self._errors = stack.enter_context(tempfile.TemporaryFile())
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
            self._process = subprocess.Popen(command, env=environment | {"MUJOCO_GL": library}, **pipes)
            stack.enter_context(self._process)
            self._resources = stack.pop_all()

    def _ask(self, request: dict[str, Any], size: int) -> bytes | None:
        """Sends a request to the worker, and returns its answer, or None if the worker has died."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        with contextlib.suppress(OSError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        answer = self._process.stdout.read(size)
        return answer if len(answer) == size else None

    def _last_words(self) -> str:
        status = self._process.wait()
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        self.close()
        return lines[-1][:160].rstrip(".") if lines else f"it exited with {status}"


def _libraries() -> list[str]:
    """Lists the OpenGL libraries to try: the user's choice if there is one, and otherwise the headless ones first."""
    if chosen := os.environ.get("MUJOCO_GL", "").strip():
        return [chosen]
    return {"linux": ["egl", "osmesa", "glfw"], "darwin": ["cgl"]}.get(sys.platform, ["glfw"])
