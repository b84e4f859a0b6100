"""Plays a soccer policy against version 0.1.0's and against `still`, and measures how its teams play.

    python benchmarks/soccer.py runs/soccer_teams

It exits with 1 if a figure is missed.
"""

import argparse
import math
from collections.abc import Iterator
from typing import Any

import arena
import selfplay
from benchmarks.sumo import BOUT_SEED, Figure
from selfplay.evaluation.soccer import TeamStatistics
from selfplay.store.players import load_trained
from selfplay.utils import compile_cache

RELEASED = "pretrained:soccer-v1"
_LEAST_WINS = {2: 75, 1: 60}  # per cent of the decided games, by team size


def match(name: str, opponent: str, games: int, **settings: Any) -> dict[str, Any]:
    task = arena.make("soccer", engine="native", **settings)
    statistics = TeamStatistics.of(task)
    assert statistics is not None
    player, other = (selfplay.load_player(each, task) for each in (name, opponent))
    results = selfplay.play(task, player, other, games, BOUT_SEED, statistics)
    return results.report() | statistics.report(results.side)


def measure(name: str, games: int) -> Iterator[Figure]:
    own_endings = load_trained(name).task["endings"]
    for rules, settings in {"its own rules": {"endings": own_endings}, "the task's rules": {}}.items():
        for size, least in _LEAST_WINS.items():
            report = match(name, RELEASED, games, team_size=size, **settings)
            decided = report["wins"] + report["losses"]
            yield Figure(
                f"decided {size}v{size} games won, under {rules}, %",
                100 * report["wins"] / max(decided, 1),
                ">=",
                least,
            )
            yield Figure("  games decided, %", 100 * decided / report["num_eps"], ">=", 50)
    for size in (1, 2):
        wins = 100 * match(name, "still", games, team_size=size, endings=own_endings)["win_rate"]
        yield Figure(f"{size}v{size} games won against still, %", wins, ">=", 95)
    # Against itself, a policy's figures are those of either team.
    old, new = (match(each, each, games, team_size=2) for each in (RELEASED, name))
    for who, report in {RELEASED: old, name: new}.items():
        yield Figure(f"2v2 games of {who} against itself", report["num_eps"])
        yield Figure("  games decided, %", 100 * (1 - report["draws"] / report["num_eps"]))
        yield from (Figure(f"  {key}", report[key]) for key in ("shots", "passes", "teammate_distance", "falls"))
        for key in ("goals_after_pass", "crowding"):
            yield Figure(f"  {key}, %", 100 * report.get(key, math.nan))
    yield Figure("  recoveries, %", 100 * new.get("recoveries", math.nan), ">=", 80)
    yield Figure(f"  crowding as a share of that of {RELEASED}", new["crowding"] / old["crowding"], "<=", 0.5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policy")
    parser.add_argument("--games", type=int, default=400, help="for each figure")
    options = parser.parse_args()
    compile_cache.enable()
    all_met = True
    for figure in measure(options.policy, options.games):
        print(figure, flush=True)
        all_met &= figure.met
    return 0 if all_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
