"""Each stage's time and peak memory on `transgnn example`, beside a tenth of the size."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from benchmarks.machine import describe

STAGES = ("ingest", "preprocess", "train", "export")
SETTINGS = ("memory.host=3GiB", "model.hidden=32", "train.epochs=1", "train.device=cpu")


def measure(*arguments: str) -> list[float]:
    return measure_python("-m", "transgnn", *arguments)


def measure_python(*arguments: str) -> list[float]:
    """Run Python. Return its seconds, and all its processes' peak anonymous and resident GiB."""
    started, anonymous, resident = time.monotonic(), 0, 0
    process = psutil.Popen([sys.executable, *arguments], stdout=sys.stderr)
    family, looked = [process], started
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            if time.monotonic() - looked > 1:
                family, looked = [process, *process.children(recursive=True)], time.monotonic()
            memories = [each.memory_info() for each in family]
            resident = max(resident, sum(memory.rss for memory in memories))
            anonymous = max(anonymous, sum(memory.rss - memory.shared for memory in memories))
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return [time.monotonic() - started, anonymous / 2**30, resident / 2**30]


def run(nodes: int, options: argparse.Namespace) -> dict[str, list[float]]:
    """Return each stage's figures. The search's time is apart from the rest of preprocessing."""
    with tempfile.TemporaryDirectory() as folder:
        measure("example", folder, f"--nodes={nodes}", "--degree=20", f"--features={options.width}")
        settings = (f"{folder}/config.yaml", *SETTINGS, *options.overrides)
        found = {}
        for stage in STAGES:
            seconds, *memory = measure(stage, *settings)
            if stage == "preprocess":
                for manifest in Path(folder).glob("run/prepared/samples-*/manifest.json"):
                    found["search"] = [json.loads(manifest.read_text())["seconds"], *memory]
                    seconds -= found["search"][0]
            found[stage] = [seconds, *memory]
            print(f"{nodes:,} nodes, {stage}:", found[stage], file=sys.stderr, flush=True)
        metrics = json.loads(Path(folder, "run", "metrics.json").read_text())
        print(f"{nodes:,} nodes:", metrics["samples"], metrics["test"], flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000_000)
    parser.add_argument("--width", type=int, default=128, help="of the features")
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    options = parser.parse_args()
    print(describe(torch.device("cpu")))
    run(3000, options)  # compiles the kernels, which would flatter the ratios
    small, large = run(options.nodes // 10, options), run(options.nodes, options)
    print(f"Each cell has {options.nodes // 10:,} nodes, then {options.nodes:,}.")
    print(
        "| Stage | Seconds | Ratio | Peak anonymous GiB | With mapped files |\n" + "|---" * 5 + "|"
    )
    for stage in large:
        seconds, *memory = zip(small[stage], large[stage], strict=True)
        cells = ["{:,.0f}; {:,.0f}".format(*seconds), f"{seconds[1] / seconds[0]:.1f}"]
        cells += ["{:.2f}; {:.2f}".format(*pair) for pair in memory]
        print(f"| {stage} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
