"""Trains each field game's recipe, and plays its last policy against `still` and against its mid-run snapshot.

    python benchmarks/games.py --games run_to_goal

It resumes, and exits with 1 if `run_to_goal` misses a bound.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import arena
import selfplay
from selfplay.episodes import Results
from selfplay.players import load_trained
from selfplay.run.logs import read_rows

GAMES = ["run_to_goal", "you_shall_not_pass", "kick_and_defend"]
BOUTS = 400
BOUT_SEED = 1000  # not one that training evaluates with


def measure(run: Path) -> dict[str, float]:
    task, last, middle = arena.make(**load_trained(str(run)).task), str(run), f"{run}@50%"

    def match(*names: str) -> Results:
        player, opponent = (selfplay.load_player(name, task) for name in names)
        return selfplay.play(task, player, opponent, BOUTS, BOUT_SEED)

    *_, row = read_rows(run / "metrics.jsonl")
    figures, later = {"minutes": row["wall_seconds"] / 60}, match(last, middle)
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
    parser.add_argument("--games", nargs="+", choices=GAMES, default=GAMES)
    parser.add_argument("--workdir", type=Path, default=Path("runs/games"), help="where the runs go")
    options, missed = parser.parse_args(), False
    for game in options.games:
        config = selfplay.shipped_config(game)
        config.report = False
        selfplay.train(config, options.workdir / game)
        figures = measure(options.workdir / game)
        print(json.dumps({"game": game} | figures), flush=True)
        if game == "run_to_goal":
            missed = figures["against still"] < 0.9 or figures["of decided"] < 0.65
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
