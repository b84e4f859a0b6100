"""Trains one champion with each way of choosing opponents, from one walker and for equal steps, and compares them.

    python benchmarks/league.py --walker=runs/arena@0%

They play each other, and each faces a fresh exploiter. On 2 CPU cores it takes about an hour, and it resumes.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
SCHEMES = {
    "latest": {"sampler": "latest", "exploiters.share": 0},
    "delta_uniform": {"sampler": "delta_uniform", "exploiters.share": 0},
    "pfsp": {"sampler": "pfsp", "exploiters.share": 0},
    "league": {"sampler": "pfsp", "exploiters.share": 0.25},
}


def dohyo(*arguments: Any) -> dict[str, Any]:
    command = [sys.executable, str(ROOT / "launch.py"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--walker", required=True, help="the policy that all start from, such as runs/arena@0%%")
    parser.add_argument("--steps", default="4571136", help="of each")
    parser.add_argument("--exploit_steps", default="3e6")
    parser.add_argument("--workdir", type=Path, default=Path("runs/schemes"), help="where the runs go")
    options = parser.parse_args()
    runs, exploits = [options.workdir / name for name in SCHEMES], []
    for run, league in zip(runs, SCHEMES.values(), strict=True):
        flags = [f"--config.league.{key}={value}" for key, value in league.items()]
        flags += [f"--init_from={options.walker}", f"--config.total_steps={options.steps}", "--config.report=False"]
        dohyo("--config=sumo", f"--workdir={run}", *flags)
        exploits.append(dohyo("exploit", run, f"--steps={options.exploit_steps}", f"--workdir={run}-exploiter"))
    standings = dohyo("tournament", *runs, "--episodes=400", "--seed=1000")
    print(f"{'':<14}", *(f"{name:>14}" for name in [*SCHEMES, "Elo", "exploiter wins"]))
    for name, scores, player, exploit in zip(SCHEMES, standings["scores"], standings["players"], exploits, strict=True):
        elo = f"{player['rating']:.0f} ±{player['high'] - player['rating']:.0f}"
        print(f"{name:<14}", *(f"{score:>14.1%}" for score in scores), f"{elo:>14}", f"{exploit['win_rate']:>14.1%}")


if __name__ == "__main__":
    main()
