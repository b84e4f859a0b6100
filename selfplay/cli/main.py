"""Parses the arguments, runs a command, and prints its result."""

import argparse
import contextlib
import json
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from arena.errors import DohyoError, unknown
from selfplay import compile_cache, hosts
from selfplay.cli import flagfiles, overrides, playing, training
from selfplay.cli.reports import Report
from selfplay.config import MAX_EPISODES, MAX_SEED, Config
from selfplay.judging.tournament import MAX_PLAYERS
from selfplay.workers.broker import PASSWORD_VARIABLE

_POLICY = "a run folder, RUN@STEP, RUN@50%%, a policy file, pretrained:NAME, random, still or pusher"
_POSITIONAL = ("command", "player", "players", "opponent")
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
        with _stdout_to_stderr():
            report = options.command(options)
    except DohyoError as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        hosts.desert(2)
        return 2
    except (Exception, KeyboardInterrupt):
        if hosts.are_several():
            traceback.print_exc()
        hosts.desert(1)
        raise
    print(json.dumps(report.figures) if options.json else report.text)
    return report.status


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Whatever a hook or a library prints, from Python or from C++, standard output holds only the result."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        with contextlib.suppress(OSError):  # one of them is closed
            stack.callback(os.close, saved := os.dup(1))
            stack.callback(os.dup2, saved, 1)
            os.dup2(2, 1)
        yield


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
        flags = [f"--{key}" for key in vars(options) if key not in _POSITIONAL]
        flags += ["--flagfile", *(f"--config.{key}" for key in Config.model_fields)]
        raise unknown("flag", strays[0].partition("=")[0], flags)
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

    def add(command: Callable[..., Report]) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(command.__name__, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        subparser.add_argument("--config", metavar="RECIPE", help="a recipe's file, or the name of a shipped one")
        subparser.add_argument("--json", action="store_true", help="print the result as one JSON object")
        return subparser

    commands = (training.train, playing.test, playing.match, playing.tournament, training.exploit, training.worker)
    train, test, match, tournament, exploit, worker = map(add, commands)
    redis = f"redis://HOST:PORT/NUMBER. A password goes in {PASSWORD_VARIABLE}."
    train.add_argument("--workdir", metavar="FOLDER", help="where the run is kept (default: runs/RECIPE)")
    train.add_argument("--init_from", metavar="POLICY", help="start a new run from this policy's weights")
    train.add_argument(
        "--hook", metavar="MODULE:FUNCTION", action="append", default=[], help="called with each row of metrics"
    )
    train.add_argument("--redis", metavar="URL", help=f"take rollouts from workers, through {redis}")
    worker.add_argument("--redis", metavar="URL", required=True, help=redis)
    test.add_argument("player", metavar="POLICY", help=_POLICY)
    match.add_argument("player", metavar="A", help=_POLICY)
    match.add_argument("opponent", metavar="B", help="another")
    tournament.add_argument("players", metavar="POLICY", nargs="+", help=_POLICY)
    tournament.add_argument(
        "--snapshots", metavar="N", type=_whole_number(1, MAX_PLAYERS), default=1, help="enter N from each run"
    )
    tournament.add_argument("--anchor", metavar="POLICY", help="whose rating is 0 (default: the first)")
    tournament.add_argument("--csv", metavar="FILE", help="write the table and the matrix")
    exploit.add_argument("player", metavar="VICTIM", help="a trained policy")
    exploit.add_argument("--steps", type=_whole_number(1, 10**15), default=3_000_000, help="(default: 3e6)")
    exploit.add_argument("--start", default="walker", help="walker, victim or any policy (default: walker)")
    exploit.add_argument("--workdir", metavar="FOLDER", help="where its run is kept (default: runs/exploit-…)")
    for command, episodes in ((test, 100), (match, 100), (tournament, 100), (exploit, 200)):
        count = _whole_number(1, MAX_EPISODES)
        command.add_argument("--episodes", type=count, default=episodes, help="(default: %(default)s)")
        command.add_argument("--seed", type=_whole_number(0, MAX_SEED), help="(default: 0)")
    for command in (test, match, tournament, exploit, worker):
        command.add_argument("--engine", help="auto, native, mjx or warp (default: auto)")
    for command in (test, match):
        command.add_argument("--save", metavar="FILE.npz", help="write a replay")
    return parser, dict(subparsers.choices)


def _whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= float(text) <= most and float(text).is_integer():
                return int(float(text))
        raise argparse.ArgumentTypeError(f"it must be a whole number from {least} to {most:,}, not {text!r}")

    return parse
