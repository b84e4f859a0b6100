"""Trains wrestlers with each way of choosing opponents, from one walker and for equal steps, and compares them.

    python benchmarks/league.py

A wrestler's strength is its mean score against those of the other schemes. Its exploitability is the win rate of an
exploiter that starts as its copy. Each figure is a mean over the seeds, with a 95% interval. The script resumes.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import arena
import selfplay
from benchmarks.exploiters import BOUT_SEED, BOUTS, attack
from selfplay.cli import overrides
from selfplay.config.recipes import plain
from selfplay.evaluation.exploit import WALKER
from selfplay.utils import compile_cache

_LEAGUE = plain(selfplay.shipped_config("league"))["league"]
SCHEMES: dict[str, dict[str, Any]] = {
    "latest": {"league.sampler": "latest"},
    "delta_uniform": {"league.sampler": "delta_uniform"},
    "pfsp": {"league.sampler": "pfsp"},
    "league": {"league.sampler": _LEAGUE["sampler"], "league.exploiters": _LEAGUE["exploiters"]},
}
_EXPLOITER = {"agent.learning_rate": 1.5e-3, "agent.entropy_weight": 0.002}
_BOUTS_A_PAIR = 100


def with_interval(values: np.ndarray) -> str:
    """The mean in per cent, and half the width of Student's interval."""
    return f"{100 * values.mean():.1f} ± {100 * stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--walker", default=WALKER, help="the policy that all start from")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=float, default=2.5e6, help="of each wrestler")
    parser.add_argument("--exploit_steps", type=float, default=1e6)
    parser.add_argument("--workdir", type=Path, default=Path("runs/schemes"), help="where the runs go")
    options = parser.parse_args()
    compile_cache.enable()
    selfplay.split_cores()
    runs = []
    exploited = []
    for scheme, league in SCHEMES.items():
        for seed in options.seeds:
            run = options.workdir / scheme / f"seed{seed}"
            settings = {"seed": seed, "total_steps": int(options.steps), "report": False, "evaluation.every": 0}
            selfplay.train(
                overrides.apply(plain(selfplay.shipped_config("sumo")), settings | league), run, options.walker
            )
            exploiter = run.with_name(f"exploiter{seed}")
            wins = attack(str(run), str(run), int(options.exploit_steps), exploiter, _EXPLOITER | {"seed": seed})
            print(f"{scheme}, seed {seed}: the exploiter wins {wins:.1%}", flush=True)
            runs.append(str(run))
            exploited.append(wins)

    task = arena.make("sumo", engine="native")
    players = {run: selfplay.load_player(run, task) for run in runs}
    scores = np.array(selfplay.tournament(task, players, _BOUTS_A_PAIR, BOUT_SEED).report()["scores"])
    schemes = np.repeat(list(SCHEMES), len(options.seeds))
    released = selfplay.load_player("pretrained:sumo-v1", task)
    matches = [selfplay.play(task, player, released, BOUTS, BOUT_SEED) for player in players.values()]
    columns = {
        "Score against the other schemes, %": scores.mean(axis=1, where=schemes[:, None] != schemes),
        "Score against pretrained:sumo-v1, %": np.array([(match.outcome.mean() + 1) / 2 for match in matches]),
        "The exploiter's wins, %": np.array(exploited),
    }
    for title, values in columns.items():
        print(title)
        for scheme in SCHEMES:
            own = values[schemes == scheme]
            print(f"  {scheme:<16}{with_interval(own):<16}", *np.round(100 * own, 1))


if __name__ == "__main__":
    main()
