"""Dohyo's command line. Run `python launch.py --help`."""

import sys

from dohyo_cli import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
