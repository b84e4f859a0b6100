"""The `dohyo` command. It has a name of its own, since many projects have a `launch.py` that would be found first."""

import importlib.util
import os
import sys
from pathlib import Path

_PACKAGES = ("agents", "arena", "selfplay")


def main() -> int:
    if impostor := _find_impostor():
        print(
            f"error: {impostor} hides Dohyo's package of that name. Rename it, or take its folder off Python's path.",
            file=sys.stderr,
        )
        return 2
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


def _find_impostor() -> Path | None:
    """Another project's module that Python would import in the place of one of Dohyo's packages."""
    home = Path(__file__).parent
    for name in _PACKAGES:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and not Path(spec.origin).samefile(home / name / "__init__.py"):
            return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
    return None


if __name__ == "__main__":
    sys.exit(main())
