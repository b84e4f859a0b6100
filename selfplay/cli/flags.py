"""Defines the flags of each command, and their help."""

import argparse
import contextlib
import re
import textwrap
from collections.abc import Callable
from typing import Any, NoReturn

from agents.policies.beta import MAX_TEMPERATURE, Temperature
from arena.utils.errors import DohyoError
from selfplay.cli import (
    checking,
    describing,
    importing,
    inspecting,
    listing,
    playing,
    showing,
    studying,
    sweeping,
    training,
)
from selfplay.cli.reports import Report, table
from selfplay.config import recipe_files
from selfplay.config.config import MAX_EPISODES, MAX_SEED
from selfplay.evaluation.tournament import MAX_PLAYERS
from selfplay.workers.broker import PASSWORD_VARIABLE

POSITIONAL = ("command", "player", "players", "opponent", "replay", "runs", "file")
_POLICY = "a run folder, RUN@STEP, RUN@50%%, a policy file or an export, pretrained:NAME, random, still or pusher"
_EPILOG = "--config.KEY=VALUE overrides a setting. --flagfile=FILE reads arguments from a file."
_DEFAULT = "(default: %(default)s)"
Add = Callable[[Callable[..., Report]], argparse.ArgumentParser]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, epilog=_EPILOG, **settings)

    def error(self, message: str) -> NoReturn:
        raise DohyoError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Returns the parser of the whole program, and the parser of each command by name."""
    parser = _Parser(prog="dohyo", description="Teaches simulated humanoids to move and to compete.")
    subparsers = parser.add_subparsers(title="commands", metavar="[COMMAND]")

    def add(command: Callable[..., Report]) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(command.__name__, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        subparser.add_argument("--config", metavar="RECIPE", help="a recipe's file, or the name of a shipped one")
        subparser.add_argument("--json", action="store_true", help="print the result as one JSON object")
        return subparser

    for add_commands in (_add_training, _add_sweeping, _add_playing, _add_showing, _add_importing, _add_studying):
        add_commands(add)
    _add_checking(add)
    return parser, dict(subparsers.choices)


def _add_training(add: Add) -> None:
    train = add(training.train)
    train.formatter_class = argparse.RawDescriptionHelpFormatter
    train.epilog = f"{_list_recipes()}\n\n`dohyo config --config=RECIPE` prints a recipe's settings.\n{_EPILOG}"
    add(describing.config)
    add(listing.features)
    exploit = add(training.exploit)
    worker = add(training.worker)
    redis = f"the Redis server, as redis://HOST:PORT/NUMBER. Put its password in {PASSWORD_VARIABLE}."
    train.add_argument("--workdir", metavar="FOLDER", help="where the run is kept (default: runs/RECIPE)")
    train.add_argument("--init_from", metavar="POLICY", help="start a new run from this policy's weights")
    train.add_argument(
        "--hook",
        metavar="MODULE:FUNCTION",
        action="append",
        default=[],
        help="call this function with each row of metrics",
    )
    train.add_argument("--wandb", metavar="[ENTITY/]PROJECT", help="also log to Weights & Biases")
    train.add_argument("--redis", metavar="URL", help=f"take rollouts from workers through {redis}")
    exploit.add_argument("player", metavar="VICTIM", help="the trained policy to attack")
    exploit.add_argument(
        "--steps",
        type=_whole_number(1, 10**15),
        default=3_000_000,
        help="the steps that the adversary trains for (default: 3e6)",
    )
    exploit.add_argument(
        "--start", default="walker", help="the adversary's first policy: walker, victim or any policy (default: walker)"
    )
    exploit.add_argument(
        "--workdir", metavar="FOLDER", help="where the adversary's run is kept (default: runs/exploit-…)"
    )
    _add_play_flags(exploit, episodes=200)
    worker.add_argument("--redis", metavar="URL", required=True, help=redis)
    _add_engine_flag(worker)


def _list_recipes() -> str:
    summaries = table(list(recipe_files.summaries().items()), left=2)
    return f"recipes:\n{textwrap.indent(summaries, '  ')}"


def _add_sweeping(add: Add) -> None:
    sweep = add(sweeping.sweep)
    sweep.add_argument(
        "--grid",
        metavar="KEY=VALUE,…",
        action="append",
        default=[],
        help="a setting and the values to try (can be repeated)",
    )
    sweep.add_argument(
        "--seeds",
        metavar="N",
        type=_whole_number(1, sweeping.MAX_SEEDS),
        default=5,
        help=f"the seeds for each point of the grid {_DEFAULT}",
    )
    sweep.add_argument(
        "--metric",
        help="the metric to compare (default: eval/win_rate, or else eval/mean_return, or else episode/return)",
    )
    sweep.add_argument("--workdir", metavar="FOLDER", help="where the runs are kept (default: runs/RECIPE-sweep)")
    sweep.add_argument("--init_from", metavar="POLICY", help="start every run from this policy's weights")


def _add_playing(add: Add) -> None:
    test, match, tournament = map(add, (playing.test, playing.match, playing.tournament))
    test.add_argument("player", metavar="POLICY", help=_POLICY)
    varied = "mass, friction, gains, push, noise, delay or any task.KEY"
    test.add_argument("--sweep", metavar="KEY=VALUE,…", help=f"test at each of several values of {varied}")
    test.add_argument("--plot", metavar="FILE.png", help="plot the results of --sweep as PNG, SVG or PDF")
    match.add_argument("player", metavar="A", help=_POLICY)
    match.add_argument("opponent", metavar="B", help="its opponent, named in the same way")
    tournament.add_argument("players", metavar="POLICY", nargs="+", help=_POLICY)
    tournament.add_argument(
        "--snapshots",
        metavar="N",
        type=_whole_number(1, MAX_PLAYERS),
        default=1,
        help="enter N snapshots from each run",
    )
    tournament.add_argument("--anchor", metavar="POLICY", help="the policy whose rating is 0 (default: the first)")
    tournament.add_argument("--csv", metavar="FILE", help="write the ratings and the scores as CSV")
    for command in (test, match):
        command.add_argument("--save", metavar="FILE.npz", help="write a replay of the episodes")
    for command in (test, match, tournament):
        _add_play_flags(command, episodes=100)


def _add_showing(add: Add) -> None:
    render, report, watch, export = map(add, (showing.render, showing.report, showing.watch, showing.export))
    render.add_argument("replay", metavar="REPLAY.npz", help="a replay from `match --save`, or a motion clip")
    render.add_argument("--out", metavar="FILE", help="an .mp4, a .gif, or a .png of stills (default: REPLAY.mp4)")
    render.add_argument(
        "--episodes", type=_whole_number(1, MAX_EPISODES), default=5, help=f"the most episodes to draw {_DEFAULT}"
    )
    render.add_argument(
        "--first", type=_whole_number(0, MAX_EPISODES), default=0, help=f"the first episode to draw {_DEFAULT}"
    )
    render.add_argument(
        "--size", metavar="WIDTHxHEIGHT", type=_size, default="640x360", help=f"the size in pixels {_DEFAULT}"
    )
    render.add_argument(
        "--camera",
        default="side",
        help=f"side, behind, top, AZIMUTH,ELEVATION[,DISTANCE], or the name of a camera of the scene {_DEFAULT}",
    )
    render.add_argument("--caption", metavar="TEXT", default="", help="a text to show at the bottom of every picture")
    report.add_argument("runs", metavar="RUN", nargs="+", help="a run folder, or several to compare")
    report.add_argument(
        "--out",
        metavar="FILE.html",
        help="the page to write (default: RUN/report.html, or report.html for several runs)",
    )
    report.add_argument(
        "--snapshots",
        metavar="N",
        type=_whole_number(2, 40),
        default=8,
        help=f"the number of snapshots to rate {_DEFAULT}",
    )
    report.add_argument("--no_video", action="store_true", help="leave out the videos, which take the longest")
    _add_play_flags(report, episodes=16)
    watch.add_argument(
        "players", metavar="POLICY", nargs="*", help=f"red, blue, and further policies to offer. Each is {_POLICY}"
    )
    watch.add_argument(
        "--port",
        type=_whole_number(0, 65_535),
        default=8080,
        help=f"the port to serve on, or the next free one after it {_DEFAULT}",
    )
    _add_play_flags(watch)
    export.add_argument("player", metavar="POLICY", help="a trained policy")
    export.add_argument("--out", metavar="FILE.onnx", default="policy.onnx", help=f"the file to write {_DEFAULT}")
    export.add_argument(
        "--format",
        type=str.lower,
        choices=("dohyo", "beyondmimic"),
        default="dohyo",
        help=f"beyondmimic is for a robot's deployment code {_DEFAULT}",
    )
    export.set_defaults(engine=None, seed=None)


def _add_importing(add: Add) -> None:
    motion = add(importing.motion)
    kinds = "a capture, a robot's motion, a folder, a data set in YAML, a replay, a clip, or generated:NAME"
    motion.add_argument("file", metavar="FILE", help=kinds)
    motion.add_argument("--out", metavar="FILE.npz", help="write the imported clip")
    motion.add_argument("--preview", metavar="FILE.mp4", help="draw the imported clip as an MP4, a GIF or a PNG")
    motion.add_argument("--start", metavar="SECONDS", type=float, help="leave out everything before this time")
    motion.add_argument("--end", metavar="SECONDS", type=float, help="leave out everything after this time")
    motion.add_argument(
        "--loop", action=argparse.BooleanOptionalAction, help="whether the clip loops (default: as the file says)"
    )
    motion.add_argument("--mirror", action="store_true", default=None, help="swap left and right")
    motion.add_argument("--up", help="a capture's up axis, such as y or -z (default: detected)")
    motion.add_argument(
        "--joints", metavar="PART=NAME,…", help="a capture's joint for each named part (default: detected)"
    )
    motion.add_argument("--skeleton", metavar="FILE.asf", help="an AMC file's skeleton (default: the one beside it)")
    motion.add_argument("--fps", type=float, help="the frame rate of a CSV file (default: 30) or an AMC file (120)")
    motion.add_argument("--quaternion", help="xyzw or wxyz, in a robot's motion (default: worked out)")
    motion.add_argument(
        "--joint-order", help="depth-first, breadth-first or NAME,…, in a robot's motion (default: worked out)"
    )
    for name in ("episode", "player"):
        motion.add_argument(
            f"--{name}", type=_whole_number(0, MAX_EPISODES), help=f"the {name} to take from a replay (default: 0)"
        )
    motion.set_defaults(engine=None, seed=None)
    robot = add(inspecting.robot)
    robot.add_argument("file", metavar="FILE", help="an MJCF or URDF file, or package://NAME/PATH")
    robot.add_argument("--out", metavar="FILE.png", help="the picture to write (default: NAME_robot.png)")


def _add_studying(add: Add) -> None:
    study, teach = map(add, (studying.study, studying.teach))
    study.add_argument("--workdir", metavar="FOLDER", help="where the study is kept (default: runs/RECIPE)")
    study.add_argument(
        "--episodes", type=_whole_number(1, MAX_EPISODES), help="the episodes in each phase (default: the recipe's)"
    )
    teach.add_argument("--out", metavar="FILE.npz", default="guide.npz", help=f"the file to write {_DEFAULT}")
    teach.add_argument(
        "--init_from", metavar="GUIDE", help="start from this guide, which is a file or pretrained:guide"
    )
    for command in (study, teach):
        command.add_argument("--seed", type=_whole_number(0, MAX_SEED), help="the random seed (default: 0)")
        _add_engine_flag(command)


def _add_checking(add: Add) -> None:
    check = add(checking.check)
    check.add_argument("--engines", metavar="NAME,…", help="check only these of simd, warp, mjx and native")
    check.add_argument(
        "--worlds",
        type=_whole_number(1, 2**18),
        help="the worlds to time each engine with (default: 4,096 on an accelerator, 128 on a CPU)",
    )
    check.add_argument(
        "--minutes",
        type=_whole_number(1, 24 * 60),
        help="the most time to take (default: 8 on an accelerator, 3 on a CPU)",
    )
    check.add_argument("--no_training", action="store_true", help="leave out training, saving and resuming")


def _add_play_flags(command: argparse.ArgumentParser, episodes: int | None = None) -> None:
    if episodes:
        command.add_argument(
            "--episodes",
            type=_whole_number(1, MAX_EPISODES),
            default=episodes,
            help=f"the episodes to play, in a game for each pair {_DEFAULT}",
        )
    command.add_argument("--seed", type=_whole_number(0, MAX_SEED), help="the random seed (default: 0)")
    _add_engine_flag(command)
    sampling = command.add_argument_group(
        "how policies choose their actions", "Use one of these flags, with one value for all policies or one for each."
    ).add_mutually_exclusive_group()
    sampling.add_argument(
        "--deterministic", action="store_true", help="play the most likely action, as --beta=1 does (the default)"
    )
    sampling.add_argument(
        "--temperature",
        metavar="T[,T…]",
        type=_temperatures,
        help="sample, with the trained standard deviation multiplied by T, or the logits divided by T",
    )
    sampling.add_argument(
        "--beta",
        metavar="B[,B…]",
        type=_betas,
        default=[1.0],
        help="1 plays the most likely action, 0.5 samples as in training, 0 samples uniformly, and -1 plays the least"
        " likely discrete action",
    )


def _add_engine_flag(command: argparse.ArgumentParser) -> None:
    command.add_argument("--engine", help="the physics engine: auto, simd, native, mjx or warp (default: auto)")


def _whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= float(text) <= most and float(text).is_integer():
                return int(float(text))
        raise argparse.ArgumentTypeError(f"it must be a whole number from {least} to {most:,}, not {text!r}")

    return parse


def _betas(text: str) -> list[float]:
    with contextlib.suppress(ValueError):
        if all(-1 <= beta <= 1 for beta in map(float, text.split(","))):
            return [float(beta) for beta in text.split(",")]
    raise argparse.ArgumentTypeError(f"it takes numbers from -1 to 1, as in 0.5 or 1,0.5, not {text!r}")


def _temperatures(text: str) -> list[Temperature]:
    with contextlib.suppress(ValueError, DohyoError):
        return [Temperature(float(part)) for part in text.split(",")]
    raise argparse.ArgumentTypeError(f"it takes numbers from 0 to {MAX_TEMPERATURE}, as in 0.5 or 0,1, not {text!r}")


def _size(text: str) -> tuple[int, int]:
    if sides := re.fullmatch(r"\s*(\d{1,6})\s*[x×,]\s*(\d{1,6})\s*", text, re.IGNORECASE):
        return int(sides[1]), int(sides[2])
    raise argparse.ArgumentTypeError(f"it must be a width and a height in pixels, as in 1280x720, not {text!r}")
