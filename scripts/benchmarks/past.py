"""The timed sampler on a generated log, beside pyg-lib's, or on a GPU beside plain torch."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.machine import describe, seconds
from transgnn.kernels.past import Drawn, Log, draw_past, draw_past_plain
from transgnn.kernels.table import Table
from transgnn.loader.devices import choose_device
from transgnn.loader.frontier import disjoint

FANOUT, BATCH = [10, 10], 2048


def generated(events: int, nodes: int) -> tuple[Log, np.ndarray]:
    """Return the log, and each event's ends. A node's share falls as the root of its rank."""
    random = np.random.default_rng(0)
    ends = random.permutation(nodes).astype(np.int32)[
        (random.random((events, 2)) ** 2 * nodes).astype(int)
    ]
    keys = ends.ravel().astype(np.int64) << 32 | np.arange(2 * events)
    keys.sort()
    ptr, entries = keys.searchsorted(np.arange(nodes + 1) << 32), keys & (2**32 - 1)
    arrays = ptr, ends.ravel()[entries ^ 1], (entries >> 1).astype(np.float64)
    return Log(*map(torch.from_numpy, arrays)), ends


def ours(
    draw: Callable[..., Drawn], log: Log, recent: bool, nodes: Tensor, times: Tensor
) -> Tensor:
    """As the loader does. Return how many events were drawn."""
    key, count, is_real = log.ptr[1], log.ptr[0], torch.ones_like(nodes, dtype=torch.bool)
    for depth, fanout in enumerate(FANOUT):
        ids = draw(log, nodes, times, fanout, recent, key, depth).ids
        is_drawn = (ids[:, 1:] >= 0) & is_real[:, None]
        nodes = disjoint(nodes, Table.of(ids))[0]
        times = torch.cat([times, times.repeat_interleave(fanout)])
        count, is_real = (
            count + is_drawn.sum(),
            torch.cat([torch.zeros_like(is_real), is_drawn.view(-1)]),
        )
    return count


def of_pyg_lib(log: Log) -> Callable[[bool, Tensor, Tensor], int]:
    from pyg_lib.sampler import neighbor_sample

    others, when = log.others.long(), log.times.long()

    def sample(recent: bool, nodes: Tensor, times: Tensor) -> int:
        """Its bound includes the instant itself."""
        timed = {"edge_time": when, "seed_time": times.long() - 1, "disjoint": True}
        strategy = "last" if recent else "uniform"
        found = neighbor_sample(
            log.ptr, others, nodes.long(), FANOUT, **timed, temporal_strategy=strategy
        )
        return len(found[0])

    return sample


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000_000)
    parser.add_argument("--batches", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--peer", default="pyg-lib", choices=["pyg-lib", "plain"])
    options = parser.parse_args()
    print(describe(device := choose_device(options.device)))
    log, ends = generated(options.events, options.events // 20)
    log = Log(*(x.to(device) for x in log))
    rows = np.random.default_rng(1).integers(options.events, size=(options.batches, BATCH // 2))
    batches = [
        [torch.tensor(x, device=device) for x in (ends[at].ravel(), at.repeat(2) * 1.0)]
        for at in rows
    ]
    peer = of_pyg_lib(log) if options.peer == "pyg-lib" else partial(ours, draw_past_plain, log)
    samplers = partial(ours, draw_past, log), peer

    def epoch(sample: Callable[..., object], recent: bool) -> None:
        for batch in batches:
            sample(recent, *batch)

    for name, recent in (("recent", True), ("uniform", False)):
        counts = [int(sample(recent, *batches[0])) for sample in samplers]
        runs = [
            [seconds(partial(epoch, x, recent), device) for x in samplers]
            for _ in range(options.repeats)
        ]
        mine, theirs = (1000 * statistics.median(x) / len(batches) for x in zip(*runs, strict=True))
        print(
            f"{name}: {mine:.2f} ms for {counts[0]:,} events, {options.peer} {theirs:.2f} ms for "
            f"{counts[1]:,}; {theirs / mine:.1f}x"
        )


if __name__ == "__main__":
    main()
