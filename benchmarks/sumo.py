"""Trains the default recipe from scratch, and holds each champion to the figures in docs/results.md.

    python benchmarks/sumo.py --seeds 0 1

It exits with 1 if a figure is missed. Run it on a quiet machine.
"""

import argparse
import json
import operator
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from scipy import stats

import arena
from arena.mdp.humanoid import HumanoidTask
from arena.utils.settings import merge
from selfplay import load_player, play, tournament
from selfplay.evaluation import ratings
from selfplay.evaluation.episodes import Results
from selfplay.evaluation.replay import Recorder
from selfplay.store.folder import RunFolder
from selfplay.store.players import load_trained, spread_over

ROOT = Path(__file__).parents[1]
BOUTS = 400
BOUT_SEED = 1000  # not one that training evaluates with
_COMPARE = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}


class Figure(NamedTuple):
    name: str
    value: float
    relation: str = ""
    bound: float = 0.0

    @property
    def met(self) -> bool:
        return not self.relation or bool(_COMPARE[self.relation](self.value, self.bound))

    def __str__(self) -> str:
        verdict = f"{self.relation} {self.bound:g}  {'ok' if self.met else 'MISSED'}" if self.relation else ""
        return f"  {self.name:<58}{self.value:>10.5g}  {verdict}"


def train(run: Path, seed: int) -> Iterator[Figure]:
    command = [sys.executable, ROOT / "launch.py", "--config=arena", f"--config.seed={seed}", f"--workdir={run}"]
    began, from_scratch = time.monotonic(), not run.exists()
    _, status, usage = os.wait4(subprocess.Popen([str(word) for word in command], stdout=sys.stderr).pid, 0)
    if status:
        raise SystemExit(f"Training failed in {run}.")
    # NaN meets no bound: a run that was resumed or reused doesn't show what one costs.
    minutes = (time.monotonic() - began) / 60 if from_scratch else np.nan
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9 if from_scratch else np.nan
    yield Figure("minutes to train", round(minutes, 1), "<=", 6.5)
    yield Figure("peak memory, GB", round(peak, 2), "<=", 4)


def speed(run: Path) -> Iterator[Figure]:
    """The rate of the sumo stage's iterations, and of the whole stage with its compiling, evaluations and saving."""
    rows = [json.loads(line) for line in RunFolder(run).metrics.read_text().splitlines()]
    first, last = next(row for row in reversed(rows) if row["task"] == "walk"), rows[-1]
    iterations = np.median([row["steps_per_second"] for row in rows if row["task"] == "sumo"])
    whole = (last["step"] - first["step"]) / (last["wall_seconds"] - first["wall_seconds"])
    yield Figure("sumo iterations, steps/s", round(iterations))
    yield Figure("the sumo stage, all told, steps/s", round(whole))


def skill(run: Path) -> Iterator[Figure]:
    settings, middle = load_trained(str(run)).task, f"{run}@50%"

    native = arena.make(engine="native", **settings)
    assert isinstance(native, HumanoidTask)

    def bouts(task: arena.Task, opponent: str, recorder: Recorder | None = None) -> Results:
        return play(task, load_player(str(run), task), load_player(opponent, task), BOUTS, BOUT_SEED, recorder)

    opponents = {"still": "still", "random": "random", "pusher": "pusher", "mid-stage": middle, "itself": str(run)}
    recorders = {name: Recorder(native, BOUTS) for name in opponents}
    played = {name: bouts(native, opponent, recorders[name]) for name, opponent in opponents.items()}
    wins = {name: percent(results.outcome > 0) for name, results in played.items()}
    for name, bound in {"still": 98, "random": 98, "pusher": 95, "mid-stage": 70}.items():
        yield Figure(f"wins against {name}, %", wins[name], ">=", bound)
    own = played["itself"]
    yield Figure("draws against itself, %", percent(own.outcome == 0), "<", 10)
    first_side = percent((own.outcome * (1 - 2 * own.side) > 0)[own.outcome != 0])
    yield Figure("share of those decided that the better side won, %", max(first_side, 100 - first_side), "<=", 57)
    contact = {name: results.summary["contact"][results.outcome != 0] for name, results in played.items()}
    yield Figure("decided after contact, all opponents, %", percent(np.concatenate([*contact.values()])), ">=", 80)
    for name, touched in contact.items():
        # `random` falls by itself within a second, often before anyone can reach it.
        yield Figure(f"  against {name}, %", percent(touched), "" if name == "random" else ">=", 80)
    worst = max(np.percentile(penetration(native.scene.model, r.replay().frames.qpos), 99) for r in recorders.values())
    yield Figure("penetration at the 99th percentile, worst opponent, cm", round(100 * worst, 2), "<", 3)
    finer = {"substeps": 2 * settings["physics"]["substeps"]}
    for name, engine, physics in [
        ("on simd", "simd", {}),
        ("on mjx", "mjx", {}),
        ("at half the step", "native", finer),
    ]:
        results = bouts(arena.make(engine=engine, **merge(settings, {"physics": physics})), middle)
        yield Figure(f"wins against mid-stage {name}, %", percent(results.outcome > 0))
        yield Figure("  change, points", round(abs(percent(results.outcome > 0) - wins["mid-stage"]), 2), "<", 15)
    yield Figure("broken bouts", sum(results.broken for results in played.values()), "<=", 0)


def progress(run: Path) -> Iterator[Figure]:
    """A tournament of 20 of the run's snapshots."""
    began, names = time.monotonic(), spread_over(str(run), 20)
    task = arena.make(engine="native", **load_trained(str(run)).task)
    standings = tournament(task, {name: load_player(name, task) for name in names}, 100, BOUT_SEED)
    yield Figure(f"minutes for {len(names)} snapshots, 100 bouts a pair", (time.monotonic() - began) / 60, "<=", 10)
    report, points = standings.report(), standings.points
    elo = [player["rating"] for player in report["players"]]
    yield Figure("rank correlation of rating with step", stats.spearmanr(elo, range(len(elo))).statistic, ">=", 0.9)
    yield Figure("the last snapshot's lead over the first, Elo", round(elo[-1]))
    yield Figure("cyclicity", round(report["cyclicity"], 3))
    yield Figure("best score of an earlier snapshot against the last, %", 100 * ratings.scores(points)[:-1, -1].max())
    surely = ratings.wilson(points[:-1, -1], (points + points.T)[:-1, -1])[0] > 0.5
    yield Figure("earlier snapshots that beat the last by more than noise", int(surely.sum()), "<=", 0)


def penetration(model: mujoco.MjModel, frames: np.ndarray) -> list[float]:
    """Each frame's deepest contact in metres, found afresh by MuJoCo."""
    data, depths = mujoco.MjData(model), []
    for qpos in frames:
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        depths.append(-data.contact.dist.min(initial=0.0))
    return depths


def percent(flags: np.ndarray) -> float:
    return round(100 * float(np.mean(flags)), 2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--workdir", type=Path, default=Path("runs/benchmark"), help="where the runs go")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    report: dict[int, list[Figure]] = {}
    for seed in options.seeds:
        run = options.workdir / f"seed{seed}"
        report[seed] = [*train(run, seed), *speed(run), *skill(run), *progress(run)]
        print(f"Seed {seed}", *report[seed], sep="\n", file=sys.stderr if options.json else sys.stdout, flush=True)
    if options.json:
        print(json.dumps({seed: [f._asdict() | {"met": f.met} for f in figures] for seed, figures in report.items()}))
    return 0 if all(figure.met for figures in report.values() for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
