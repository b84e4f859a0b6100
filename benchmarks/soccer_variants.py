"""What attention and table actions do to speed and strength: four short runs of soccer, for equal control steps.

    python benchmarks/soccer_variants.py

Those with joint actions start from the shipped walker, and are also paid for its gait. It resumes.
"""

import argparse
import itertools
import json
import statistics
from pathlib import Path

from ml_collections import ConfigDict

import arena
import selfplay
from arena.tasks.rewards import GAIT
from selfplay.run.logs import read_rows

BOUTS, BOUT_SEED = 200, 1000
_GAIT_SHARE = 1 / 6  # soccer pays that much of the other games' `result`


def recipe(actions: str, network: str, steps: int) -> ConfigDict:
    config = selfplay.shipped_config("soccer")
    attention = config.agent.attention if network == "attention" else 0
    if actions == "joints":
        config = selfplay.default_config("soccer")
        config.init_from = "pretrained:walk"
        config.task.rewards.update({name: weight * _GAIT_SHARE for name, weight in GAIT.items()})
    config.agent.attention, config.total_steps, config.evaluation.every, config.report = attention, steps, 0, False
    return config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=float, default=3e6, help="of each")
    parser.add_argument("--workdir", type=Path, default=Path("runs/soccer_variants"), help="where the runs go")
    options, task, players = parser.parse_args(), arena.make("soccer"), {}
    for actions, network in itertools.product(("table", "joints"), ("attention", "plain")):
        run = options.workdir / f"{actions}_{network}"
        selfplay.train(recipe(actions, network, int(options.steps)), run)
        players[run.name] = player = selfplay.load_player(str(run), task)
        speed = statistics.median(row["steps_per_second"] for row in read_rows(run / "metrics.jsonl"))
        wins = selfplay.play(task, player, selfplay.load_player("still", task), BOUTS, BOUT_SEED).report()["win_rate"]
        print(json.dumps({"run": run.name, "steps_per_second": speed, "against still": wins}), flush=True)
    print(json.dumps({"scores": selfplay.tournament(task, players, BOUTS, BOUT_SEED).report()["scores"]}))


if __name__ == "__main__":
    main()
