"""The humanoid really learns, by the command that a user types, with XLA's optimisations on."""

import json
import os
import subprocess
import sys

import numpy as np

from tests.helpers import ROOT, rows


def test_the_humanoid_learns_to_stand_on_simd_with_a_device_for_each_core(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XLA_"))}
    settings = {"total_steps": 400_000, "report": False, "evaluation.every": 400_000}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    command = [sys.executable, ROOT / "launch.py", "--config=stand", f"--workdir={tmp_path / 'run'}", *flags]
    done = subprocess.run(command, env=env | {"XDG_CACHE_HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    config = json.loads((tmp_path / "run" / "config.json").read_text())["config"]
    assert (config["engine"], config["agent"]["optimizer"]) == ("simd", "soap")
    assert ("simd on 1 x" in done.stderr) == (len(os.sched_getaffinity(0)) == 1)
    logged = rows(tmp_path / "run")
    assert np.mean([row["episode/length"] for row in logged[:10] if "episode/length" in row]) < 60
    assert logged[-1]["eval/mean_ep_len"] > 200  # of 300 steps, played on C MuJoCo
    assert sum(row["physics/broken"] for row in logged) == 0
