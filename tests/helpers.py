import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

from selfplay.store.checkpoints import Checkpoints
from tests.toys import BATCH

ROOT = Path(__file__).parents[1]
TOYS = f"--config={ROOT / 'tests' / 'toys.py'}"


def assert_same(a, b):
    assert jax.tree.structure(a) == jax.tree.structure(b)
    jax.tree.map(np.testing.assert_array_equal, a, b)


def last_checkpoint(workdir):
    return Checkpoints(Path(workdir, "checkpoints"), keep=100).restore()


def rows(workdir):
    """The run's metrics, without those that depend on the clock."""
    lines = Path(workdir, "metrics.jsonl").read_text().splitlines()
    return [{k: v for k, v in json.loads(line).items() if "second" not in k} for line in lines]


def assert_same_run(a, b):
    assert_same(last_checkpoint(a).arrays, last_checkpoint(b).arrays)
    assert rows(a) == rows(b)
    assert sorted(os.listdir(a / "snapshots")) == sorted(os.listdir(b / "snapshots"))


def stop_at(iteration, number=signal.SIGINT):
    return lambda row: row["step"] == iteration * BATCH and os.kill(os.getpid(), number)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, *processes):
    while not condition():
        for process in processes:
            assert process.poll() is None, process.communicate()
        time.sleep(0.05)


def python(*arguments, devices=1, environment=(), **options):
    """Starts another interpreter, which can import the tests."""
    env = os.environ | {"PYTHONPATH": str(ROOT), "JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    env |= environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=env, **pipes, **options)


def launch(*arguments, **options):
    return python(ROOT / "launch.py", *arguments, **options)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err
