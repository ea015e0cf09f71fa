"""Where rows come from. Each source has the same `gather`, so they stack."""

from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from transgnn.execution.exchange import Channel
from transgnn.execution.heap import prefer_huge_pages
from transgnn.kernels.read_ahead import read_ahead
from transgnn.kernels.sparse_linear import SparseRows
from transgnn.loader.batch import BatchStats, Rows, count_hits
from transgnn.loader.devices import deliver
from transgnn.loader.remote import Remote

FILL_ROWS = 2**14  # fetched at a time when a cache is filled
COPIED_BYTES = 2**22  # of a batch's misses, at a time


class Source(Protocol):
    def gather(self, nodes: Tensor, stats: BatchStats) -> Rows:
        """Return the rows of `nodes`, on the source's own device, and count its hits."""
        ...


def ask_for(array: Tensor, starts: Tensor, stops: Tensor | None = None) -> None:
    """Start to read those rows from disk, if that is where they are."""
    if isinstance(array, Tensor) and array.is_cpu and array.numel():
        raw = array.view(len(array), -1).view(torch.uint8).numpy()
        read_ahead(raw, starts.numpy(), None if stops is None else stops.numpy())


def is_remote(rows: Rows) -> bool:
    parts = (rows.ptr, rows.indices, rows.values) if isinstance(rows, SparseRows) else (rows,)
    return any(isinstance(part, Remote) for part in parts)


class Held:
    """All rows in one place: on a GPU, in host memory, in a map of a file, or with their owners."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def gather(self, nodes: Tensor, stats: BatchStats | None = None) -> Rows:
        rows, nodes = self.rows, nodes.to(self.rows.device)
        if isinstance(rows, Tensor):
            ask_for(rows, nodes)
            if not rows.is_cpu:
                return rows.index_select(0, nodes)
            taken = rows.new_empty(len(nodes), *rows.shape[1:])
            prefer_huge_pages(taken.data_ptr(), taken.nbytes)
            return torch.index_select(rows, 0, nodes, out=taken)
        if nodes.is_cpu and not is_remote(rows):
            for entries in (rows.indices, rows.values):
                ask_for(entries, rows.ptr[nodes], rows.ptr[nodes + 1])
        return rows[nodes]


class Cached:
    """The rows of some nodes on `device`, in front of a slower source."""

    def __init__(
        self, name: str, below: Source, nodes: Tensor, num_nodes: int, device: torch.device
    ) -> None:
        self.name, self.below, self.device = name, below, device
        nodes = nodes.int().sort().values
        self.nodes = functional.pad(nodes, (0, 1), value=num_nodes).to(device)
        pieces = (self._fetch(some, {}) for some in nodes.split(FILL_ROWS))
        self.rows = joined(pieces, len(nodes))

    def gather(self, nodes: Tensor, stats: BatchStats) -> Rows:
        nodes = nodes.to(self.device)
        slots = torch.searchsorted(self.nodes, nodes.int())
        slots = torch.where(self.nodes[slots] == nodes, slots, -1)
        missed = (slots < 0).nonzero()[:, 0]
        count_hits(stats, self.name, len(nodes) - len(missed), len(nodes))
        stored = self.below.rows if isinstance(self.below, Held) else None
        if isinstance(self.rows, Tensor) and isinstance(stored, Tensor) and nodes.is_cpu:
            ask_for(stored, nodes[missed])  # nearly all may miss, and are not to be held twice
            rows = Held(self.rows if len(self.rows) else stored).gather(slots.clamp(min=0))
            assert isinstance(rows, Tensor)
            for some in missed.split(COPIED_BYTES // max(stored[0].nbytes, 1) + 1):
                rows.index_copy_(0, some, stored.index_select(0, nodes[some]))
            return rows
        fetched = self._fetch(nodes[missed], stats)
        if not len(self.rows):
            return fetched
        if isinstance(self.rows, Tensor) and isinstance(fetched, Tensor):
            return self.rows.index_select(0, slots.clamp(min=0)).index_copy_(0, missed, fetched)
        hit = (slots >= 0).nonzero()[:, 0]
        both = joined(iter([self.rows[slots[hit]], fetched]), len(nodes))
        return both[torch.cat([hit, missed]).argsort()]

    def _fetch(self, nodes: Tensor, stats: BatchStats) -> Rows:
        rows = self.below.gather(nodes, stats)
        return deliver(rows, self.device) if self.device.type == "cuda" else rows


class Sharded:
    """Each worker reads its own range of nodes from `below`, for all. All must gather together."""

    def __init__(self, below: Source, channel: Channel) -> None:
        self.below, self.channel = below, channel

    def gather(self, nodes: Tensor, stats: BatchStats) -> Rows:
        route = self.channel.route(nodes)
        count_hits(stats, "shard", route.sent[self.channel.group.rank], len(nodes))
        rows = self.below.gather(route.asked, stats)
        if isinstance(rows, Tensor):
            return route.back(rows)
        lengths, indices, values = route.back_ragged(rows.ptr.diff(), rows.indices, rows.values)
        return SparseRows.of_lengths(lengths, indices, values, rows.width)[route.order.argsort()]


def joined(pieces: Iterator[Rows], count: int) -> Rows:
    """Put `count` rows end to end, with no second copy of dense ones."""
    first = next(pieces)
    if isinstance(first, SparseRows):
        return SparseRows.cat([first, *(x for x in pieces if isinstance(x, SparseRows))])
    rows, at = first.new_empty(count, *first.shape[1:]), len(first)
    rows[:at] = first
    for piece in pieces:
        rows[at : at + len(piece)] = piece  # type: ignore[assignment]
        at += len(piece)
    return rows
