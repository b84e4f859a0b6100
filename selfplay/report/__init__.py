"""Writes a self-contained HTML report about one or more runs."""

import logging
from collections.abc import Sequence
from pathlib import Path

from arena.utils.errors import DohyoError
from selfplay.report.bouts import Judging, judge
from selfplay.report.runs import read_runs
from selfplay.utils.files import PathLike, absolute, write_whole

__all__ = ["Judging", "write_report"]

_log = logging.getLogger("dohyo")


def write_report(
    workdirs: Sequence[PathLike], out: PathLike | None = None, judging: Judging | None = None, video: bool = True
) -> Path:
    """Writes the report to `out`. The default is in the run's folder or, for several runs, the working directory."""
    from selfplay.report.page import compose  # Matplotlib takes a second to import.

    runs = read_runs(workdirs)
    path = absolute(out or (runs[0].folder.report if len(runs) == 1 else "report.html"))
    write_whole(path, compose(runs, judge(runs, judging or Judging(), video)).encode(errors="backslashreplace"))
    return path


def close_run(workdir: Path, engine: str) -> None:
    """Writes the report at the end of training. The run is already saved, so a failure here is only a warning."""
    _log.info("Playing the run's snapshots for its report.")
    try:
        _log.info("Wrote %s", write_report([workdir], judging=Judging(engine=engine)))
    except Exception as error:
        cause = error if isinstance(error, DohyoError) else repr(error)
        _log.warning("The run is saved, but its report failed: %s Try again with `dohyo report`.", cause)
