"""Runs one step of a check for `isolation.call`, and writes its figures to a file."""

import faulthandler
import json
import pkgutil
import signal
import sys
import time
import traceback
from pathlib import Path

from arena.utils.errors import DohyoError
from selfplay.utils import compile_cache, devices

if __name__ == "__main__":
    function, arguments, deadline, result = json.loads(sys.argv[1])
    faulthandler.register(signal.SIGUSR1, chain=True)
    # This shows how far a step got, and ends it even if the check itself is gone by then.
    faulthandler.dump_traceback_later(max(deadline - time.time(), 0.001), exit=True)
    compile_cache.enable()
    devices.split_cores()
    try:
        figures = pkgutil.resolve_name(function)(**arguments)
    except DohyoError as error:
        figures = {"error": str(error)}
    except Exception as error:
        traceback.print_exc()
        figures = {"error": f"{type(error).__name__}: {error}", "is_unexpected": True}
    Path(result).write_text(json.dumps(figures))
