"""Compare a call with spawning the binary. Fails if a call costs over 5 ms more.

CONFINE_BIN=/path/to/confine PYTHONPATH=src python3 bench.py
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time

from confine_sandbox import run, run_async

ROUNDS = 200
BUDGET_MS = 5


def main(root: str, loop: asyncio.AbstractEventLoop) -> int:
    bare = [os.environ["CONFINE_BIN"], "run", "--json", "--root", root, "true"]
    ways = {
        "spawn": lambda: subprocess.run(bare, input=b"", capture_output=True).returncode == 0,
        "run": lambda: run(["true"], root=root).status == "ok",
        "run_async": lambda: loop.run_until_complete(run_async(["true"], root=root)).status == "ok",
    }
    samples: dict[str, list[float]] = {name: [] for name in ways}
    # The ways take turns, so that a change in the host's load falls on all alike.
    for _ in range(ROUNDS):
        for name, way in ways.items():
            began = time.perf_counter()
            if not way():
                sys.exit(f"{name}: the command failed")
            samples[name].append((time.perf_counter() - began) * 1000)
    medians = {name: statistics.median(times) for name, times in samples.items()}
    for name, median in medians.items():
        print(f"{name:10}{median:7.2f} ms {median - medians['spawn']:+6.2f}")
    return int(max(medians.values()) - medians["spawn"] > BUDGET_MS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(folder, asyncio.new_event_loop()))
