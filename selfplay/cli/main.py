"""Parses the arguments, runs a command, and prints its result."""

import argparse
import contextlib
import json
import logging
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from arena.errors import DohyoError, unknown
from selfplay import compile_cache
from selfplay.cli import commands, flagfiles, overrides
from selfplay.config import MAX_EPISODES, MAX_SEED

_POLICY = "a run folder, RUN@STEP, RUN@50%%, a policy file, random, still or pusher"
_EPILOG = "--config.KEY=VALUE overrides a setting, and --flagfile=FILE reads arguments from a file."


def run(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    handler = logging.StreamHandler()
    log = logging.getLogger("dohyo")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        options = _parse(arguments)
        compile_cache.enable()
        # Whatever a library or a user's hook prints, standard output holds only the result.
        with contextlib.redirect_stdout(sys.stderr):
            report = options.command(options)
    except DohyoError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(json.dumps(report.figures) if options.json else report.text)
    return report.status


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, epilog=_EPILOG, **settings)

    def error(self, message: str) -> NoReturn:
        raise DohyoError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    words, settings = overrides.extract(list(flagfiles.expand(arguments)))
    parser, subparsers = _parsers()
    if words[:1] in (["-h"], ["--help"]) or not arguments:
        parser.parse_args(["--help"])
    name = _take_command(words)
    if name not in subparsers:
        raise unknown("command", name, subparsers)
    options, strays = subparsers[name].parse_known_intermixed_args(words)
    if strays and strays[0].startswith("-"):
        flags = [f"--{key}" for key in vars(options) if key not in ("command", "player", "opponent")]
        raise unknown("flag", strays[0].partition("=")[0], [*flags, "--flagfile", *commands.SETTING_FLAGS])
    if strays:
        subparsers[name].error(f"{name} doesn't take the argument {strays[0]!r}")
    options.overrides = settings
    return options


def _take_command(words: list[str]) -> str:
    """Removes the first word that is no flag and no flag's value. Without one, the command is `train`."""
    for index, word in enumerate(words):
        flag = words[index - 1] if index else ""
        if not word.startswith("-") and (not flag.startswith("-") or "=" in flag or flag == "--json"):
            return words.pop(index)
    return "train"


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser(prog="dohyo", description="Teaches simulated humanoids to move and to compete.")
    subparsers = parser.add_subparsers(title="commands", metavar="[COMMAND]")

    def add(command: Callable[..., commands.Report]) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(command.__name__, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        subparser.add_argument("--config", metavar="RECIPE", help="a recipe's file, or the name of a shipped one")
        subparser.add_argument("--json", action="store_true", help="print the result as one JSON object")
        return subparser

    train, test, match = add(commands.train), add(commands.test), add(commands.match)
    train.add_argument("--workdir", metavar="FOLDER", help="where the run is kept (default: runs/RECIPE)")
    train.add_argument("--init_from", metavar="POLICY", help="start a new run from this policy's weights")
    train.add_argument(
        "--hook", metavar="MODULE:FUNCTION", action="append", default=[], help="called with each row of metrics"
    )
    test.add_argument("player", metavar="POLICY", help=_POLICY)
    match.add_argument("player", metavar="A", help=_POLICY)
    match.add_argument("opponent", metavar="B", help="another")
    for playing in (test, match):
        playing.add_argument("--episodes", type=_whole_number(1, MAX_EPISODES), default=100, help="(default: 100)")
        playing.add_argument("--seed", type=_whole_number(0, MAX_SEED), help="(default: 0)")
        playing.add_argument("--engine", help="auto, native, mjx or warp (default: auto)")
        playing.add_argument("--save", metavar="FILE.npz", help="write a replay")
    return parser, dict(subparsers.choices)


def _whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= float(text) <= most and float(text).is_integer():
                return int(float(text))
        raise argparse.ArgumentTypeError(f"it must be a whole number from {least} to {most:,}, not {text!r}")

    return parse
