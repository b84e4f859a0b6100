"""Lays a report out. The template escapes every text, and holds pictures and videos as data."""

import base64
import datetime
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from arena.settings import flatten
from selfplay.report import charts
from selfplay.report.bouts import Findings, Ladder
from selfplay.report.runs import Run

# A metric goes in the first section that has a prefix of it.
_SECTIONS = {
    "endings": ("episode/ended_by/",),
    "learning": ("episode/return", "episode/length", "episode/", "pool/score"),
    "evaluation": ("eval/win_rate", "eval/mean_return", "eval/"),
    "rewards": ("reward/", "shaping"),
    "pool": ("pool/", "exploiter/score", "exploiter/"),
    "learner": ("agent/",),
    "speed": ("steps_per_second", "wall_seconds", "physics/"),
}


def fill(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parents[1])
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"base64": lambda data: base64.b64encode(data).decode(), "short": _short}
    return environment.get_template(template).render(values)


def compose(runs: Sequence[Run], findings: Findings) -> str:
    colours = dict(zip((run.name for run in runs), charts.COLOURS, strict=False))
    return fill(
        "report/page.html",
        colours=colours,
        summaries=[_summary(run) for run in runs],
        sections=_sections(runs, colours),
        ladders=[(ladder, _rating_chart(ladder, colours)) for ladder in findings.ladders],
        findings=findings,
        settings=_settings(runs),
    )


def _summary(run: Run) -> dict[str, str]:
    config = run.record.config

    def last(metric: str) -> float:
        return run.series[metric][-1, 1] if metric in run.series else 0.0

    step, seconds = last("step"), last("wall_seconds")
    return {
        "Stages": ", then ".join(config.stage_task(stage)["name"] for stage in range(len(config.stages))),
        "Steps": _short(step) + f" of {_short(config.boundaries[-1])}" * bool(step < config.boundaries[-1]),
        "Time": str(datetime.timedelta(seconds=round(seconds))),
        "Steps/s": f"{step / max(seconds, 1e-9):,.0f}",
        "Engine": f"{config.engine} on {run.record.platform}",
        "Last return": f"{last('episode/return'):.3g}" if "episode/return" in run.series else "",
    }


def _sections(runs: Sequence[Run], colours: dict[str, str]) -> dict[str, list[tuple[str, bytes]]]:
    """Each section's metrics, with their charts."""
    left = sorted({metric for run in runs for metric in run.series})

    def take(prefixes: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        for prefix in prefixes:
            for metric in [metric for metric in left if metric.startswith(prefix)]:
                left.remove(metric)
                having = [run for run in runs if metric in run.series]
                lines = [
                    charts.Line(colours[r.name], r.series[metric], r.record.config.boundaries[1:-1]) for r in having
                ]
                yield metric, charts.draw(lines)

    return {section: list(take(prefixes)) for section, prefixes in _SECTIONS.items()}


def _rating_chart(ladder: Ladder, colours: dict[str, str]) -> bytes:
    rows: dict[str, list[list[float]]] = {}
    for entrant, player in zip(ladder.entrants, ladder.figures["players"], strict=True):
        rows.setdefault(entrant.run, []).append([entrant.step, player["rating"], player["low"], player["high"]])
    return charts.draw([charts.Line(colours[run], np.array(points)) for run, points in rows.items()], (4.8, 3.0))


def _settings(runs: Sequence[Run]) -> dict[str, dict[str, list[str]]]:
    """Each setting's value in each run, for those that are the `same` in all and those that `differ`."""
    configs = [flatten(run.record.config.to_dict() | {"init_from": run.record.init_from}) for run in runs]
    tables: dict[str, dict[str, list[str]]] = {"differ": {}, "same": {}}
    for key in dict.fromkeys(key for config in configs for key in config):
        values = [json.dumps(config[key], ensure_ascii=False) if key in config else "" for config in configs]
        tables["same" if len(set(values)) == 1 else "differ"][key] = values
    return tables


def _short(steps: float) -> str:
    scale, letter = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if steps >= 0.9995 * pair[0]), (1, ""))
    return f"{steps / scale:.3g}{letter}"
