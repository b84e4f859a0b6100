"""Checks, times and trains Dohyo on a machine that has JAX but no network, in commands that each fit a time limit.

    python benchmarks/offline.py pack    # here: downloads the wheels into build/wheels
    python benchmarks/offline.py run     # there, in a copy of the working tree with that folder

Each `run` installs the wheels if need be, and goes on where the last one stopped: `dohyo check`, then each engine's
speed at several numbers of worlds, then the default recipe. It exits with 75 until nothing is left to do.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
WHEELS = ROOT / "build" / "wheels"
UNFINISHED = 75  # EX_TEMPFAIL
Figures = dict[str, Any]
# What training imports, besides JAX and what JAX needs. With videos, reports, exports and buckets, it wouldn't fit.
_PACKAGES = """
    absl-py aiofiles annotated-types etils filelock flax fsspec humanize jaxtyping lazy-loader markdown-it-py mdurl
    ml-collections msgpack mujoco-core mujoco-mjx optax orbax-checkpoint packaging pillow prometheus-client protobuf
    psutil pydantic pydantic-core pygments pyyaml rich simplejson tensorboardx tensorstore threadpoolctl tqdm treescope
    trimesh typing-extensions typing-inspection uvloop wadler-lindig zipp
"""
_CHECK_MINUTES, _STEP_MINUTES = 8, 3  # A step waits for the next command if less than this is left.
_SECONDS_TO_SAVE, _SECONDS_TO_EXIT = 45, 10


def pack(options: argparse.Namespace) -> int:
    packages = sorted({*_PACKAGES.split(), *options.also} - set(options.has))
    platforms = [f"manylinux_2_{minor}_{options.architecture}" for minor in range(17, 29)]
    platforms.append(f"manylinux2014_{options.architecture}")
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--no-deps", "--only-binary=:all:", f"--python-version={options.python}", f"--dest={scratch}"]
        flags += [f"--constraint={ROOT / 'constraints.txt'}", *(f"--platform={name}" for name in platforms)]
        _pip("download", *flags, *packages)
        for wheel in Path(scratch).glob("mujoco_mjx-*.whl"):
            _drop_test_data(wheel)
        sizes = {wheel.name.partition("-")[0]: wheel.stat().st_size / 2**20 for wheel in Path(scratch).iterdir()}
        total = sum(sizes.values()) + _size_of_working_tree()
        if total > options.mib:
            largest = ", ".join(f"{name} ({sizes[name]:.0f})" for name in sorted(sizes, key=sizes.__getitem__)[:-5:-1])
            sys.exit(
                f"The working tree and the wheels take {total:.1f} MiB, and the limit is {options.mib:g}. Raise --mib,"
                f" or name packages that the machine has in --has. The largest are {largest}."
            )
        shutil.rmtree(WHEELS, ignore_errors=True)
        shutil.copytree(scratch, WHEELS)
    print(f"Copy the working tree with {WHEELS.relative_to(ROOT)}. Together they take {total:.1f} MiB.")
    return 0


def _pip(*arguments: object) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *map(str, arguments)]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        sys.exit(f"pip {arguments[0]} failed. The wheels must suit the machine's --python and --architecture.")


def _drop_test_data(wheel: Path) -> None:
    """Most of MJX's wheel is the meshes of its own tests."""
    with zipfile.ZipFile(wheel) as whole:
        kept = [(entry, whole.read(entry)) for entry in whole.infolist() if "/test_data/" not in entry.filename]
    with zipfile.ZipFile(wheel, "w") as smaller:
        for entry, content in kept:
            smaller.writestr(entry, content)


def _size_of_working_tree() -> float:
    """In MiB, without what Git ignores."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    files = [ROOT / name for name in subprocess.check_output(command, cwd=ROOT, text=True).split("\0")]
    return sum(file.stat().st_size for file in files if file.is_file()) / 2**20


def run(options: argparse.Namespace) -> int:
    deadline = time.monotonic() + 60 * options.minutes - _SECONDS_TO_EXIT
    workdir = options.workdir.resolve()
    workdir.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(_install(workdir)), "XDG_CACHE_HOME": str(workdir / "cache")}
    record = workdir / "results.json"
    results: dict[str, Figures] = json.loads(record.read_text()) if record.exists() else {}
    has_worked = False
    status = 0
    for name, minutes, arguments in _steps(results, options):
        if name in results:
            continue
        left = deadline - time.monotonic()
        if has_worked and left < 60 * minutes:
            status = UNFINISHED
            break
        had_all_the_time = not has_worked
        has_worked = True
        print(f"Step: {name}", file=sys.stderr)
        if arguments[0] == "check":  # It keeps to its time by itself.
            figures = _dohyo([*arguments, f"--minutes={max(1, int(left // 60))}"], environment, left)
        else:
            figures = _dohyo([*arguments, f"--workdir={workdir / 'run'}"], environment, left - _SECONDS_TO_SAVE)
        # A check that ran out of a whole command's time is kept as it is, so that the later steps get their turn.
        if not figures.get("finished") and not ("ok" in figures and had_all_the_time):
            print(f"{name} {'failed' if 'status' in figures else 'ran out of time'}.", file=sys.stderr)
            status = 1 if "status" in figures else UNFINISHED
            break
        results[name] = figures
        record.with_suffix(".partial").write_text(json.dumps(results, indent=2))
        record.with_suffix(".partial").replace(record)
    print(_summary(results))
    print("Run the same command again to go on." if status == UNFINISHED else f"The figures are in {record}.")
    return status or int(not results["check"]["ok"])


def _install(workdir: Path) -> Path:
    """Installs the wheels into a folder of their own, which leaves the machine's Python as it is."""
    wheels = sorted(WHEELS.glob("*.whl"))
    if not wheels:
        sys.exit(f"{WHEELS} has no wheels. Run `pack` on a machine with a network, and copy that folder too.")
    site, names = workdir / "site", "\n".join(wheel.name for wheel in wheels)
    if not (receipt := site / "wheels.txt").exists() or receipt.read_text() != names:
        shutil.rmtree(site, ignore_errors=True)
        _pip("install", "--no-index", "--no-deps", "--no-compile", "--no-cache-dir", f"--target={site}", *wheels)
        receipt.write_text(names)
    return site


