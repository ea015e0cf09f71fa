"""The users' ids of some nodes, without reading those of all."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.storage import owners
from transgnn.storage.folder import Folder
from transgnn.storage.parts import PARTS

FILE = "ids.parquet"

Group = tuple[Folder, str, int | None]  # a file, and a row group unless it is read whole


class Ids:
    """They are in `ids.parquet`, or in the files of `ids.parts`, named by their first nodes."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    @cached_property
    def _groups(self) -> tuple[list[Group], np.ndarray]:
        """Return each file or row group, and the first node of each."""
        if self.folder.exists(FILE):
            facts = pq.read_metadata(self.folder.local(FILE))
            sizes = [facts.row_group(at).num_rows for at in range(facts.num_row_groups)]
            return [(self.folder, FILE, at) for at in range(len(sizes))], np.cumsum([0, *sizes])
        parts = self.folder / f"ids{PARTS}"
        names = parts.names()
        starts = [int(name.removesuffix(".parquet")) for name in names]
        return [(parts, name, None) for name in names], np.array([*starts, 2**31])

    def batches(self) -> Iterator[pa.Array]:
        for at, group in enumerate(self._groups[0]):
            yield owners.ask(_read, {at: group})[at]

    def take(self, nodes: np.ndarray) -> pa.Array:
        groups, starts = self._groups
        order = nodes.argsort(kind="stable")
        cuts = np.searchsorted(nodes[order], starts)
        requests = {
            at: (groups[at], nodes[order[cuts[at] : cuts[at + 1]]] - starts[at])
            for at in np.flatnonzero(np.diff(cuts)).tolist() or [0]
        }
        found = owners.ask(_take, requests)
        return pa.concat_arrays([found[at] for at in requests]).take(order.argsort())


def _read(place: Group) -> pa.Array:
    folder, name, group = place
    with pq.ParquetFile(folder.local(name)) as file:
        table = file.read(["id"]) if group is None else file.read_row_group(group, ["id"])
    return table["id"].combine_chunks()


def _take(request: tuple[Group, np.ndarray]) -> pa.Array:
    return _read(request[0]).take(request[1])
