"""The folder for what Dohyo can work out again, but would rather not."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Makes the folder and returns it. It raises `OSError` if it can't, or `RuntimeError` if there is no home."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dohyo")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
