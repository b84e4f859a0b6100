"""The result of a command, and the formatting of its figures as a table or as CSV."""

import csv
import io
from collections.abc import Sequence
from typing import Any, NamedTuple


class Report(NamedTuple):
    """A command's result: the `figures` that `--json` prints, the `text` printed otherwise, and the exit `status`."""

    figures: dict[str, Any]
    text: str
    status: int = 0


def table(rows: Sequence[Sequence[Any]], left: int = 1) -> str:
    """Formats rows as columns. The first `left` columns are left-aligned, and control characters are escaped."""
    cells = [[printable(f"{cell:.4g}" if isinstance(cell, float) else str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ((f"{cell:{'<' if i < left else '>'}{widths[i]}}" for i, cell in enumerate(row)) for row in cells)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def to_csv(rows: Sequence[Sequence[Any]]) -> bytes:
    """Encodes rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer, risky = io.StringIO(), tuple("=+-@\t\r")
    csv.writer(buffer).writerows(
        [f"'{c}" if isinstance(c, str) and c.startswith(risky) else c for c in r] for r in rows
    )
    return buffer.getvalue().encode(errors="backslashreplace")


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
