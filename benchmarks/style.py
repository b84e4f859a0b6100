"""Trains the recipes of style and skills on real captures, and tests what they learned.

    python benchmarks/style.py FOLDER --cases amp_location

FOLDER holds the files that `GAITS` and `WALKS` name, at any depth. It resumes, and exits with 1 if AMP reaches too few
targets.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

import yaml

import arena
import selfplay
from arena.bodies.body import Lengths
from arena.mdp.humanoid import HumanoidTask
from arena.motion import sources
from benchmarks.motion import dohyo, train
from selfplay.evaluation.poses import StyleError
from selfplay.store.logs import read_rows
from selfplay.store.players import load_trained

GAITS = {"walk.bvh": 2, "humanoid3d_zombie_walk.txt": 1, "humanoid3d_stealthy_walk.txt": 1, "humanoid3d_jog.txt": 1}
"""With their weights. The first alone is the style."""
WALKS = ("humanoid3d_walk.txt", "walk.bvh")
"""`amp_location` is trained on each, as the file is."""
LEAST_REACHED = 0.9  # the share of the targets within 5 m
WITHOUT_TURNING = (
    "--config.agent.judges_turning=True",
    "--config.agent.discount=0.97",
    "--config.task.rewards.target_bearing=0",
)
SEED = 1000  # not one that training evaluates with


class Files(NamedTuple):
    walk: Path
    """A data set of the first gait alone."""
    gaits: Path
    walks: dict[str, Path]
    """The file of each of `WALKS`."""


def pose_error(policy: str, motion: Path) -> float:
    """In the policy's own task."""
    task = arena.make(**load_trained(policy).task)
    assert isinstance(task, HumanoidTask)
    judge = StyleError(task, [each.clip for each in sources.load(str(motion), Lengths())])
    selfplay.play(task, selfplay.load_player(policy, task), seed=SEED, watcher=judge)
    return float(judge.errors.mean())


def near_targets(run: Path, clip: Path, *flags: str) -> dict[str, Any]:
    """Trains `amp_location` on the task's own distances, and tests it on targets that a walk can reach in time."""
    figures = train(run, "amp_location", f"--config.task.motion={clip}", *flags)
    figures |= dohyo("test", run, f"--seed={SEED}", "--engine=native", "--config.task.target_distance=0,5")
    return figures | {"share_reached": figures["targets_reached"] / figures["targets"]}


def amp_location(run: Path, files: Files) -> dict[str, Any]:
    figures = {name: near_targets(run / Path(name).stem, files.walks[name]) for name in WALKS}
    return figures | {"pose_error of pretrained:walk-v1": pose_error("pretrained:walk-v1", files.walk)}


def amp_without_turning(run: Path, files: Files) -> dict[str, Any]:
    """Without the recipe's three settings for turning."""
    return near_targets(run, files.walks[WALKS[0]], *WITHOUT_TURNING)


def ase(run: Path, files: Files) -> dict[str, Any]:
    figures = train(run, "ase", f"--config.task.motion={files.gaits}") | dohyo("test", run, f"--seed={SEED}")
    return figures | {"similarity": list(read_rows(run / "metrics.jsonl"))[-1]["agent/encoder/similarity"]}


def ase_location(run: Path, files: Files) -> dict[str, Any]:
    """Over the shipped controller."""
    return train(run, "ase_location", f"--config.task.motion={files.gaits}") | dohyo("test", run, f"--seed={SEED}")


def sumo(run: Path, files: Files) -> dict[str, Any]:
    figures = train(run, "sumo_style", f"--config.agent.motion={files.walk}")
    for opponent in ("pusher", "pretrained:sumo-v1"):
        figures[f"against {opponent}"] = dohyo("match", run, opponent, "--episodes=400", f"--seed={SEED}")["win_rate"]
    champion = pose_error("pretrained:sumo-v1", files.walk)
    return figures | {"pose_error": pose_error(str(run), files.walk), "pose_error of pretrained:sumo-v1": champion}


CASES = {case.__name__: case for case in (amp_location, amp_without_turning, ase, ase_location, sumo)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("motions", metavar="FOLDER", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--workdir", type=Path, default=Path("runs/style"), help="where the runs go")
    options, missed = parser.parse_args(), False
    files = {name: next(options.motions.absolute().rglob(name), options.motions / name) for name in (*GAITS, *WALKS)}
    entries = [{"file": str(files[name]), "weight": weight, "loop": True} for name, weight in GAITS.items()]
    walk, gaits = options.workdir / "walk.yaml", options.workdir / "gaits.yaml"
    options.workdir.mkdir(parents=True, exist_ok=True)
    for path, motions in ((walk, entries[:1]), (gaits, entries)):
        path.write_text(yaml.safe_dump({"motions": motions}))
    for name in options.cases:
        figures = CASES[name](options.workdir / name, Files(walk, gaits, {each: files[each] for each in WALKS}))
        print(json.dumps({"case": name} | figures), flush=True)
        missed |= name == "amp_location" and any(figures[each]["share_reached"] < LEAST_REACHED for each in WALKS)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
