"""The command that checks a machine. It takes the parsed options, and its docstring is its help."""

import collections
import signal
import sys
import textwrap
from argparse import Namespace
from typing import Any

from arena.engines import ENGINE_NAMES
from arena.utils.errors import DohyoError, unknown
from selfplay.check.schedule import check_machine
from selfplay.cli.reports import Report, printable, table


def check(options: Namespace) -> Report:
    """Checks that Dohyo works on this machine: its devices, each engine, training, saving and resuming."""
    if options.config or options.overrides:
        raise DohyoError("The check has tasks of its own, so it takes no --config. See `dohyo check --help`.")
    engines = [] if options.engines is None else [name.strip() for name in options.engines.split(",")]
    for name in engines:
        if name not in ENGINE_NAMES:
            raise unknown("engine", name, ENGINE_NAMES)
    # As an exception, SIGTERM also ends the step's process, which would otherwise go on holding the accelerator.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        figures = check_machine(engines, options.worlds, options.minutes, trains=not options.no_training)
    finally:
        signal.signal(signal.SIGTERM, previous)
    return Report(figures, _describe(figures), status=0 if figures["ok"] else 1)


def _describe(figures: dict[str, Any]) -> str:
    machine = figures["machine"]
    steps = {"machine": machine} | figures["engines"] | {name: figures[name] for name in ("training", "resuming")}
    failed = {name: step for name, step in steps.items() if "error" in step}
    late = [name for name, step in steps.items() if "out_of_time" in step]
    paragraphs = [
        table(_machine_rows(machine), left=2),
        table([[name, *_outcome(step)] for name, step in steps.items()], left=3),
        *(_failure(name, step) for name, step in failed.items()),
        f"{_verdict(list(failed), late)} The check took {figures['seconds']:.0f} s.",
    ]
    return "\n\n".join(paragraphs)


def _verdict(failed: list[str], late: list[str]) -> str:
    if not failed and not late:
        return "Dohyo works on this machine."
    verdict = f"These failed: {', '.join(failed)}." if failed else "Nothing failed."
    if late:
        verdict += (
            f" The time ran out for {', '.join(late)}, as it can on a slow or busy machine. Run the check again, since"
            " what has been compiled is kept, or give it more --minutes."
        )
    return verdict


def _machine_rows(machine: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        ("host", f"{machine['system']}, {machine['cores']} cores, {machine['memory_gb']} GB"),
        *(("nvidia-smi", line) for line in machine.get("nvidia", ())),
        *machine["versions"].items(),
        *machine["environment"].items(),
    ]


def _outcome(step: dict[str, Any]) -> tuple[str, str]:
    if "error" in step:
        return "FAILED", "See below."
    if "skipped" in step:
        return "unfinished" if "out_of_time" in step else "skipped", step["skipped"]
    if "devices" in step:
        return "ok", ", ".join(f"{count} x {kind}" for kind, count in collections.Counter(step["devices"]).items())
    rate = f"{step['steps_per_second']:,.0f} steps/s"
    if "step" in step:
        return "ok", f"{rate} of stand on {step['engine']}, saved at step {step['step']:,}"
    return "ok", (
        f"{rate} of sumo with {step['worlds']:,} worlds on one device, compiled in {step['compile_seconds']:.0f} s,"
        f" {step['difference']:.0e} from C MuJoCo"
    )


def _failure(name: str, step: dict[str, Any]) -> str:
    lines = [f"{name} failed. {step['error']}"]
    if "cure" in step:
        lines.append(f"Likely cure: {step['cure']}")
    if step["output"]:
        lines += ["Its output:", textwrap.indent("\n".join(map(printable, step["output"].splitlines())), "    ")]
    return "\n".join(lines)
