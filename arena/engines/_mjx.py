"""Imports `mujoco.mjx`, and hides the warnings that it prints if Warp is not installed."""

import contextlib
import io

with contextlib.redirect_stdout(io.StringIO()):
    from mujoco import mjx

__all__ = ["mjx"]
