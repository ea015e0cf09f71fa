"""Turn a table of node numbers into the nodes that the layer below must compute, targets first."""

import threading

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.execution.threads import kernel, readonly
from transgnn.kernels.hashing import GOLDEN
from transgnn.kernels.prefetch import prefetch
from transgnn.kernels.table import Table

MOST_MARKS = 2**22
AHEAD = 16


def disjoint(nodes: Tensor, table: Table) -> tuple[Tensor, Table]:
    """Give each entry of a fixed-width table a row of its own. Shapes then never vary."""
    ids = table.index.view(-1, table.width)
    drawn = ids[:, 1:]
    own = torch.arange(len(nodes), dtype=torch.int32, device=nodes.device)[:, None]
    others = torch.arange(len(nodes), ids.numel(), dtype=torch.int32, device=nodes.device)
    index = torch.cat([own, torch.where(drawn >= 0, others.view(drawn.shape), -1)], 1)
    sources = torch.cat([nodes, torch.where(drawn >= 0, drawn, nodes[:, None]).view(-1)])
    return sources, Table(index.view(-1), table.ptr, table.width, distinct=True)


def deduplicate_plain(nodes: Tensor, table: Table) -> tuple[Tensor, Table]:
    """Give each node one row: the targets' first, and the others in the order of their entries."""
    ids = torch.cat([nodes, table.index])
    distinct, which = ids.unique(return_inverse=True)
    places = torch.arange(len(ids), device=ids.device)
    first = places.new_full(distinct.shape, len(ids)).scatter_reduce(0, which, places, "amin")
    has_row = (places < len(nodes)) | ((first[which] == places) & (ids >= 0))
    rows = (has_row.cumsum(0) - 1)[first[which[len(nodes) :]]].int()
    return ids[has_row], Table(torch.where(table.index >= 0, rows, -1), table.ptr, table.width)


class Deduplicator:
    """Does what `deduplicate_plain` does. It reuses a buffer, so threads take turns."""

    def __init__(self, num_nodes: int) -> None:
        # 1 + a node's row, and 0 between calls. A large graph has a hash table for each call.
        self.row_of = np.zeros(num_nodes, np.int32) if num_nodes <= MOST_MARKS else None
        self._lock = threading.Lock()

    def __call__(self, nodes: Tensor, table: Table) -> tuple[Tensor, Table]:
        if nodes.is_cuda:
            return deduplicate_plain(nodes, table)
        ids = readonly(nodes.numpy()), readonly(table.index.numpy())
        with self._lock:
            found = _by_hashing(*ids) if self.row_of is None else _deduplicate(*ids, self.row_of)
        sources, index = map(torch.from_numpy, found)
        return sources, Table(index, table.ptr, table.width)


@kernel
def _deduplicate(nodes: ndarray, ids: ndarray, row_of: ndarray) -> tuple[ndarray, ndarray]:
    sources = np.empty(len(nodes) + min(len(ids), len(row_of)) + 1, np.int32)
    index = np.empty(len(ids), np.int32)
    count = len(nodes)
    for row in range(count - 1, -1, -1):
        sources[row] = nodes[row]
        row_of[nodes[row]] = row + 1
    for entry in range(len(ids)):
        node = ids[entry]
        if node < 0:
            index[entry] = -1
            continue
        # Without a branch, which the processor would guess wrongly half the time.
        is_new = row_of[node] == 0
        sources[count] = node
        count += is_new
        row_of[node] += is_new * count
        index[entry] = row_of[node] - 1
    for node in sources[:count]:
        row_of[node] = 0
    return sources[:count], index


@kernel
def _by_hashing(nodes: ndarray, ids: ndarray) -> tuple[ndarray, ndarray]:
    every = np.concatenate((nodes.astype(np.int32), ids.astype(np.int32)))
    sources, index, count = every.copy(), np.full(len(every), -1, np.int32), len(nodes)
    bits = int(np.log2(len(every) + 1)) + 2
    slots = np.full(2**bits, -1, np.int64)  # a node above its row
    for entry in range(len(every)):
        coming = np.int64(every[min(entry + AHEAD, len(every) - 1)])
        prefetch(slots, (coming * GOLDEN & 0xFFFFFFFF) >> (32 - bits))
        node = np.int64(every[entry])
        if node < 0:
            continue
        slot = (node * GOLDEN & 0xFFFFFFFF) >> (32 - bits)
        while slots[slot] >= 0 and slots[slot] >> 32 != node:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0 and entry < len(nodes):
            slots[slot] = (node << 32) + entry
        elif slots[slot] < 0:
            slots[slot], sources[count] = (node << 32) + count, node
            count += 1
        index[entry] = slots[slot] & 0xFFFFFFFF
    return sources[:count], index[len(nodes) :]
