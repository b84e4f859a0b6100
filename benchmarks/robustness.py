"""Trains a walker with domain randomisation, and tests it beside the shipped one, which had as many steps without.

    python benchmarks/robustness.py

It resumes, and exits with 1 unless the first is clearly the better wherever there are pushes.
"""

import argparse
import itertools
import json
from pathlib import Path

import arena
import selfplay
from selfplay.evaluation.robustness import estimates

EPISODES, SEED = 400, 1000
MASSES, PUSHES = (0.8, 1.0, 1.2), (0.0, 1.5, 2.5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workdir", type=Path, default=Path("runs/robust"))
    run, config, missed = parser.parse_args().workdir, selfplay.shipped_config("robust"), False
    config.report = False
    selfplay.train(config, run)
    for push, mass in itertools.product(PUSHES, MASSES):
        task = arena.make("walk", randomise={"push": push, "mass": mass})
        played = [
            selfplay.play(task, selfplay.load_player(name, task), None, EPISODES, SEED)
            for name in (str(run), "pretrained:walk-v1")
        ]
        robust, plain = (estimates(results)["survival"] for results in played)
        targets = [results.report()["targets_reached"] for results in played]
        print(
            json.dumps({"push": push, "mass": mass, "with": robust, "without": plain, "targets": targets}), flush=True
        )
        missed |= push > 0 and robust[1] <= plain[2]
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
