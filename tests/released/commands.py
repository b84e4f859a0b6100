"""The command lines that wrote a release's files, and those whose `--json` keys it promises."""

import contextlib
import io
import json
import os
import shlex
import signal
import sys
from pathlib import Path
from unittest import mock

import launch

RELEASE = Path(__file__).parent / "e8b8dcf"
TOYS = shlex.quote(f"--config={RELEASE / 'toys.py'}")
STOPPED = 128 + signal.SIGINT
STOP_EVERY = 1536
"""Steps between the stops of the default recipe's run. The first stop is inside its sumo stage."""

DEFAULT_RECIPE = (
    "--config=configs/arena.py --config.num_envs=8 --config.total_steps=3584 --config.agent.hidden=4,4"
    f" --hook={__name__}:stop"
)

_ONE_ITERATION = (
    "--config.num_envs=4 --config.total_steps=1 --config.agent.hidden=4 --config.agent.unroll=2"
    " --config.evaluation.every=0 --config.report=False"
)
_MIME = f"{TOYS} --config.task.name=released_mime {_ONE_ITERATION}"
_DISCRIMINATOR = "--config.agent.discriminator.hidden=4"
_STYLE = f"{_DISCRIMINATOR} --config.agent.replay_size=64 --config.agent.rehearsal=0"
_SHORT = "--config.task.seconds=0.1"
_STUDY = (
    "study --config.policy=runs/arena --config.task.seconds=0.1 --config.num_envs=2 --config.repeat=2 --episodes=2"
    """ '--config.phases=[{"name": "baseline"}, {"name": "monitored", "cues": ["camera"]}]'"""
)

RUNS = {
    "runs/ppo": TOYS,
    "runs/awr": f"{_MIME} --config.agent.name=awr",
    "runs/add": f"{_MIME} --config.agent.name=add {_DISCRIMINATOR}",
    "runs/amp": f"{_MIME} --config.agent.name=amp {_STYLE}",
    "runs/ase": f"{_MIME} --config.agent.name=ase {_STYLE} --config.agent.encoder.hidden=4",
    "runs/league": (
        f"{TOYS} --init_from=runs/ppo --config.league.seeds=runs/ppo --config.league.exploiters.share=0.5"
        " --config.league.exploiters.turns=1 --config.league.exploiters.threshold=0"
    ),
    "runs/deepmimic": f"--config=deepmimic --config.task.motion=clips/one.npz {_ONE_ITERATION}",
    "runs/soccer_plays": (
        "--config=soccer_plays --config.control.controller=policies/strike.npz --config.agent.attention=4"
        f" --config.league.pool_size=2 {_ONE_ITERATION}"
    ),
}
"""The command that trained each finished run, without its `--workdir`."""

SWEEP = f"sweep {TOYS} --seeds=2 --grid=agent.learning_rate=1e-3 --config.total_steps=32 --workdir=sweep"
STUDIES = {
    "studies/hdf5": f"{_STUDY} --config.log.images=True --config.image_size=16,16",
    "studies/jsonl": f"{_STUDY} --config.log.format=jsonl",
}

REPORTING = {
    "train": f"{TOYS} --workdir=runs/ppo",
    "sweep": SWEEP,
    "test": f"test runs/arena --episodes=2 {_SHORT}",
    "test in tracking": "test runs/deepmimic --episodes=2",
    "test with a sweep": f"test runs/arena --episodes=2 {_SHORT} --sweep=task.ring_radius=3",
    "match": f"match runs/arena still --episodes=2 {_SHORT}",
    "match with roles": f"match policies/roles.npz still --episodes=2 {_SHORT}",
    "tournament": f"tournament runs/ppo still random {TOYS} --episodes=2",
    "exploit": f"exploit runs/ppo {TOYS} --start=victim --steps=1 --episodes=2 --config.num_envs=8"
    " --config.report=False --workdir=out/exploit",
    "render": "render replays/match.npz --out=out/match.png --size=64x64",
    "report": f"report runs/ppo {TOYS} --no_video --episodes=2 --snapshots=2 --out=out/report.html",
    "export": "export runs/arena --out=out/policy.onnx",
    "motion": "motion clips/one.npz --out=out/clip.npz",
    "study": f"{STUDIES['studies/jsonl']} --workdir=studies/jsonl",
    "teach": "teach --config.rounds=1 --config.worlds=1 --config.decisions=2 --config.updates=1 --out=out/guide.npz",
}
"""Commands to run among the release's files. `watch` and `worker` run until they are stopped, so the tests that start
those hold their keys."""


def stop(row):
    """A hook that presses Ctrl-C."""
    if row["step"] % STOP_EVERY == 0:
        os.kill(os.getpid(), signal.SIGINT)


def dohyo(command, status=0):
    """Runs a command line in this process, and returns what it prints with `--json`."""
    arguments = ["dohyo", *shlex.split(command), "--json"]
    with mock.patch.object(sys, "argv", arguments), contextlib.redirect_stdout(io.StringIO()) as printed:
        assert launch.main() == status, command
    return json.loads(printed.getvalue())


def key_paths(value, prefix=""):
    """Every key in some JSON data, at any depth, as in `players[].rating`."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{prefix}[]")}
    if isinstance(value, dict):
        paths = {f"{prefix}.{key}".removeprefix("."): item for key, item in value.items()}
        return set(paths).union(*(key_paths(item, path) for path, item in paths.items()))
    return set()
