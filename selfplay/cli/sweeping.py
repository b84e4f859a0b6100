"""The command that sweeps. It takes the parsed options, and its docstring is its help."""

import itertools
import math
from argparse import Namespace
from pathlib import Path
from typing import Any

from arena.utils.errors import DohyoError
from selfplay.cli import outputs, overrides
from selfplay.cli.reports import Report, table
from selfplay.config import recipe_files
from selfplay.config.config import Config
from selfplay.utils.files import absolute
from selfplay.utils.signals import Stopped

MAX_SEEDS, MAX_CELLS = 100, 200


def sweep(options: Namespace) -> Report:
    """Trains or resumes a recipe over several seeds and a grid of settings, and compares the points of the grid."""
    from selfplay.sweep import page, runs

    if not options.config:
        raise DohyoError("Name a recipe, as in: dohyo sweep --config=walk --grid agent.learning_rate=3e-4,1e-3")
    root = absolute(options.workdir or Path("runs", f"{recipe_files.find(options.config).stem}-sweep"))
    outputs.check_kind("--workdir", root / "sweep.json", outputs.SWEEP)
    outputs.check_kind("--workdir", root / "sweep.html", outputs.PAGE)
    grid = _grid(options.grid)
    recipe = options.recipe | {"report": False}  # A report can take longer than a short run.
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    cells = [runs.Cell(point, overrides.apply(recipe, options.overrides | point)) for point in points]
    first = Config.parse({"seed": cells[0].recipe.get("seed") or 0}).seed
    try:
        found = runs.sweep(cells, range(first, first + options.seeds), root, options.init_from, options.metric)
    except Stopped as stop:
        return Report({"workdir": str(root), "finished": False}, str(stop), status=128 + stop.signal_number)
    bounds = ["low", "high"] if options.seeds > 1 else []
    rows = [["", found["metric"], *bounds]]
    rows += [[cell[key] for key in ("label", "iqm", *bounds)] for cell in found["cells"]]
    means = f"Interquartile means over {options.seeds} seeds." if bounds else ""
    notes = filter(None, [means, page.caveat(options.seeds), f"See {root / 'sweep.html'}"])
    return Report(found | {"workdir": str(root), "finished": True}, f"{table(rows)}\n\n{' '.join(notes)}")


def _grid(axes: list[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for key, values in (overrides.axis("--grid", axis) for axis in axes):
        if key == "seed":
            raise DohyoError(
                "Seeds aren't part of the grid. Give their number with --seeds, and the first with --config.seed."
            )
        for value in values:
            grid[key] = grid.get(key, []) + [value] * (value not in grid.get(key, []))
    if (count := math.prod(map(len, grid.values()))) > MAX_CELLS:
        raise DohyoError(f"A grid has up to {MAX_CELLS} points, and this one has {count:,}.")
    return grid
