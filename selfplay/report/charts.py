"""Draws charts as SVG."""

import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c6d31", "#7b5cd6", "#888888")
_POINTS = 150
_STAGE_COLOUR = "#555555"
_STYLE = {
    "font.size": 8,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eeeeee",
}


class Line(NamedTuple):
    colour: str
    points: np.ndarray
    """Rows of step and value. With an interval, each row also has its low and its high end."""
    breaks: Sequence[int] = ()
    """The steps after which another stage begins."""
    stages: Sequence[str] = ()
    """The stages' names, of which there is one more than there are breaks."""
    is_split: bool = True
    """Whether the line has a gap at each break, because values from different stages can't be compared."""


def draw(lines: Sequence[Line], size: tuple[float, float] = (3.6, 2.0)) -> bytes:
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(size)
        axes = figure.add_axes((0.55 / size[0], 0.25 / size[1], 1 - 0.7 / size[0], 1 - 0.45 / size[1]))
        for line in lines:
            for step, value, *interval in _stretches(line):
                axes.plot(step, value, color=line.colour, linewidth=1.3, marker="." if len(step) < 30 else None)
                if interval:
                    axes.fill_between(step, *interval, color=line.colour, alpha=0.15, linewidth=0)
        _mark_stages(axes, lines)
        axes.set_xlim(left=0)
        axes.locator_params(nbins=5)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        return _svg(figure)


def intervals(rows: np.ndarray) -> bytes:
    """Draws a dot and a bar for each row of mean, low and high. The rows go from the top down, in `COLOURS`."""
    with matplotlib.style.context(["default", _STYLE]):
        height = 0.35 + 0.2 * len(rows)
        axes = (figure := Figure((3.6, height))).add_axes((0.04, 0.25 / height, 0.92, 1 - 0.3 / height))
        for index, ((mean, *ends), colour) in enumerate(zip(rows, itertools.cycle(COLOURS))):
            axes.plot(ends, [index] * 2, color=colour, linewidth=2)
            axes.plot(mean, index, "o", color=colour, markersize=5)
        axes.set(yticks=[], ylim=(len(rows) - 0.5, -0.5))
        axes.locator_params("x", nbins=5)
        return _svg(figure)


def responses(setting: str, curves: Mapping[str, Sequence[tuple[Any, ...]]], kind: str) -> bytes:
    """Draws a panel for each curve. A curve's rows hold a value of `setting`, a mean and an interval.

    `kind` is the suffix of the image format.
    """
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure((3.2 * len(curves), 2.6), layout="constrained")
        for axes, (name, rows) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
            are_numbers = all(isinstance(row[0], int | float) for row in rows)
            places, means, lows, highs = zip(*(sorted(rows) if are_numbers else rows), strict=True)
            places = places if are_numbers else tuple(map(str, places))
            axes.plot(places, means, "o-", color=COLOURS[0], linewidth=1.3, markersize=4)
            axes.fill_between(places, lows, highs, color=COLOURS[0], alpha=0.15, linewidth=0)
            axes.set(xlabel=setting, title=name)
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=150)
        return buffer.getvalue()


def _mark_stages(axes: Axes, lines: Sequence[Line]) -> None:
    """Draws a dashed line at each change of stage. If all runs change at the same steps, it names the stages."""
    are_alike = len({(tuple(line.breaks), tuple(line.stages)) for line in lines}) == 1
    for line in lines[:1] if are_alike else lines:
        for boundary in line.breaks:
            axes.axvline(boundary, color=_STAGE_COLOUR if are_alike else line.colour, linewidth=0.9, linestyle="--")
    if are_alike and lines[0].breaks:
        end = max(line.points[-1, 0] for line in lines)
        above = axes.get_xaxis_transform()
        for start, name in zip([0, *lines[0].breaks], lines[0].stages, strict=False):
            if start < end:
                axes.text(start, 1.02, f" {name}", transform=above, color=_STAGE_COLOUR, va="bottom")


def _svg(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return buffer.getvalue()


def _stretches(line: Line) -> Iterator[np.ndarray]:
    """Yields the columns of each stage's points. If there are many points, neighbours are averaged."""
    for points in np.split(
        line.points, np.searchsorted(line.points[:, 0], line.breaks, side="right") if line.is_split else []
    ):
        if len(points):
            yield np.transpose([chunk.mean(axis=0) for chunk in np.array_split(points, min(len(points), _POINTS))])
