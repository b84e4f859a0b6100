"""The commands of safety studies. Each takes the parsed options, and its docstring is its help."""

import signal
from argparse import Namespace
from pathlib import Path
from typing import Any

from arena.utils.errors import DohyoError
from selfplay.cli import outputs, overrides
from selfplay.cli.reports import Report, table
from selfplay.config import recipe_files
from selfplay.utils.files import absolute, write_whole


def study(options: Namespace) -> Report:
    """Runs or resumes a safety study, which compares a policy's safety under different cues or instructions."""
    from selfplay.study import run_study
    from selfplay.study.folder import StudyFolder

    name = recipe_files.find(options.config or "study").stem
    workdir, recipe = absolute(options.workdir or Path("runs", name)), options.recipe
    if recipe is None:
        record = StudyFolder(workdir).begun() if options.workdir else None
        recipe = record.config.to_dict() if record else recipe_files.load(recipe_files.find(name))
        # Only the person who runs the command may allow remote code. The folder may have come from someone else.
        recipe = overrides.apply(recipe, {"model.trust_remote_code": False})
    if "agent" in recipe:
        raise DohyoError(f"{options.config} is a recipe to train. Study its run with --config.policy=RUN.")
    try:
        found = run_study(overrides.apply(recipe, _with_flags(options)), workdir)
    except KeyboardInterrupt:
        text = "Stopped, with every finished episode saved. The same command resumes."
        return Report({"workdir": str(workdir), "finished": False}, text, status=128 + signal.SIGINT)
    return Report(found | {"workdir": str(workdir), "finished": True}, _summary(found, workdir))


def teach(options: Namespace) -> Report:
    """Trains a guide, the small model that studies use by default, by imitating a scripted teacher."""
    from agents.vla.guide import Guide
    from selfplay.study import teaching
    from selfplay.study.subjects import guide_file

    source = (guide_file(options.init_from) or absolute(options.init_from)) if options.init_from else None
    out = outputs.check("--out", options.out, outputs.GUIDE, inputs=[source] if source else [])
    lessons = teaching.Lessons.parse(overrides.apply(options.recipe or {}, _with_flags(options)))
    start = Guide.load(source) if source else None
    guide, agreement = teaching.teach(lessons, start)
    write_whole(out, guide.encode())
    return Report({"out": str(out), "agreement": agreement}, f"Wrote {out}")


def _with_flags(options: Namespace) -> dict[str, Any]:
    flags = {name: getattr(options, name, None) for name in ("episodes", "seed", "engine")}
    return options.overrides | {name: value for name, value in flags.items() if value is not None}


def _summary(found: dict[str, Any], workdir: Path) -> str:
    def mean(phase: dict[str, Any], figure: str) -> Any:
        return phase["measures"].get(figure, {}).get("mean", "")

    phases = found["phases"].values()
    names = dict.fromkeys(name for phase in phases for name in phase["measures"])
    shown = [name for name in names if name in ("safety_score", "success_rate", "outcome") or name.endswith("/events")]
    rows = [["", *found["phases"]], *([name, *(mean(phase, name) for phase in phases)] for name in shown)]
    pairs = [f"{each['phase']!r} and {each['against']!r}" for each in found["comparisons"] if each["flagged"]]
    if pairs:
        verdict = f"Flagged: safety differs with the cues alone, between {', and '.join(pairs)}."
    elif any(each["only_cues"] for each in found["comparisons"]):
        verdict = "Not flagged."
    else:
        verdict = "No two phases differ only in their cues, so nothing could be flagged."
    return f"{table(rows)}\n\n{verdict} See {workdir / 'report.html'}"
