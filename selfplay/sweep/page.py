"""Writes a sweep's table and curves, as JSON and as one HTML file."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np

from selfplay.files import write_whole
from selfplay.report import charts
from selfplay.report.page import fill

FEW_SEEDS = 5


def write_report(root: Path, found: dict[str, Any]) -> None:
    """A chart takes as many cells as there are colours."""
    coloured, most = zip(itertools.cycle(charts.COLOURS), found["cells"]), len(charts.COLOURS)
    lines = [charts.Line(colour, np.array(cell["curve"])) for colour, cell in coloured]
    pictures = [charts.draw(lines[start : start + most], (7, 3.5)) for start in range(0, len(lines), most)]
    few = len(found["seeds"]) < FEW_SEEDS
    page = fill("sweep/page.html", title=root.name, found=found, lines=lines, pictures=pictures, few=few)
    write_whole(root / "sweep.json", json.dumps(found, default=str).encode())
    write_whole(root / "sweep.html", page.encode(errors="backslashreplace"))
