"""Two workers teach `stand` through a `redis-server` on loopback.

    python benchmarks/workers.py

It exits with 1 unless the policy then stays up in 90% of episodes.
"""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from selfplay.store.logs import read_rows
from selfplay.workers.broker import PASSWORD_VARIABLE

DOHYO = [sys.executable, str(Path(__file__).parents[1] / "launch.py")]


def main() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ[PASSWORD_VARIABLE], redis = secrets.token_hex(), f"--redis=redis://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        settings, run = Path(scratch, "redis.conf"), Path(scratch, "run")
        settings.write_text(f'bind 127.0.0.1\nport {port}\nsave ""\nrequirepass {os.environ[PASSWORD_VARIABLE]}\n')
        for command in (["redis-server", str(settings)], [*DOHYO, "worker", redis], [*DOHYO, "worker", redis]):
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL)).kill)
        subprocess.run(
            [*DOHYO, "--config=stand", f"--workdir={run}", "--config.report=False", redis],
            stdout=sys.stderr,
            check=True,
        )
        result = json.loads(subprocess.check_output([*DOHYO, "test", str(run), "--seed=1000", "--json"]))
        rows = list(read_rows(run / "metrics.jsonl"))
    dropped = sum(value for row in rows for name, value in row.items() if name.startswith("workers/dropped/"))
    lag, workers = (sum(row[f"workers/{name}"] for row in rows) / len(rows) for name in ("lag", "count"))
    print(f"{rows[-1]['step']:,} steps in {rows[-1]['wall_seconds']:.0f} s, with {dropped:.0f} rollouts dropped.")
    print(f"On average an update drew on {workers:.1f} workers, whose policy was {lag:.1f} updates old.")
    print(f"The policy stays up in {result['success_rate']:.0%} of {result['num_eps']} episodes.")
    return 0 if result["success_rate"] >= 0.9 else 1


if __name__ == "__main__":
    sys.exit(main())
