"""Each stage's time and peak memory on `transgnn example`, at two sizes."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import torch

from benchmarks.machine import describe

STAGES = ("ingest", "preprocess", "train", "export")


def measure(*arguments: str) -> tuple[float, float, float]:
    """Run a command. Return its seconds, and its peak GiB with and without mapped files."""
    started, resident, private = time.monotonic(), 0, 0
    process = psutil.Popen([sys.executable, "-m", "transgnn", *arguments], stdout=sys.stderr)
    while process.poll() is None:
        memory = process.memory_info()
        resident = max(resident, memory.rss)
        private = max(private, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return time.monotonic() - started, resident / 2**30, private / 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    options = parser.parse_args()
    print(describe(torch.device("cpu")))
    print("| Nodes | Stage | Seconds | Peak GiB | Without mapped files |\n|---|---|---|---|---|")
    for nodes in options.nodes:
        with tempfile.TemporaryDirectory() as folder:
            measure("example", folder, f"--nodes={nodes}", "--degree=20", "--features=100")
            for stage in STAGES:
                settings = ("train.epochs=1", "train.device=cpu", *options.overrides)
                seconds, resident, private = measure(stage, f"{folder}/config.yaml", *settings)
                row = f"| {nodes:,} | {stage} | {seconds:.0f} | {resident:.2f} | {private:.2f} |"
                print(row, flush=True)
            metrics = json.loads(Path(folder, "run", "metrics.json").read_text())
            print(nodes, "nodes:", metrics["samples"], metrics["test"], file=sys.stderr)


if __name__ == "__main__":
    main()
