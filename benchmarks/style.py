"""Trains the recipes of style and skills on real captures, and tests what they learned.

    python benchmarks/style.py FOLDER --cases amp_location

FOLDER holds the files that `GAITS` names, at any depth. It resumes, and exits with 1 if AMP reaches too few targets.
"""

import argparse
import json
from pathlib import Path
from typing import Any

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
SEED = 1000  # not one that training evaluates with


def pose_error(policy: str, motion: Path) -> float:
    """In the policy's own task."""
    task = arena.make(**load_trained(policy).task)
    assert isinstance(task, HumanoidTask)
    judge = StyleError(task, [each.clip for each in sources.load(str(motion), Lengths())])
    selfplay.play(task, selfplay.load_player(policy, task), seed=SEED, watcher=judge)
    return float(judge.errors.mean())


def amp_location(run: Path, walk: Path, gaits: Path) -> dict[str, Any]:
    figures = train(run, "amp_location", f"--config.task.motion={walk}") | dohyo("test", run, f"--seed={SEED}")
    return figures | {"pose_error of pretrained:walk": pose_error("pretrained:walk", walk)}


def ase(run: Path, walk: Path, gaits: Path) -> dict[str, Any]:
    figures = train(run, "ase", f"--config.task.motion={gaits}") | dohyo("test", run, f"--seed={SEED}")
    return figures | {"similarity": list(read_rows(run / "metrics.jsonl"))[-1]["agent/encoder/similarity"]}


def ase_location(run: Path, walk: Path, gaits: Path) -> dict[str, Any]:
    """Over the shipped controller."""
    return train(run, "ase_location", f"--config.task.motion={gaits}") | dohyo("test", run, f"--seed={SEED}")


def sumo(run: Path, walk: Path, gaits: Path) -> dict[str, Any]:
    figures = train(run, "sumo_style", f"--config.agent.motion={walk}")
    for opponent in ("pusher", "pretrained:sumo"):
        figures[f"against {opponent}"] = dohyo("match", run, opponent, "--episodes=400", f"--seed={SEED}")["win_rate"]
    champion = pose_error("pretrained:sumo", walk)
    return figures | {"pose_error": pose_error(str(run), walk), "pose_error of pretrained:sumo": champion}


CASES = {case.__name__: case for case in (amp_location, ase, ase_location, sumo)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("motions", metavar="FOLDER", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--workdir", type=Path, default=Path("runs/style"), help="where the runs go")
    options, missed = parser.parse_args(), False
    files = {name: next(options.motions.absolute().rglob(name), options.motions / name) for name in GAITS}
    entries = [{"file": str(files[name]), "weight": weight, "loop": True} for name, weight in GAITS.items()]
    walk, gaits = options.workdir / "walk.yaml", options.workdir / "gaits.yaml"
    options.workdir.mkdir(parents=True, exist_ok=True)
    for path, motions in ((walk, entries[:1]), (gaits, entries)):
        path.write_text(yaml.safe_dump({"motions": motions}))
    for name in options.cases:
        figures = CASES[name](options.workdir / name, walk, gaits)
        print(json.dumps({"case": name} | figures), flush=True)
        missed |= name == "amp_location" and figures["targets_reached"] < 0.8 * figures["targets"]
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
