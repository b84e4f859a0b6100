"""Trains the `robust` recipe and five ablations of it through `dohyo sweep`, and prints a Markdown table.

    python benchmarks/ablations.py --steps=4000000

It resumes. Any other flag, such as --config.num_envs=256, goes to every sweep. Each figure is the mean over the seeds
of the last evaluation, which plays with the recipe's randomisation, and has a 95% interval.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from selfplay.evaluation.intervals import interquartile_mean
from selfplay.store.folder import RunFolder
from selfplay.store.logs import Row, read_rows

ABLATIONS = {
    "baseline": "",
    "no_velocities": "task.observations.drop=velocity,spin,speed",
    "history": "task.observations.history=3",
    "last_action": "task.observations.actor=default,last_action",
    "privileged_critic": "task.observations.critic=privileged",
    "gru": "agent.network=gru",
}
COLUMNS = {
    "eval/mean_return": "Return",
    "eval/targets_reached": "Targets reached",
    "eval/mean_ep_len": "Steps survived",
}
EPISODES = 256
_LAUNCH = Path(__file__).parents[1] / "launch.py"


def sweep(setting: str, steps: int, seeds: int, workdir: Path, flags: list[str]) -> list[Row]:
    """Trains or resumes one ablation, and returns each seed's last evaluation.

    The seeds share their compiled programs through Dohyo's cache. Runs are evaluated only when a stage ends.
    """
    settings = [f"total_steps={steps}", f"evaluation.every={2 * steps}", f"evaluation.episodes={EPISODES}", setting]
    command = [sys.executable, str(_LAUNCH), "sweep", "--config=robust", f"--seeds={seeds}", f"--workdir={workdir}"]
    command += ["--json", *(f"--config.{each}" for each in settings if each), *flags]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        raise SystemExit(result.returncode)
    (cell,) = json.loads(result.stdout)["cells"]
    logs = (read_rows(RunFolder(workdir / run).metrics) for run in cell["runs"])
    return [[row for row in rows if "eval/mean_return" in row][-1] for rows in logs]


def markdown(results: dict[str, list[Row]]) -> str:
    lines = [["Ablation", "Setting", *COLUMNS.values()], ["---"] * (2 + len(COLUMNS))]
    for name, rows in results.items():
        estimates = interquartile_mean(np.array([[row[metric] for metric in COLUMNS] for row in rows]))
        cells = [f"{mean:.1f} ({low:.1f} to {high:.1f})" for mean, low, high in zip(*estimates, strict=True)]
        lines.append([name.replace("_", " "), f"`{ABLATIONS[name]}`" if ABLATIONS[name] else "", *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--steps", type=float, default=8e6, help="the steps of each run (default: 8e6)")
    parser.add_argument("--seeds", type=int, default=3, help="above 3, the mean is the interquartile one (default: 3)")
    parser.add_argument("--only", nargs="+", choices=ABLATIONS, default=list(ABLATIONS), help="run only these")
    parser.add_argument("--workdir", type=Path, default=Path("runs/ablations"))
    options, flags = parser.parse_known_args()
    steps = int(options.steps)
    root = options.workdir / str(steps)  # A run's schedules span its length, so another length starts afresh.
    print(markdown({name: sweep(ABLATIONS[name], steps, options.seeds, root / name, flags) for name in options.only}))


if __name__ == "__main__":
    main()
