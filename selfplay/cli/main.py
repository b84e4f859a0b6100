"""Parses the arguments, runs a command, and prints its result."""

import argparse
import contextlib
import json
import logging
import os
import sys
import traceback
from collections.abc import Iterator, Sequence

from arena.utils.errors import DohyoError, unknown
from selfplay.cli import flags, overrides, training
from selfplay.cli.flagfiles import FlagFiles
from selfplay.config import recipe_files
from selfplay.config.config import Config
from selfplay.utils import compile_cache, devices, hosts

_SWITCHES = ("--json", "--no_video", "--no_training", "--loop", "--no-loop", "--mirror", "--deterministic")
_ON_THE_CPU = ("watch", "render", "export")  # These are often used beside a run, which needs the accelerator.


def run(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    handler = logging.StreamHandler()
    log = logging.getLogger("dohyo")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    flag_files = FlagFiles()
    try:
        options = _parse(arguments, flag_files)
        compile_cache.enable()
        if options.stays_on_cpu:
            devices.stay_on_cpu()
        devices.split_cores()
        with _stdout_to_stderr(), _explaining_files():
            if options.command is training.train:
                hosts.connect()
            # The recipe is loaded first, since it may register a task or a sampler that a run or a policy names.
            options.recipe = recipe_files.load(recipe_files.find(options.config)) if options.config else None
            report = options.command(options)
    except DohyoError as error:
        # JAX adds a note about tracebacks to an error that is raised while it traces, and none is printed here.
        notes = [note for note in getattr(error, "__notes__", ()) if "JAX_TRACEBACK_FILTERING" not in note]
        message = "\n".join([str(error), *notes])
        print(f"error: {message}{flag_files.hint(message)}", file=sys.stderr, flush=True)
        hosts.desert(2)
        return 2
    except (Exception, KeyboardInterrupt):
        if hosts.are_several():
            traceback.print_exc()
        hosts.desert(1)
        raise
    print(json.dumps(report.figures) if options.json else report.text, flush=True)
    return report.status


@contextlib.contextmanager
def _explaining_files() -> Iterator[None]:
    """Reports a file that can't be used, for example for lack of permission, as a user's error."""
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise DohyoError(f"Can't use {error.filename}: {error.strerror}.") from error


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Sends all that hooks and libraries print, even from C++, to standard error. Standard output is for the result."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        with contextlib.suppress(OSError):  # Standard output or standard error is closed.
            stack.callback(os.close, saved := os.dup(1))
            stack.callback(os.dup2, saved, 1)
            os.dup2(2, 1)
        yield


def _parse(arguments: Sequence[str], flag_files: FlagFiles) -> argparse.Namespace:
    words, settings = overrides.extract(list(flag_files.expand(arguments)))
    parser, subparsers = flags.parsers()
    if words[:1] in (["-h"], ["--help"]) or not arguments:
        parser.parse_args(["--help"])
    name = _take_command(words)
    if name not in subparsers:
        raise unknown("command", name, subparsers)
    options, strays = subparsers[name].parse_known_intermixed_args(words)
    if strays and strays[0].startswith("-"):
        known = [f"--{key}" for key in vars(options) if key not in flags.POSITIONAL]
        known += ["--flagfile", *(f"--config.{key}" for key in Config.model_fields)]
        raise unknown("flag", strays[0].partition("=")[0], known)
    if strays:
        subparsers[name].error(f"{name} doesn't take the argument {strays[0]!r}")
    options.overrides = settings
    options.stays_on_cpu = name in _ON_THE_CPU
    return options


def _take_command(words: list[str]) -> str:
    """Removes and returns the first word that is neither a flag nor a flag's value. The default is `train`."""
    for index, word in enumerate(words):
        flag = words[index - 1] if index else ""
        if not word.startswith("-") and (not flag.startswith("-") or "=" in flag or flag in _SWITCHES):
            return words.pop(index)
    return "train"
