"""Plays a champion against version 0.1.0's, and attacks it with three exploiters from each of two starts.

    python benchmarks/champion.py runs/champion

It resumes, and exits with 1 if a figure is missed.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import arena
import selfplay
from benchmarks.exploiters import BOUT_SEED, attack, steps_to_break_even
from benchmarks.sumo import Figure, penetration, percent
from selfplay.evaluation.exploit import WALKER
from selfplay.evaluation.replay import Recorder
from selfplay.store.players import load_trained
from selfplay.utils import compile_cache

BOUTS = 1000
_QUIETER: dict[str, Any] = {"agent.entropy_weight": 0.002}
EXPLOITERS: dict[str, dict[str, Any]] = {
    "fast": {"seed": 0},
    "careful": _QUIETER | {"seed": 1, "agent.learning_rate": 1e-3, "num_envs": 512, "agent.minibatch_size": 2048},
    "one-sided": _QUIETER | {"seed": 2, "agent.learning_rate": 1.5e-3, "agent.symmetric": False},
}
MOST_WINS = {"walker": 50, "champion": 65}
"""For each start, the percentage of bouts that its best exploiter must stay below."""
_LEAST_STEPS = 3_000_000


def strength(champion: str) -> Iterator[Figure]:
    task = arena.make("sumo", engine="native")
    assert isinstance(task, arena.HumanoidTask)
    player = selfplay.load_player(champion, task)
    for name, bound in {"pretrained:sumo-v1": 75, "pusher": 95, champion: None}.items():
        recorder = Recorder(task, BOUTS)
        results = selfplay.play(task, player, selfplay.load_player(name, task), BOUTS, BOUT_SEED, recorder)
        if bound:
            yield Figure(f"wins against {name}, %", percent(results.outcome > 0), ">=", bound)
        else:
            yield Figure("draws against itself, %", percent(results.outcome == 0), "<", 10)
        depth = np.percentile(penetration(task.scene.model, recorder.replay().frames.qpos), 99)
        yield Figure("  penetration at the 99th percentile, cm", round(100 * depth, 2), "<", 3)


def exploitability(champion: str, starts: list[str], names: list[str], workdir: Path) -> Iterator[Figure]:
    steps = max(_LEAST_STEPS, load_trained(champion).step // 10)
    for start in starts:
        first = WALKER if start == "walker" else champion
        for name in names:
            run = workdir / start / name
            wins = 100 * attack(champion, first, steps, run, EXPLOITERS[name])
            yield Figure(f"wins of the {name} exploiter from the {start}, %", wins, "<", MOST_WINS[start])
            yield Figure("  millions of steps until it broke even", round(steps_to_break_even(run) / 1e6, 1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("champion", nargs="?", default="pretrained:sumo")
    parser.add_argument("--starts", nargs="*", choices=MOST_WINS, default=list(MOST_WINS), help="of the exploiters")
    parser.add_argument("--exploiters", nargs="+", choices=EXPLOITERS, default=list(EXPLOITERS))
    parser.add_argument("--workdir", type=Path, default=Path("runs/exploiters"), help="where their runs go")
    options = parser.parse_args()
    compile_cache.enable()
    selfplay.split_cores()
    all_met = True
    attacks = exploitability(options.champion, options.starts, options.exploiters, options.workdir)
    for figures in (strength(options.champion), attacks):
        for figure in figures:
            print(figure, flush=True)
            all_met &= figure.met
    return 0 if all_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
