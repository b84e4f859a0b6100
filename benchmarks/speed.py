"""Times Dohyo on each engine, beside bare physics, Stable-Baselines3 and Brax, on one scene and network.

    python benchmarks/speed.py --json

Each measurement has a process to itself, with no compile cache. Peers that aren't installed are skipped, and so is
whatever doesn't fit in --minutes. Run it on a quiet machine.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
Figures = dict[str, Any]
_COLUMNS = {
    "worlds": ("worlds", ",.0f"),
    "steps_per_second": ("steps/s", ",.0f"),
    "samples_per_second": ("samples/s", ",.0f"),
    "bare_steps_per_second": ("bare steps/s", ",.0f"),
    "compile_seconds": ("compile, s", ".0f"),
    "peak_memory_gb": ("host GB", ".1f"),
}


class Stopwatch:
    """Takes measurements until its time is up. This process never loads JAX, which would hold the accelerator."""

    def __init__(self) -> None:
        self.began, self.minutes = time.monotonic(), float("inf")
        self.rows: dict[str, Figures] = {}
        self.skipped: dict[str, str] = {}

    def measure(self, name: str, function: str, **arguments: Any) -> Figures:
        """The figures, or none if it failed or ran out of time."""
        print(f"{name}...", file=sys.stderr)
        left = min(60 * self.minutes - (time.monotonic() - self.began), 86_400)
        command = [sys.executable, "-m", "benchmarks.contenders", function, json.dumps(arguments)]
        env = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        try:
            done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=left, check=True)
        except subprocess.TimeoutExpired:
            self.skipped[name] = "out of time"
        except subprocess.CalledProcessError as error:
            print(error.stderr, file=sys.stderr)
            self.skipped[name] = f"failed with status {error.returncode}"
        else:
            self.rows[name] = json.loads(done.stdout.splitlines()[-1])
        return self.rows.get(name, {})


def measure_all(watch: Stopwatch, machine: Figures, options: argparse.Namespace) -> Figures:
    """Runs what matters most first, and returns the ratios."""
    on_cpu, engine, worlds = machine["platform"] == "cpu", machine["engine"], machine["worlds"]

    def sumo(name: str, peer: str, engine: str, worlds: int, **settings: Any) -> Figures:
        settings |= {"engine": engine, "num_envs": worlds}
        return watch.measure(name, f"{peer}:sumo", seconds=options.seconds, settings=settings)

    # On a CPU, MJX and Warp are quickest with few worlds, and an iteration of many would take minutes.
    mjx_worlds = 64 if on_cpu else worlds
    dohyo = sumo(f"dohyo {engine}", "dohyo_ppo", engine, worlds)
    brax = sumo("brax", "brax_ppo", "mjx", mjx_worlds)
    sb3, sb3_settings = measure_sb3(watch, machine, options.seconds)
    capped = dohyo if engine == "mjx" else sumo("dohyo mjx", "dohyo_ppo", "mjx", mjx_worlds)
    for count in (worlds * 10, worlds // 4):
        sumo(f"dohyo {engine}, {count} worlds", "dohyo_ppo", engine, count)
    sumo(f"dohyo {engine}, pool of 320", "dohyo_ppo", engine, worlds, **{"league.pool_size": 320})
    uncapped = sumo("dohyo mjx, no caps", "dohyo_ppo", "mjx", mjx_worlds // 4, **{"task.physics.max_contacts": 0})
    if on_cpu and "warp" in machine["installed"]:  # anywhere else that it runs, it is the first row
        sumo("dohyo warp", "dohyo_ppo", "warp", mjx_worlds)
    watch.measure("dohyo walker", "dohyo_ppo:walker", seconds=60 * options.walker_minutes)
    if sb3_settings:
        watch.measure("sb3 walker", "sb3_ppo:walker", seconds=60 * options.walker_minutes, **sb3_settings)
    rate, bare = "steps_per_second", "bare_steps_per_second"
    return {
        "ratio_to_sb3": _ratio(dohyo.get(rate), sb3.get(rate)),
        "ratio_to_brax": _ratio(dohyo.get(rate), brax.get(rate)),
        "share_of_bare_physics": _ratio(dohyo.get(rate), dohyo.get(bare)),
        "mjx_ratio_to_no_caps": _ratio(capped.get(bare), uncapped.get(bare)),
    }


def measure_sb3(watch: Stopwatch, machine: Figures, seconds: float) -> tuple[Figures, Figures]:
    """The figures and the settings of its quickest set-up."""
    if "stable_baselines3" not in machine["installed"]:
        watch.skipped["sb3"] = "not installed"
        return {}, {}
    cores = os.cpu_count() or 1
    setups = {
        "sb3 defaults": {"worlds": 1, "processes": False, "threads": cores},
        "sb3, one process": {"worlds": 128, "processes": False, "threads": cores},
        "sb3, 4 processes a core": {"worlds": min(4 * cores, 64), "processes": True, "threads": 1},
    }
    rows = {name: watch.measure(name, "sb3_ppo:sumo", seconds=seconds, **setup) for name, setup in setups.items()}
    best = max(rows, key=lambda name: rows[name].get("steps_per_second", 0))
    return rows[best], setups[best]


def _ratio(a: float | None, b: float | None) -> float | None:
    return a / b if a and b else None


def table(watch: Stopwatch, ratios: Figures) -> str:
    lines = [f"{'':<28}" + "".join(f"{title:>14}" for title, _ in _COLUMNS.values())]
    for name, row in watch.rows.items():
        if "standing" in row:
            verdict = "stopped falling" if row["standing"] else "was still falling"
            lines.append(f"{name:<28}{verdict} after {row['seconds']:.0f} s and {row['steps']:,} steps")
        else:
            cells = (format(row[key], style) if key in row else "" for key, (_, style) in _COLUMNS.items())
            lines.append(f"{name:<28}" + "".join(f"{cell:>14}" for cell in cells))
    lines += [f"{name:<28}skipped: {reason}" for name, reason in watch.skipped.items()]
    return "\n".join([*lines, "", *(f"{name:<28}{ratio:.2f}" for name, ratio in ratios.items() if ratio)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print JSON, and the table to standard error")
    parser.add_argument("--seconds", type=float, default=10, help="to time each rate for")
    parser.add_argument("--walker_minutes", type=float, default=3, help="to wait for each walker to stop falling")
    parser.add_argument("--minutes", type=float, help="for everything (default: 7.8 on an accelerator, 60 on a CPU)")
    options = parser.parse_args()
    watch = Stopwatch()
    if not watch.measure("machine", "dohyo_ppo:machine"):
        return 1
    machine = watch.rows.pop("machine")
    watch.minutes = options.minutes or (60 if machine["platform"] == "cpu" else 7.8)
    ratios = measure_all(watch, machine, options)
    print(table(watch, ratios), file=sys.stderr if options.json else sys.stdout)
    if options.json:
        print(json.dumps(ratios | {"machine": machine, "rows": watch.rows, "skipped": watch.skipped}))
    return 0 if ratios["share_of_bare_physics"] else 1


if __name__ == "__main__":
    sys.exit(main())
