"""Sort a type's ids and drop the repeats: tasks cut them into ranges, and each range has a task."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from transgnn.ingest.nodes.spelling import plainly
from transgnn.ingest.nodes.spills import Spill, in_groups, per_task, read_all, spill_groups
from transgnn.ingest.workers import Workers
from transgnn.kernels.strings import sorted_distinct
from transgnn.storage.folder import Folder

STRETCH = 2**16  # sorted ids that can be read alone


@dataclass(frozen=True)
class IdOrder:
    form: pa.DataType  # in which the ids are compared; they are kept as text
    respells: bool

    def distinct(self, ids: pa.Array) -> pa.Array:
        """Return the ids in order and in their form."""
        ids = plainly(ids) if self.respells else ids
        if not pa.types.is_integer(self.form):
            return sorted_distinct(ids)
        numbers = np.sort(ids.cast(self.form).to_numpy())
        return pa.array(numbers[np.append(True, numbers[1:] != numbers[:-1])[: len(numbers)]])


def sort_ids(
    workers: Workers, folder: Folder, spills: Sequence[Spill], order: IdOrder, sample: list[str]
) -> list[Spill]:
    """Return the distinct ids in order. Where the `sample` puts the cuts changes none of them."""
    groups = in_groups(spills, len, per_task(sum(map(len, spills))))
    ranges: Sequence[Sequence[Spill]] = groups
    if len(groups) > 1:
        some = order.distinct(pa.array(sample, pa.large_string())).to_pylist()
        step = -(-len(some) // len(groups))
        cut = partial(_cut, folder / "cut", order, some[step::step])
        ranges = list(zip(*workers.each("sorting ids", cut, list(enumerate(groups))), strict=True))
    merged = workers.each("sorting ids", partial(_merge, folder, order), list(enumerate(ranges)))
    found = [spill for spills in merged for spill in spills]
    folder.remove("cut")
    return found


def _cut(
    folder: Folder, order: IdOrder, cuts: list[str | int], group: tuple[int, list[Spill]]
) -> list[Spill]:
    ids = order.distinct(read_all(group[1]))
    starts = [0, *(bisect_left(ids, cut, key=lambda id: id.as_py()) for cut in cuts)]
    stops = [*starts[1:], len(ids)]
    return spill_groups(
        folder, str(group[0]), [ids[a:b] for a, b in zip(starts, stops, strict=True)]
    )


def _merge(folder: Folder, order: IdOrder, group: tuple[int, Sequence[Spill]]) -> list[Spill]:
    ids = order.distinct(read_all(group[1]))
    stretches = [ids[start : start + STRETCH] for start in range(0, len(ids), STRETCH)]
    return spill_groups(folder, str(group[0]), stretches)
