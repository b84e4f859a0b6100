"""Trains each field game's recipe, and plays its last policy against `still` and against its mid-run snapshot.

    python benchmarks/games.py --games run_to_goal

It resumes, and exits with 1 if a game misses a bound.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import arena
import selfplay
from selfplay.evaluation.episodes import Results
from selfplay.store.logs import read_rows
from selfplay.store.players import load_trained

GAMES: dict[str, dict[str, float]] = {
    "run_to_goal": {"against still": 0.9, "of decided": 0.65},
    "you_shall_not_pass": {},
    "kick_and_defend": {},
    "soccer": {"against still": 0.8, "of decided": 0.65, "2v2 against random": 0.8},
}
"""With the least that some of their figures may be."""
BOUTS = 400
BOUT_SEED = 1000  # not one that training evaluates with


def measure(run: Path) -> dict[str, float]:
    settings, last, middle = load_trained(str(run)).task, str(run), f"{run}@50%"

    def match(name: str, other: str, **changes: Any) -> Results:
        task = arena.make(**settings | changes)
        player, opponent = selfplay.load_player(name, task), selfplay.load_player(other, task)
        return selfplay.play(task, player, opponent, BOUTS, BOUT_SEED)

    *_, row = read_rows(run / "metrics.jsonl")
    figures, later = {"minutes": row["wall_seconds"] / 60}, match(last, middle)
    if "team_size" in settings:
        figures["2v2 against random"] = match(last, "random", team_size=2).report()["win_rate"]
    if not later.roles:
        decided = later.outcome[later.outcome != 0]
        return figures | {
            "against still": match(last, "still").report()["win_rate"],
            "of decided": np.mean(decided > 0),
        }
    for name, results in {"middle": match(middle, middle), "last": later}.items():
        figures |= {f"{name} as {role}": results.report()[f"win_rate/{role}"] for role in later.roles}
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--games", nargs="+", choices=GAMES, default=list(GAMES))
    parser.add_argument("--workdir", type=Path, default=Path("runs/games"), help="where the runs go")
    parser.add_argument("--steps", type=float, help="(default: each recipe's)")
    options, missed = parser.parse_args(), False
    for game in options.games:
        config = selfplay.shipped_config(game)
        config.report, config.total_steps = False, options.steps and int(options.steps)
        selfplay.train(config, options.workdir / game)
        figures = measure(options.workdir / game)
        print(json.dumps({"game": game} | figures), flush=True)
        missed |= any(figures[name] < least for name, least in GAMES[game].items())
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
