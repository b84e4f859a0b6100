"""What a change to the default recipe is worth, over several seeds, against opponents that no run trains with.

    python benchmarks/learning.py --panel RUN pretrained:sumo-v1 --variant agent.optimizer=adam,agent.learning_rate=8e-4

The recipe itself is always among the variants. A run that has finished isn't trained again, so seeds, variants and
opponents can be added later. With --walker it only counts the steps until the walker stops falling.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import arena
import selfplay
from benchmarks.contenders import dohyo_ppo
from selfplay.cli import overrides
from selfplay.config.recipes import plain
from selfplay.utils import compile_cache

BOUT_SEED = 1000  # not one that training evaluates with
_WALKER_SECONDS = 900


def parse_variant(text: str) -> dict[str, Any]:
    return overrides.extract([f"--config.{setting}" for setting in text.split(",") if setting])[1]


def scores(run: Path, settings: dict[str, Any], panel: list[str], bouts: int) -> list[float]:
    """Trains the run, and gives its score against each opponent on C MuJoCo, in per cent. A draw counts half."""
    quiet = {"report": False, "evaluation.every": 0}
    selfplay.train(overrides.apply(plain(selfplay.shipped_config("arena")), settings | quiet), run)
    task = arena.make("sumo", engine="native")
    champion = selfplay.load_player(str(run), task)
    matches = [selfplay.play(task, champion, selfplay.load_player(name, task), bouts, BOUT_SEED) for name in panel]
    return [50 * float(np.mean(match.outcome + 1)) for match in matches]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--variant", action="append", default=[], metavar="KEY=VALUE,...", help="may be repeated")
    parser.add_argument("--panel", nargs="+", default=["pretrained:sumo-v1", "pusher"], metavar="POLICY")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--bouts", type=int, default=400, help="against each opponent")
    parser.add_argument("--walker", action="store_true", help="judge the walk stage alone")
    parser.add_argument("--workdir", type=Path, default=Path("runs/learning"), help="where the runs go")
    options = parser.parse_args()
    compile_cache.enable()
    selfplay.split_cores()
    print("Steps until the walker stops falling" if options.walker else f"Scores against {', '.join(options.panel)}")
    for variant in ["", *options.variant]:
        name, settings, rows = variant or "recipe", parse_variant(variant), []
        for seed in options.seeds:
            if options.walker:
                walker = dohyo_ppo.walker(_WALKER_SECONDS, settings, seed)
                rows.append([walker["steps"] if walker["standing"] else np.nan])
            else:
                run = options.workdir / name / f"seed{seed}"
                rows.append(scores(run, settings | {"seed": seed}, options.panel, options.bouts))
            print(f"{name}, seed {seed}:", *np.round(rows[-1], 1), flush=True)
        print(f"{name}, mean:", *np.mean(rows, axis=0).round(1), flush=True)


if __name__ == "__main__":
    main()
