"""Trains the G1's recipes to their ends, and tests each policy in Dohyo and, exported, on the robot's own scene.

    python benchmarks/g1.py mujoco_menagerie/unitree_g1 --motions FOLDER
    python benchmarks/g1.py mujoco_menagerie/unitree_g1 --cases rate

FOLDER holds the files that `CASES` names, at any depth. The case `rate` only times training on `simd` and on `native`,
and needs no motions. It resumes, and exits with 1 if a case misses a bound.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.motion import dohyo, train
from selfplay.store.folder import RunFolder
from selfplay.store.logs import read_rows


class Case(NamedTuple):
    recipe: str
    files: tuple[str, ...]
    least: dict[str, float]
    most: dict[str, float]


KIMODO = tuple(f"output_{name}.csv" for name in ("walk", "wave", "jumpjack", "dance", "high5"))
CASES = {
    "kimodo_walk": Case("g1_track", KIMODO[:1], {"success_rate": 0.9, "bot/success_rate": 0.8}, {"pose_error": 0.06}),
    "cmu_walk": Case("g1_track", ("02_01.bvh",), {"success_rate": 0.9}, {}),
    "five_clips": Case("g1_track", KIMODO, {}, {}),
    "velocity": Case("g1_walk", (), {"success_rate": 0.95}, {"velocity_error": 0.15}),
    "rate": Case("g1_track", (), {"ratio": 1.3}, {}),
}
_NO_EVALUATIONS = "--config.evaluation.every=0"
_TIMED_STEPS = 200_000


def learning(case: Case, model: Path, motions: Path, run: Path) -> dict[str, Any]:
    """The times are those of this call, so they mean little if it resumes a run."""
    flags = [_robot(model), _NO_EVALUATIONS]
    if case.files:
        files = [next(motions.rglob(name), motions / name).absolute() for name in case.files]
        listing = run.with_suffix(".yaml")
        listing.parent.mkdir(parents=True, exist_ok=True)
        listing.write_text(json.dumps({"motions": [{"file": str(file)} for file in files]}))
        flags.append(f"--config.task.motion={listing}")
    wall, cpu = time.monotonic(), _children_cpu_seconds()
    figures = train(run, case.recipe, *flags)
    figures |= {"wall_seconds": time.monotonic() - wall, "cpu_seconds": _children_cpu_seconds() - cpu}
    figures |= dohyo("test", run, "--engine=native", "--episodes=100", "--seed=1000")
    if len(case.files) > 1:  # An export holds one clip.
        return figures
    export = run.with_suffix(".onnx")
    dohyo("export", run, "--format=beyondmimic", f"--out={export}")
    command = [sys.executable, "-m", "dohyo_bot", str(export), f"--mjcf={model / 'scene_mjx.xml'}"]
    played = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return figures | {f"bot/{name}": value for name, value in played.items()}


def rate(case: Case, model: Path) -> dict[str, Any]:
    """The median steps per second of a new run on a generated walk, without the update that compiles."""
    figures = {}
    for engine in ("simd", "native"):
        with tempfile.TemporaryDirectory() as run:
            flags = f"--config.engine={engine}", f"--config.total_steps={_TIMED_STEPS}", _NO_EVALUATIONS
            train(Path(run), case.recipe, _robot(model), *flags)
            figures[engine] = statistics.median(
                [row["steps_per_second"] for row in read_rows(RunFolder(run).metrics)][1:]
            )
    return figures | {"ratio": figures["simd"] / figures["native"]}


def _robot(model: Path) -> str:
    return f"--config.task.robot.mjcf={model / 'g1_mjx.xml'}"


def _children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL", type=Path, help="the folder unitree_g1 of MuJoCo Menagerie")
    parser.add_argument("--motions", metavar="FOLDER", type=Path, default=Path())
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--workdir", type=Path, default=Path("runs/g1"), help="where the runs go")
    options = parser.parse_args()
    missed = False
    for name in options.cases:
        case = CASES[name]
        run = options.workdir / name
        figures = rate(case, options.model) if name == "rate" else learning(case, options.model, options.motions, run)
        print(json.dumps({"case": name} | figures), flush=True)
        missed |= any(figures[key] < bound for key, bound in case.least.items())
        missed |= any(figures[key] > bound for key, bound in case.most.items())
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
