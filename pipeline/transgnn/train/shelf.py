"""Where a sweep in training puts its tables, when no machine is to hold a whole one."""

from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np
import torch
from torch import Tensor

from transgnn.execution.group import Group
from transgnn.execution.shards import shards
from transgnn.loader.remote import tensor_of
from transgnn.models.layerwise import shard_rows
from transgnn.storage.folder import Folder
from transgnn.storage.parts import write_index, write_part
from transgnn.storage.spread import spread


class Shelf:
    """Tables in parts, in an object store. All workers must use it together."""

    def __init__(self, folder: Folder, group: Group) -> None:
        self.folder, self.group, self._numbers = folder, group, count()
        self._held: list[tuple[Folder, str, Tensor]] = []

    def fill(self, made: Iterator[Mapping[str, Tensor]], num_nodes: int) -> dict[str, Tensor]:
        """Store the rows that this worker makes for its nodes, and return the whole tables."""
        into, group, own = self.folder / str(next(self._numbers)), self.group, {}
        size = len(shards(num_nodes)[0])
        first = group.rank * -(-group.stride(num_nodes) // size)
        for at, rows in enumerate(_in_sizes(made, size), first):
            own[at] = {name: write_part(into, name, at, x) for name, x in rows.items()}
        written = {at: note for notes in group.collect(own) for at, note in notes.items()}
        for name in written[0] if group.leads else ():
            write_index(into, name, [written[at][name] for at in sorted(written)])
        group.agree(None)  # the others wait for that
        tables = {name: tensor_of(spread(into, name)) for name in written[0]}
        self._held += [(into, *pair) for pair in tables.items()]
        return tables

    def keep_only(self, wanted: list[object]) -> None:
        self.group.collect(None)  # none still reads the others
        held, self._held = self._held, []
        for into, name, table in held:
            if any(table is other for other in wanted):
                self._held.append((into, name, table))
            elif self.group.leads:
                into.remove_array(name)


def _in_sizes(made: Iterator[Mapping[str, Tensor]], size: int) -> Iterator[dict[str, np.ndarray]]:
    held: list[Mapping[str, Tensor]] = []
    for chunk in made:
        held.append(chunk)
        while (rows_held := sum(len(next(iter(x.values()))) for x in held)) >= size:
            rows = shard_rows(held)
            yield {name: x[:size] for name, x in rows.items()}
            held = [{name: torch.from_numpy(x[size:]) for name, x in rows.items()}] * (
                rows_held > size
            )
    if held:
        yield shard_rows(held)
