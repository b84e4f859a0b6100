"""Dohyo's command line. Run `python launch.py --help`."""

import os
import sys


def main() -> int:
    try:
        # Imported here, so that Ctrl-C during the seconds that JAX takes to load is as quiet as it is later.
        from selfplay.cli.main import run

        return run(sys.argv[1:])
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


if __name__ == "__main__":
    sys.exit(main())
