"""Runs one measurement in a process of its own: `python -m benchmarks.contenders MODULE:FUNCTION JSON`."""

import contextlib
import json
import pkgutil
import resource
import sys

if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        figures = pkgutil.resolve_name(f"benchmarks.contenders.{sys.argv[1]}")(**json.loads(sys.argv[2]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps(figures | {"peak_memory_gb": peak / 1e9}))
