"""Time whole processes, as a user starts them."""

import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import transgnn

TRANSGNN = (sys.executable, "-m", "transgnn")

# Every stage of the paper's pipeline, and nothing beside it.
NETWORK_ALONE = (
    "samples.k=16",
    "features.labels=false",
    "task={baselines: false, calibrate: false}",
)


def example_tables(folder: Path, nodes: int) -> list[str]:
    """Write `transgnn example`, and return the settings that name its tables."""
    transgnn.example(folder, nodes=nodes)
    return [f"data.{table}.path={folder / table}.csv" for table in ("nodes", "edges")]


def wall_seconds(commands: Sequence[Sequence[str]], environment: Mapping[str, str]) -> float:
    """Start the commands together, and return when the last one ended."""
    started = time.perf_counter()
    with ExitStack() as stack:
        running = [
            stack.enter_context(
                subprocess.Popen(
                    command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
                )
            )
            for command in commands
        ]
        for process in running:
            said = process.communicate()[1].decode()
            if process.returncode:
                raise SystemExit(f"{process.args!r} failed:\n{said}")
    return time.perf_counter() - started
