"""What attention and table actions do to speed and strength: four short runs of soccer, for equal control steps.

    python benchmarks/soccer_variants.py

Table actions are the recipe `soccer_plays`, and joint actions the recipe `soccer`. Both build on the shipped striker.
It resumes.
"""

import argparse
import itertools
import json
import statistics
from pathlib import Path

from ml_collections import ConfigDict

import arena
import selfplay
from selfplay.store.logs import read_rows

BOUTS, BOUT_SEED = 200, 1000
RECIPES, NETWORKS = {"table": "soccer_plays", "joints": "soccer"}, {"attention": 32, "plain": 0}


def recipe(actions: str, network: str, steps: int) -> ConfigDict:
    config, attention = selfplay.shipped_config(RECIPES[actions]), NETWORKS[network]
    config.agent.attention, config.total_steps, config.evaluation.every, config.report = attention, steps, 0, False
    return config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=float, default=2e6, help="of each")
    parser.add_argument("--workdir", type=Path, default=Path("runs/soccer_variants"), help="where the runs go")
    options, task, players = parser.parse_args(), arena.make("soccer"), {}
    for actions, network in itertools.product(RECIPES, NETWORKS):
        run = options.workdir / f"{actions}_{network}"
        selfplay.train(recipe(actions, network, int(options.steps)), run)
        players[run.name] = player = selfplay.load_player(str(run), task)
        speed = statistics.median(row["steps_per_second"] for row in read_rows(run / "metrics.jsonl"))
        wins = selfplay.play(task, player, selfplay.load_player("still", task), BOUTS, BOUT_SEED).report()["win_rate"]
        print(json.dumps({"run": run.name, "steps_per_second": speed, "against still": wins}), flush=True)
    print(json.dumps({"scores": selfplay.tournament(task, players, BOUTS, BOUT_SEED).report()["scores"]}))


if __name__ == "__main__":
    main()
