"""Writes a sweep's table and curves, as JSON and as one HTML file."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np

from selfplay.report import charts
from selfplay.report.page import fill
from selfplay.utils.files import write_whole


def caveat(seeds: int) -> str:
    """A warning about intervals from this many seeds. It is empty if there are enough."""
    if seeds == 1:
        return "One seed gives no interval. Add more with --seeds."
    if seeds < 10:
        return "So few seeds can miss a kind of run that is rare, such as one that fails. Add more with --seeds."
    return ""


def write_report(root: Path, found: dict[str, Any]) -> None:
    """Writes `sweep.json` and `sweep.html`. Each chart shows as many cells as there are colours."""
    coloured = zip(itertools.cycle(charts.COLOURS), found["cells"])
    most = len(charts.COLOURS)
    lines = [charts.Line(colour, np.array(cell["curve"], float)) for colour, cell in coloured]
    pictures = [charts.draw(lines[start : start + most], (7, 3.5)) for start in range(0, len(lines), most)]
    note = caveat(len(found["seeds"]))
    page = fill("sweep/page.html", title=root.name, found=found, lines=lines, pictures=pictures, note=note)
    write_whole(root / "sweep.json", json.dumps(found, default=str).encode())
    write_whole(root / "sweep.html", page.encode(errors="backslashreplace"))
