"""Times Dohyo on each engine, beside bare physics, Stable-Baselines3 and Brax, on one scene and network.

    python benchmarks/speed.py --json

Each measurement has a process to itself, with no compile cache. Peers that aren't installed are skipped, and so is
whatever doesn't fit in --minutes. Run it on a quiet machine.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.contenders import RELEASED_PPO

ROOT = Path(__file__).parents[1]
Figures = dict[str, Any]
_RATE = "steps_per_second"
_SB3_WALKERS = ("sb3 walker, Dohyo's settings", "sb3 walker, released settings")
_COLUMNS = {
    "worlds": ("worlds", ",.0f"),
    "steps_per_second": ("steps/s", ",.0f"),
    "samples_per_second": ("samples/s", ",.0f"),
    "compile_seconds": ("compile, s", ".0f"),
    "peak_memory_gb": ("host GB", ".1f"),
}


class Stopwatch:
    """Takes measurements until its time is up. This process never loads JAX, which would hold the accelerator."""

    def __init__(self) -> None:
        self.began, self.minutes, self.only = time.monotonic(), float("inf"), ""
        self.rows: dict[str, Figures] = {}
        self.skipped: dict[str, str] = {}

    def has(self, machine: Figures, package: str, name: str) -> bool:
        if package not in machine["installed"]:
            self.skipped[name] = "not installed"
        return package in machine["installed"]

    def measure(self, name: str, function: str, checkout: Path = ROOT, **arguments: Any) -> Figures:
        """The figures, or none if it failed or ran out of time."""
        if not re.search(self.only, name):
            return {}
        print(f"{name}...", file=sys.stderr)
        left = min(60 * self.minutes - (time.monotonic() - self.began), 86_400)
        command = [sys.executable, "-m", "benchmarks.contenders", function, json.dumps(arguments)]
        env = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false", "PYTHONPATH": str(checkout)}
        try:
            done = subprocess.run(
                command, cwd=checkout, env=env, capture_output=True, text=True, timeout=left, check=True
            )
        except subprocess.TimeoutExpired:
            self.skipped[name] = "out of time"
        except subprocess.CalledProcessError as error:
            print(error.stderr, file=sys.stderr)
            self.skipped[name] = f"failed with status {error.returncode}"
        else:
            self.rows[name] = json.loads(done.stdout.splitlines()[-1])
        return self.rows.get(name, {})


def measure_all(watch: Stopwatch, machine: Figures, options: argparse.Namespace) -> None:
    """Runs what matters most first."""
    on_cpu, engine = machine["platform"] == "cpu", machine["engine"]
    worlds = 512 if on_cpu else machine["worlds"]
    on_accelerator = {"agent.unroll": 32, "agent.learning_rate": 5e-4}
    released: Figures = RELEASED_PPO | {"num_envs": worlds} if on_cpu else on_accelerator
    common = released | {"agent.optimizer": "adam"}

    def sumo(name: str, peer: str, engine: str, worlds: int, **settings: Any) -> None:
        settings = common | settings | {"engine": engine, "num_envs": worlds}
        watch.measure(name, f"{peer}:sumo", seconds=options.seconds, settings=settings)

    def physics(task: str) -> None:
        watch.measure(
            f"physics {task}", "physics:compare", seconds=options.seconds, task=task, engine=engine, worlds=worlds
        )

    # On a CPU, MJX and Warp are quickest with few worlds, and an iteration of many would take minutes.
    mjx_worlds = 64 if on_cpu else worlds
    sumo(f"dohyo {engine}", "dohyo_ppo", engine, worlds)
    if options.baseline:
        settings = released | {"engine": "native"}
        watch.measure(
            "baseline", "dohyo_ppo:sumo", options.baseline.resolve(), seconds=options.seconds, settings=settings
        )
    physics("sumo")
    if watch.has(machine, "brax", "brax"):
        sumo("brax", "brax_ppo", "mjx", mjx_worlds)
    has_sb3 = watch.has(machine, "stable_baselines3", "sb3")
    for name, setup in sb3_setups().items() if has_sb3 else ():
        watch.measure(name, "sb3_ppo:sumo", seconds=options.seconds, settings=common, **setup)
    if on_cpu:
        sumo("dohyo native", "dohyo_ppo", "native", worlds)
    if engine != "mjx":
        sumo("dohyo mjx", "dohyo_ppo", "mjx", mjx_worlds)
    sumo(f"dohyo {engine}, {worlds * 10} worlds", "dohyo_ppo", engine, worlds * 10)
    watch.measure("dohyo walker", "dohyo_ppo:walker", seconds=60 * options.walker_minutes)
    watch.measure("dohyo starts", "starts:first_update")
    physics("walk")
    physics("soccer")
    watch.measure("close match", "physics:close_match", engine=engine)
    sumo(f"dohyo {engine}, pool of 320", "dohyo_ppo", engine, worlds, **{"league.pool_size": 320})
    watch.measure("mjx scenes", "mjx_scenes:compare", seconds=options.seconds, worlds=mjx_worlds // 2)
    watch.measure("dohyo long run", "dohyo_ppo:long_run")
    if on_cpu and watch.has(machine, "warp", "dohyo warp"):  # anywhere else that it runs, it is the first row
        sumo("dohyo warp", "dohyo_ppo", "warp", mjx_worlds)
    # Which of the two suits Stable-Baselines3's Adam better isn't known beforehand, so the sooner one counts.
    for name, settings in zip(_SB3_WALKERS, ({}, released), strict=True) if has_sb3 else ():
        setup = sb3_setups()[best_sb3(watch)]
        watch.measure(name, "sb3_ppo:walker", seconds=60 * options.walker_minutes, settings=settings, **setup)


def sb3_setups() -> dict[str, Figures]:
    cores = os.cpu_count() or 1
    return {
        "sb3, one process": {"worlds": 128, "processes": False, "threads": cores},
        "sb3, 4 processes a core": {"worlds": min(4 * cores, 64), "processes": True, "threads": 1},
        "sb3 defaults": {"worlds": 1, "processes": False, "threads": cores},
    }


def best_sb3(watch: Stopwatch) -> str:
    return max(sb3_setups(), key=lambda name: watch.rows.get(name, {}).get(_RATE, 0))


def ratios_of(watch: Stopwatch, engine: str) -> Figures:
    """None where a figure is missing."""

    def ratio(above: tuple[str, str], below: tuple[str, str]) -> float | None:
        a, b = (watch.rows.get(row, {}).get(figure) for row, figure in (above, below))
        return a / b if a and b else None

    dohyo, shipped = f"dohyo {engine}", ("mjx scenes", f"shipped_{_RATE}")
    standing = {name: row["seconds"] for name, row in watch.rows.items() if row.get("standing")}
    sb3_walker = min(_SB3_WALKERS, key=lambda name: standing.get(name, float("inf")))
    both_stand = "dohyo walker" in standing and sb3_walker in standing
    return {
        "ratio_to_sb3": ratio((dohyo, _RATE), (best_sb3(watch), _RATE)),
        "ratio_to_brax": ratio((dohyo, _RATE), ("brax", _RATE)),
        "ratio_to_baseline": ratio((dohyo, _RATE), ("baseline", _RATE)),
        "ratio_to_native": ratio((dohyo, _RATE), ("dohyo native", _RATE)),
        "share_of_bare_physics": ratio((dohyo, _RATE), ("physics sumo", f"bare_{_RATE}")),
        "mjx_ratio_to_every_pair": ratio(shipped, ("mjx scenes", f"every_pair_{_RATE}")),
        "mjx_ratio_to_no_caps": ratio(shipped, ("mjx scenes", f"no_caps_{_RATE}")),
        "walker_ratio_to_sb3": ratio((sb3_walker, "seconds"), ("dohyo walker", "seconds")) if both_stand else None,
    }


def table(watch: Stopwatch, ratios: Figures) -> str:
    lines = [f"{'':<28}" + "".join(f"{title:>14}" for title, _ in _COLUMNS.values())]
    for name, row in watch.rows.items():
        if "standing" in row:
            verdict = "stopped falling" if row["standing"] else "was still falling"
            lines.append(f"{name:<28}{verdict} after {row['seconds']:.0f} s and {row['steps']:,} steps")
        elif _RATE not in row:
            lines.append(f"{name:<28}" + ", ".join(f"{key} {value:.4g}" for key, value in row.items()))
        else:
            cells = (format(row[key], style) if key in row else "" for key, (_, style) in _COLUMNS.items())
            lines.append(f"{name:<28}" + "".join(f"{cell:>14}" for cell in cells))
    lines += [f"{name:<28}skipped: {reason}" for name, reason in watch.skipped.items()]
    return "\n".join([*lines, "", *(f"{name:<28}{ratio:.2f}" for name, ratio in ratios.items() if ratio)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print JSON, and the table to standard error")
    parser.add_argument("--seconds", type=float, default=10, help="to time each rate for")
    parser.add_argument("--walker_minutes", type=float, default=15, help="to wait for each walker to stop falling")
    parser.add_argument("--baseline", type=Path, metavar="FOLDER", help="another checkout, to be timed on native")
    parser.add_argument("--only", metavar="REGEX", default="", help="measure only the rows that match")
    parser.add_argument("--minutes", type=float, help="for everything (default: 7.8 on an accelerator, 60 on a CPU)")
    options = parser.parse_args()
    watch = Stopwatch()
    if not watch.measure("machine", "dohyo_ppo:machine"):
        return 1
    machine = watch.rows.pop("machine")
    watch.minutes = options.minutes or (60 if machine["platform"] == "cpu" else 7.8)
    watch.only = options.only
    measure_all(watch, machine, options)
    ratios = ratios_of(watch, machine["engine"])
    print(f"The host has {os.cpu_count()} cores with {machine['vectors']}.", file=sys.stderr)
    print(table(watch, ratios), file=sys.stderr if options.json else sys.stdout)
    if options.json:
        print(json.dumps(ratios | {"machine": machine, "rows": watch.rows, "skipped": watch.skipped}))
    return 0 if ratios["share_of_bare_physics"] or (options.only and watch.rows) else 1


if __name__ == "__main__":
    sys.exit(main())
