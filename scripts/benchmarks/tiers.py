"""Training with features several times the memory budget, beside the same graph held whole.

On a CPU, the features' pages beyond the budget are dropped after each step, so that the next one
reads them from the disk. TMPDIR must be on that disk.
"""

import argparse
import ctypes
import gc
import mmap
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil
import torch

from benchmarks.generated import generate
from benchmarks.machine import describe, seconds
from benchmarks.training import TRAIN_NODES, epoch_of, median, trainer_for
from transgnn.execution.budget import size_text
from transgnn.loader.devices import CPU, choose_device
from transgnn.storage.folder import Folder
from transgnn.train.trainer import Trainer

# Nodes and training nodes.
SIZES = {"cuda": (8_000_000, TRAIN_NODES), "cpu": (1_500_000, 16_384)}


def bus_speed(device: torch.device) -> float:
    """Return the bytes a second from pinned memory to the GPU."""
    block = torch.empty(2**28, dtype=torch.uint8, pin_memory=True)
    return len(block) / min(seconds(partial(block.to, device), device) for _ in range(3))


def evict(path: Path, kept: int) -> None:
    """Drop a file's pages from memory, but for its first `kept` bytes."""
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    kept -= kept % mmap.PAGESIZE
    for line in Path("/proc/self/maps").read_text().splitlines():
        if line.endswith(str(path)):  # the system keeps a page for as long as it is mapped
            start, stop = (int(x, 16) for x in line.split()[0].split("-"))
            madvise(start + kept, max(stop - start - kept, 0), mmap.MADV_DONTNEED)
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), kept, 0, os.POSIX_FADV_DONTNEED)


class FromDisk:
    """Epochs with no more of the features in the page cache than the plan leaves room for."""

    def __init__(self, trainer: Trainer, path: Path) -> None:
        self.trainer, self.path, plan = trainer, path.resolve(), trainer.loader.plan
        sizes = plan.sizes
        held = sizes.batch + sizes.tables + sizes.features * plan.host_rows // sizes.num_nodes
        self.kept = max(plan.budgets.host - held, 0)

    def epoch(self) -> float:
        """The time includes the dropping, since the next batch is read meanwhile."""
        evict(self.path, self.kept)
        counts, self.dropping = psutil.Process().io_counters, 0.0
        before, started = counts().read_bytes, time.perf_counter()
        for _ in self.trainer.steps():
            self.dropping += seconds(partial(evict, self.path, self.kept), CPU)
        taken, self.read = time.perf_counter() - started, counts().read_bytes - before
        self.trainer.end_epoch()
        return taken

    def __str__(self) -> str:
        return (
            f"after each step, madvise and posix_fadvise dropped all but {size_text(self.kept)} of "
            f"the features' pages, in {self.dropping:.3f} s of the last epoch, which read "
            f"{size_text(self.read)} from the disk"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--nodes", type=int)
    parser.add_argument("--width", type=int, default=512, help="of the features, in float16")
    parser.add_argument("--times", type=float, default=4, help="features over the budget")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    options = parser.parse_args()
    device = choose_device(options.device)
    on_gpu, (nodes, train) = device.type == "cuda", SIZES[device.type]
    nodes = options.nodes or nodes
    settings = ("model.kind=gat", f"train.device={device.type}", *options.overrides)
    print(describe(device))
    with tempfile.TemporaryDirectory() as path:
        graph = generate(Folder(path), nodes, 20 * nodes, options.width, train, device, "float16")
        tight, times = int(graph.features.nbytes / options.times), []
        for budget in ("auto", tight):
            gc.collect()
            if on_gpu:
                torch.cuda.empty_cache()
                torch.cuda.reset_peak_memory_stats()
            trainer = trainer_for(
                graph, *settings, f"memory.{'gpu' if on_gpu else 'host'}={budget}"
            )
            if budget == "auto" or on_gpu:
                times.append(median(partial(epoch_of, trainer), options.repeats))
            else:
                from_disk = FromDisk(trainer, Path(path, "features.npy"))
                times.append(median(from_disk.epoch, options.repeats))
                print(from_disk)
            line, costs = trainer.state.history[-1], ("_seconds", "_hit_rate")
            print(trainer.loader.plan)
            print({name: round(x, 3) for name, x in line.items() if name.endswith(costs)})
            if on_gpu:
                print(f"peak on the GPU: {size_text(torch.cuda.max_memory_reserved())}")
            if on_gpu and "gpu_hit_rate" in line:
                read = trainer.steps_per_epoch * trainer.loader.plan.sizes.gathered
                floor = read * (1 - line["gpu_hit_rate"]) / bus_speed(device)
                print(f"the bus needs at most {floor:.3f} s for an epoch's misses")
            del trainer
        print(f"epoch: {times[0]:.3f} s whole, {times[1]:.3f} s within {size_text(tight)}")
        print(f"{times[0] / times[1]:.2f} of the speed")


if __name__ == "__main__":
    main()
