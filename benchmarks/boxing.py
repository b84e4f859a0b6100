"""Trains a boxer over the skill prior and one on raw joints, and plays both on the `native` engine.

    python benchmarks/boxing.py

It resumes, and exits with 1 if the boxer over the prior misses a bound.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import arena
import selfplay
from benchmarks.motion import train

SEED = 1000  # not one that training evaluates with
LEAST = {"wins against still": 0.95, "decided bouts against mid-run": 0.7, "hits": 5}
MOST = {"draws": 0.2, "slip": 0.1}


def measure(task: arena.Task, run: Path, rival: Path, bouts: int) -> dict[str, float]:
    player = selfplay.load_player(str(run), task)
    opponents = [selfplay.load_player(name, task) for name in ("still", f"{run}@50%", str(run), str(rival))]
    still, mid_run, itself, other = (selfplay.play(task, player, each, bouts, SEED) for each in opponents)
    figures = {
        "wins against still": np.mean(still.outcome > 0),
        "decided bouts against mid-run": np.sum(mid_run.outcome > 0) / max(1, np.sum(mid_run.outcome != 0)),
        "draws": np.mean(itself.outcome == 0),
        "wins against the other boxer": np.mean(other.outcome > 0),
    }
    figures |= {name: itself.summary[name].mean() for name in ("hits", "slip", "knock_down", "clinch")}
    return {name: round(float(value), 3) for name, value in figures.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bouts", type=int, default=200, help="against each opponent (default: 200)")
    parser.add_argument("--workdir", type=Path, default=Path("runs/boxers"), help="where the runs go")
    options = parser.parse_args()
    runs = [options.workdir / recipe for recipe in ("boxing", "boxing_joints")]
    for run in runs:
        train(run, run.name, "--config.evaluation.every=0")
    task = arena.make("boxing", engine="native")
    over_prior, on_joints = (measure(task, run, rival, options.bouts) for run, rival in (runs, runs[::-1]))
    print(json.dumps({"boxing": over_prior, "boxing_joints": on_joints}, indent=2))
    is_too_low = any(over_prior[name] < bound for name, bound in LEAST.items())
    return int(is_too_low or any(over_prior[name] >= bound for name, bound in MOST.items()))


if __name__ == "__main__":
    raise SystemExit(main())