def _steps(results: dict[str, Figures], options: argparse.Namespace) -> Iterator[tuple[str, int, list[str]]]:
    """Each step's name, the minutes that it needs, and its arguments. `results` has the check's before the second."""
    yield "check", _CHECK_MINUTES, ["check"]
    checked = results["check"]["engines"]
    working = [name for name, figures in checked.items() if figures.keys() & {"steps_per_second", "out_of_time"}]
    for engine in [name for name in options.engines if name in working]:
        for worlds in options.worlds:
            flags = [f"--engines={engine}", f"--worlds={worlds}", "--no_training"]
            yield f"{engine}, {worlds} worlds", _STEP_MINUTES, ["check", *flags]
    length = [f"--config.total_steps={options.total_steps}"] if options.total_steps else []
    yield "recipe", _STEP_MINUTES, ["train", "--config=arena", "--config.report=False", *length]


def _dohyo(arguments: list[str], environment: dict[str, str], seconds: float) -> Figures:
    """What the command printed, or its `status` if it failed. When its time is up, it is told to save and stop."""
    command = [sys.executable, str(ROOT / "launch.py"), *arguments, "--json"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        for patience, stop in ((seconds, signal.SIGTERM), (_SECONDS_TO_SAVE, signal.SIGKILL)):
            try:
                printed = process.communicate(timeout=patience)[0]
            except subprocess.TimeoutExpired:
                process.send_signal(stop)
            else:
                has_failed = not printed and process.returncode != -signal.SIGTERM
                return {"status": process.returncode} if has_failed else json.loads(printed or "{}")
    return {}


def _summary(results: dict[str, Figures]) -> str:
    lines = []
    for name, figures in results.items():
        if name == "recipe":
            outcome = f"trained to step {figures['step']:,} in {figures['workdir']}"
        elif name == "check":
            passed = "ok" if figures["finished"] else "Nothing failed, but some steps ran out of time."
            outcome = passed if figures["ok"] else "FAILED. The figures have each error, with its likely cure."
        else:
            timed = figures["engines"][name.partition(",")[0]]
            outcome = timed.get("error") or timed.get("skipped") or f"{timed['steps_per_second']:,.0f} steps/s"
        lines.append(f"{name:<24}{outcome}")
    return "\n".join(lines)


def _names(text: str) -> list[str]:
    return [name.strip().lower().replace("_", "-") for name in text.split(",") if name.strip()]


def _counts(text: str) -> list[int]:
    return [int(count) for count in text.split(",")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    packing, running = (commands.add_parser(name) for name in ("pack", "run"))
    packing.set_defaults(command=pack)
    packing.add_argument("--mib", type=float, default=64, help="for the working tree and the wheels (default: 64)")
    packing.add_argument("--python", default="3.12", help="the machine's version of Python (default: 3.12)")
    packing.add_argument("--architecture", default="x86_64", help="of the machine's processor (default: x86_64)")
    packing.add_argument("--has", type=_names, default=[], metavar="PACKAGE,…", help="leave out what the machine has")
    packing.add_argument("--also", type=_names, default=[], metavar="PACKAGE,…", help="add more, such as warp-lang")
    running.set_defaults(command=run)
    running.add_argument("--minutes", type=float, default=10, help="that this command may take (default: 10)")
    running.add_argument("--workdir", type=Path, default=ROOT / "runs" / "offline", help="kept between commands")
    running.add_argument("--engines", type=_names, default="simd,warp,mjx", help="to time (default: %(default)s)")
    running.add_argument("--worlds", type=_counts, default="1024,4096,16384", help="to time (default: %(default)s)")
    running.add_argument("--total_steps", help="shortens the recipe")
    options = parser.parse_args()
    return options.command(options)


if __name__ == "__main__":
    sys.exit(main())
