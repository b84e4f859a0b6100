"""How an import's time and memory grow: a 120 Hz BVH file's frames, played back and forth for 6 minutes and an hour.

python benchmarks/long_capture.py FILE.bvh
"""

import argparse
import itertools
import json
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    header, motion = re.split(r"Frames:.*\n", parser.parse_args().file.read_text())
    frame_time, *rows = motion.splitlines(keepends=True)
    for minutes in (6, 60):
        with tempfile.TemporaryDirectory() as folder:
            path, count = Path(folder, "long.bvh"), minutes * 60 * 120
            with path.open("w") as file:
                file.write(f"{header}Frames: {count}\n{frame_time}")
                file.writelines(itertools.islice(itertools.cycle(rows[1:] + rows[:0:-1]), count))
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            command = [sys.executable, "-m", "launch", "motion", str(path), f"--out={path.with_suffix('.npz')}"]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(json.dumps({"minutes": minutes, "cpu_seconds": seconds, "peak_gb": after.ru_maxrss / 2**20}), flush=True)


if __name__ == "__main__":
    main()
