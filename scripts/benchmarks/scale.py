"""Each stage's time, memory and disk in a run on `transgnn example`, and at a tenth of the size."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import torch

import transgnn
from benchmarks.commands import NETWORK_ALONE, TRANSGNN
from benchmarks.following import stages_of
from benchmarks.machine import describe
from transgnn.ingest.example import CONFIG, tables

SETTINGS = ("memory.host=3GiB", "model.hidden=32", "train.epochs=1", "train.device=cpu")
# A little over 50M nodes, so that a billion edges are left when the repeats are merged.
LARGEST = {"nodes": 50_100_000, "width": 8, "parquet": True, "only": True}
NARROW = ("memory.host=8GiB", "model.kind=gat", "model.hidden=16", "data.nodes.precision=float16")
HERE, WHOLE, GIB = Path(__file__).parents[2], "whole run", 2**30


@dataclass
class Figures:
    seconds: float = 0
    # Peaks, in GiB. The disk has the inputs, the results and TMPDIR.
    anonymous: float = 0
    resident: float = 0
    disk: float = 0

    def add(self, other: "Figures") -> None:
        self.seconds += other.seconds
        for key in ("anonymous", "resident", "disk"):
            setattr(self, key, max(getattr(self, key), getattr(other, key)))


class Watcher:
    """The peaks of a process with its children, and of a folder."""

    def __init__(self, process: psutil.Process, folder: Path | None = None) -> None:
        self.family, self.folder, self.looked, self.peaks = [process], folder, 0.0, Figures()

    def look(self) -> None:
        now = Figures()
        with suppress(psutil.NoSuchProcess):
            if time.monotonic() - self.looked > 1:
                self.looked, now.disk = time.monotonic(), self._disk()
                self.family[1:] = self.family[0].children(recursive=True)
            memories = [each.memory_info() for each in self.family]
            now.resident = sum(memory.rss for memory in memories) / GIB
            now.anonymous = now.resident - sum(memory.shared for memory in memories) / GIB
        self.peaks.add(now)

    def take(self, seconds: float) -> Figures:
        self.peaks.add(Figures(seconds, disk=self._disk()))
        taken, self.peaks = self.peaks, Figures()
        return taken

    def _disk(self) -> float:
        blocks = 0
        for folder, _, names in os.walk(self.folder) if self.folder else ():
            for name in names:
                with suppress(FileNotFoundError):
                    blocks += Path(folder, name).stat().st_blocks
        return 512 * blocks / GIB


def measure(*arguments: str) -> list[float]:
    return measure_python("-m", "transgnn", *arguments)


def measure_python(*arguments: str) -> list[float]:
    """Run Python. Return its seconds, and all its processes' peak anonymous and resident GiB."""
    started, process = (
        time.monotonic(),
        psutil.Popen([sys.executable, *arguments], stdout=sys.stderr),
    )
    watcher = Watcher(process)
    while process.poll() is None:
        watcher.look()
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return [time.monotonic() - started, watcher.peaks.anonymous, watcher.peaks.resident]


def write_parquet(folder: Path, nodes: int, edges: int, width: int) -> None:
    for name, header, _, chunks in tables(nodes, edges, width):
        parts = (pa.table(columns, names=header) for columns in chunks)
        first, path = next(parts), folder / f"{name}.parquet"
        options = {"compression": "zstd", "compression_level": 1, "use_dictionary": header[2:]}
        with pq.ParquetWriter(path, first.schema, **options) as writer:
            writer.write_table(first)
            for part in parts:
                writer.write_table(part)
    (folder / "config.yaml").write_text(CONFIG.replace(".csv", ".parquet"))


