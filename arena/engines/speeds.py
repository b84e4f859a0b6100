"""Remembers each engine's speed on a device and a scene, so that it is timed only once."""

import contextlib
import hashlib
import importlib.metadata
import json
import logging
import math
import os
from pathlib import Path

import jax
import mujoco
import numpy as np

from arena.engines import timing
from arena.scene.scene import Scene
from arena.utils.cache import cache_folder

_FORMAT = 1
_PACKAGES = ("dohyo", "jax", "jaxlib", "mujoco", "mujoco-mjx")
_log = logging.getLogger("dohyo")


def speed_of(name: str, scene: Scene, worlds: int) -> float:
    """The engine's steps per second. A failure isn't remembered, because its cause may pass or be mended."""
    key = describe_conditions(name, scene, worlds)
    with contextlib.suppress(OSError, RuntimeError, ValueError, KeyError, TypeError):
        speed = float(json.loads(_file(key).read_bytes())["steps_per_second"])
        if 0 < speed < math.inf:
            return speed
    _log.info("Timing the engine %s with %s worlds. To skip this, name an engine.", name, f"{worlds:,}")
    speed = timing.time_engine(name, scene, worlds).steps_per_second
    with contextlib.suppress(OSError, RuntimeError):
        _file(key).write_text(json.dumps({"conditions": json.loads(key), "steps_per_second": speed}, indent=1))
    return speed


def describe_conditions(name: str, scene: Scene, worlds: int) -> str:
    """All that an engine's speed depends on, as JSON. The worlds are rounded to a power of two."""
    device = jax.local_devices()[0]
    model = np.zeros(mujoco.mj_sizeModel(scene.model), np.uint8)
    mujoco.mj_saveModel(scene.model, buffer=model)
    packages = (*_PACKAGES, "warp-lang") if name == "warp" else _PACKAGES
    return json.dumps(
        {
            "format": _FORMAT,
            "engine": name,
            "device": [device.device_kind, device.client.platform_version],
            "cores": os.cpu_count(),
            "versions": {package: _version(package) for package in packages},
            "model": hashlib.sha256(model.tobytes()).hexdigest(),
            "physics": scene.physics.to_dict(),
            "worlds": 2 ** round(math.log2(worlds)),
        }
    )


def _file(key: str) -> Path:
    folder = cache_folder() / "engines"
    folder.mkdir(exist_ok=True)
    return folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # A clone can run without being installed.
        return None
