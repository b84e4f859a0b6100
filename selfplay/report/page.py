"""Lays out a report's page. The template escapes all text, and embeds the pictures and videos."""

import base64
import datetime
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from arena.utils.settings import flatten
from selfplay.report import charts, strength
from selfplay.report.bouts import Findings, Ladder
from selfplay.report.runs import Run
from selfplay.report.titles import short, title

# A metric goes in the first section that has a prefix of it.
_SECTIONS = {
    "endings": ("episode/ended_by/",),
    "learning": ("episode/return", "episode/length", "episode/", "pool/score"),
    "evaluation": ("eval/win_rate", "eval/mean_return", "eval/"),
    "rewards": ("reward/", "shaping"),
    "pool": ("pool/", "exploiter/score", "exploiter/"),
    "variants": ("variant_",),
    "learner": ("agent/",),
    "speed": ("steps_per_second", "wall_seconds", "physics/"),
}


class Chart(NamedTuple):
    title: str
    metric: str
    opponent: str
    svg: bytes


def fill(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parents[1])
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"base64": lambda data: base64.b64encode(data).decode(), "short": short}
    return environment.get_template(template).render(values)


def compose(runs: Sequence[Run], findings: Findings) -> str:
    colours = dict(zip((run.name for run in runs), charts.COLOURS, strict=False))
    return fill(
        "report/page.html",
        colours=colours,
        headlines=[strength.headline(run, findings.ladders) for run in runs],
        summaries=[_summary(run) for run in runs],
        sections=_sections(runs, colours),
        ladders=[(ladder, _rating_chart(ladder, runs, colours)) for ladder in findings.ladders],
        findings=findings,
        settings=_settings(runs),
    )


def _summary(run: Run) -> dict[str, str]:
    config = run.record.config

    def last(metric: str) -> float:
        return run.series[metric][-1, 1] if metric in run.series else 0.0

    step = last("step")
    seconds = last("wall_seconds")
    later = zip(run.stage_names[1:], config.boundaries[1:-1], strict=True)
    return {
        "Stages": ", then ".join([run.stage_names[0], *(f"{name} from step {short(start)}" for name, start in later)]),
        "Steps": short(step) + f" of {short(config.boundaries[-1])}" * bool(step < config.boundaries[-1]),
        "Time": str(datetime.timedelta(seconds=round(seconds))),
        "Steps/s": f"{step / max(seconds, 1e-9):,.0f}",
        "Engine": f"{config.engine} on {run.record.platform}",
        "Last return in training": f"{last('episode/return'):.3g}" if "episode/return" in run.series else "",
    }


def _sections(runs: Sequence[Run], colours: dict[str, str]) -> dict[str, list[Chart]]:
    """The charts of each section, by the section's name."""
    left = sorted({metric for run in runs for metric in run.series})

    def take(prefixes: Sequence[str]) -> Iterator[Chart]:
        for prefix in prefixes:
            for metric in [metric for metric in left if metric.startswith(prefix)]:
                left.remove(metric)
                having = [run for run in runs if metric in run.series]
                lines = [_line(run, colours, run.series[metric]) for run in having]
                yield Chart(title(metric), metric, _opponents(having, metric), charts.draw(lines))

    return {section: list(take(prefixes)) for section, prefixes in _SECTIONS.items()}


def _line(run: Run, colours: dict[str, str], points: np.ndarray) -> charts.Line:
    return charts.Line(colours[run.name], points, run.record.config.boundaries[1:-1], run.stage_names)


def _opponents(runs: Sequence[Run], metric: str) -> str:
    """Names the metric's opponent: once if all runs had the same, and otherwise for each run."""
    each = {run.name: strength.opponent(run, metric) for run in runs}
    if len(set(each.values())) == 1:
        return each[runs[0].name]
    return "; ".join(f"{name}: {opponent or 'No opponent'}" for name, opponent in each.items())


def _rating_chart(ladder: Ladder, runs: Sequence[Run], colours: dict[str, str]) -> Chart:
    rows: dict[str, list[list[float]]] = {}
    for entrant, player in zip(ladder.entrants, ladder.figures["players"], strict=True):
        rows.setdefault(entrant.run, []).append([entrant.step, player["rating"], player["low"], player["high"]])
    lines = [_line(run, colours, np.array(rows[run.name]))._replace(is_split=False) for run in runs if run.name in rows]
    opponent = f"In {ladder.task}, against the other snapshots in the table"
    return Chart("Rating, Elo", "", opponent, charts.draw(lines, (4.8, 3.0)))


def _settings(runs: Sequence[Run]) -> dict[str, dict[str, list[str]]]:
    """Each setting's value in each run, in two tables: those that are the `same` in all, and those that `differ`."""
    records = [run.record for run in runs]
    parents = [each.init_from and each.meaning(each.init_from) for each in records]
    configs = [
        flatten(each.config.to_dict() | {"init_from": name}) for each, name in zip(records, parents, strict=True)
    ]
    tables: dict[str, dict[str, list[str]]] = {"differ": {}, "same": {}}
    for key in dict.fromkeys(key for config in configs for key in config):
        values = [json.dumps(config[key], ensure_ascii=False) if key in config else "" for config in configs]
        tables["same" if len(set(values)) == 1 else "differ"][key] = values
    return tables
