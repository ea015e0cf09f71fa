"""Store the nodes' ids and their hashes."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.execution.shards import fill, shards
from transgnn.ingest.nodes.census import TypeIds
from transgnn.ingest.nodes.ids import common_type
from transgnn.ingest.nodes.spills import Spill
from transgnn.ingest.workers import Workers
from transgnn.kernels.strings import hashes
from transgnn.storage.folder import Folder
from transgnn.storage.parts import PARTS


@dataclass(frozen=True)
class _Ordered:
    spills: list[tuple[str, Spill]]  # each with its type's name
    starts: list[int]  # their first nodes, and the number of all
    form: pa.DataType

    def read(self, nodes: range) -> Iterator[tuple[str, pa.Array]]:
        starts = self.starts
        for at in range(bisect_right(starts, nodes.start) - 1, bisect_left(starts, nodes.stop)):
            name, spill = self.spills[at]
            yield name, spill.read()[max(nodes.start - starts[at], 0) : nodes.stop - starts[at]]


def write_ids(workers: Workers, types: dict[str, TypeIds], folder: Folder) -> None:
    spills = [(name, spill) for name, own in types.items() for spill in own.ordered or ()]
    starts = list(accumulate((len(spill) for _, spill in spills), initial=0))
    ids = _Ordered(spills, starts, common_type({_form(own) for own in types.values() if own}))
    every = shards(starts[-1])
    in_parts = folder.is_remote and len(every) > 1
    work = partial(_of_shard, ids, folder / f"ids{PARTS}" if in_parts else None)
    fill(workers, "ingest", "storing ids", work, every, folder)
    if not in_parts:
        workers.call("ingest", partial(_write_whole, ids, folder))


def _form(own: TypeIds) -> pa.DataType:
    size = sum(spill.stop - spill.start for spill in own.ordered or ()) + 7 * len(own)
    return pa.string() if pa.types.is_large_string(own.form) and size < 2**31 else own.form


def _of_shard(ids: _Ordered, parts: Folder | None, nodes: range) -> dict[str, np.ndarray]:
    found = list(ids.read(nodes))
    if parts:
        _write([found], ids.form, parts, f"{nodes.start:010}.parquet")
    return {"hashes": np.concatenate([hashes(x) ^ hashes(pa.array([name])) for name, x in found])}


def _write_whole(ids: _Ordered, folder: Folder) -> None:
    _write(map(ids.read, shards(ids.starts[-1])), ids.form, folder, "ids.parquet")


def _write(
    groups: Iterable[Iterable[tuple[str, pa.Array]]], form: pa.DataType, folder: Folder, name: str
) -> None:
    schema = pa.schema({"id": form})
    with folder.writing(name) as path, pq.ParquetWriter(path, schema, use_dictionary=False) as file:
        for group in groups:
            # A cast of a slice would keep the offsets that it has among all its neighbours.
            text = pa.concat_arrays([ids for _, ids in group])
            file.write_table(pa.table([text.cast(form)], schema=schema))
