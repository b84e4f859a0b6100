"""Trains the imitation recipes on real captures, and tests what they learned.

    python benchmarks/motion.py FOLDER --cases walk add

FOLDER holds the files that `CASES` names, at any depth. It resumes, and exits with 1 if a case misses a bound.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple


class Case(NamedTuple):
    recipe: str
    file: str = ""
    least_success: float = 0.0
    most_error: float = 1.0
    """Metres."""


CASES = {
    "walk": Case("deepmimic", "humanoid3d_walk.txt", 0.95, 0.03),
    "cmu_walk": Case("deepmimic", "cmu_12_01_walk.bvh", 0.95, 0.05),
    "add": Case("add", "humanoid3d_walk.txt", 0.8),
    "run": Case("deepmimic", "humanoid3d_run.txt", 0.9, 0.05),
    "spin_kick": Case("deepmimic", "humanoid3d_spinkick.txt", 0.9, 0.05),
    "backflip": Case("deepmimic", "humanoid3d_backflip.txt", 0.9, 0.06),
    "awr": Case("awr", least_success=0.95),
}


def dohyo(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "launch", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def train(run: Path, recipe: str, *flags: str) -> dict[str, Any]:
    return {"step": dohyo(f"--config={recipe}", f"--workdir={run}", "--config.report=False", *flags)["step"]}


def measure(case: Case, motions: Path, run: Path) -> dict[str, Any]:
    flags = []
    if case.file:
        clip = run.with_suffix(".npz")
        dohyo("motion", next(motions.rglob(case.file), motions / case.file), "--loop", f"--out={clip}")
        flags.append(f"--config.task.motion={clip}")
    return train(run, case.recipe, *flags) | dohyo("test", run, "--seed=1000", "--engine=native")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("motions", metavar="FOLDER", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--workdir", type=Path, default=Path("runs/motion"), help="where the runs go")
    options, missed = parser.parse_args(), False
    for name in options.cases:
        figures = measure(case := CASES[name], options.motions, options.workdir / name)
        print(json.dumps({"case": name} | figures), flush=True)
        missed |= figures["success_rate"] < case.least_success or figures.get("pose_error", 0) > case.most_error
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