def run(checkout: Path, folder: Path, settings: list[str]) -> dict[str, Figures]:
    """Return each stage's figures in one `transgnn run` with the code of `checkout`."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    os.sync()  # or the run would pay for what was written before it
    (temporary := folder / "temporary").mkdir(exist_ok=True)
    variables = os.environ | {"PYTHONPATH": str(checkout / "pipeline"), "TMPDIR": str(temporary)}
    command, found = [*TRANSGNN, "run", folder / "config.yaml", *settings], defaultdict(Figures)
    pipes = {"stdout": sys.stderr, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=variables, cwd=folder, **pipes) as process:
        watcher, whole = Watcher(psutil.Process(process.pid), folder), Figures()
        for stage, seconds in stages_of(process, watcher.look, 0.05):
            found[stage].add(figures := watcher.take(seconds))
            whole.add(figures)
    metrics = json.loads((folder / "run/metrics.json").read_text())
    print(f"{checkout.name}:", whole, metrics["samples"], metrics["test"], flush=True)
    return found | {WHOLE: whole}


def runs(nodes: int, options: argparse.Namespace) -> list[dict[str, Figures]]:
    """Return those of this checkout, and of any other."""
    settings = [*SETTINGS, *NARROW * options.largest, *options.overrides]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.keep or temporary, f"{nodes}-{options.degree}-{options.width}")
        folder.mkdir(parents=True, exist_ok=True)
        is_made = (folder / "config.yaml").exists()
        if options.parquet and not is_made:
            write_parquet(folder, nodes, nodes * options.degree // 2, options.width)
        elif not is_made:
            transgnn.example(folder, nodes=nodes, degree=options.degree, features=options.width)
        print(f"{nodes:,} nodes", flush=True)
        given = {HERE: [*NETWORK_ALONE * (not options.defaults), *settings]}
        given |= {options.against: settings} if options.against else {}
        return [run(x.resolve(), folder.resolve(), own) for x, own in given.items()]


def show(caption: str, *columns: dict[str, Figures]) -> None:
    """The ratio is that of the last run's time to the first's."""
    titles = ["Stage", "Seconds", "Ratio", "Peak anonymous GiB", "With mapped files", "Disk GiB"]
    print(f"\n{caption}\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for stage in columns[0]:
        each = [column.get(stage, Figures()) for column in columns]
        cells = [stage, "; ".join(f"{x.seconds:,.1f}" for x in each)]
        cells.append(
            f"{each[-1].seconds / each[0].seconds:.1f}" if each[1:] and each[0].seconds else ""
        )
        for key in ("anonymous", "resident", "disk"):
            cells.append("; ".join(f"{getattr(x, key):.2f}" for x in each))
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000_000)
    parser.add_argument("--degree", type=int, default=20)
    parser.add_argument("--width", type=int, default=128, help="of the features")
    parser.add_argument("--parquet", action="store_true", help="instead of CSV")
    parser.add_argument("--only", action="store_true", help="without the tenth")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="time its code too")
    parser.add_argument("--keep", metavar="FOLDER", help="for the tables, to use them again")
    parser.add_argument(
        "--largest", action="store_true", help="a billion edges, with GAT and narrow states"
    )
    parser.add_argument("--warm-up", type=int, default=150_000, help="nodes of a run that compiles")
    parser.add_argument("--defaults", action="store_true", help="with the trial and the baselines")
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    if parser.parse_args().largest:
        parser.set_defaults(**LARGEST)
    options = parser.parse_args()
    if options.against and not (options.against / "pipeline/transgnn").is_dir():
        parser.error(f"{options.against} is no checkout of this project")
    print(describe(torch.device("cpu")))
    if options.warm_up:  # compiling would flatter the ratios
        runs(options.warm_up, options)
    sizes = [options.nodes // 10, options.nodes][options.only :]
    found = [runs(nodes, options) for nodes in sizes]
    show(f"With {' and then '.join(f'{x:,}' for x in sizes)} nodes:", *(x[0] for x in found))
    for nodes, both in zip(sizes, found, strict=True) if options.against else ():
        show(f"With {nodes:,} nodes, this code and then that of {options.against}:", *both)


if __name__ == "__main__":
    main()
