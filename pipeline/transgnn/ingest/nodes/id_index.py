"""The number of each id, in hash tables that tasks map, or ask their owners about."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from transgnn.execution.shards import fill, ranges
from transgnn.ingest.nodes.spills import Spill, in_groups, per_task
from transgnn.ingest.workers import Workers, write_scratch
from transgnn.kernels.strings_keys import build, by_table, keys_of, look_up
from transgnn.storage import audit, owners
from transgnn.storage.folder import Folder
from transgnn.storage.kept import kept
from transgnn.storage.parts import Part, as_bytes
from transgnn.storage.spread import Spread, spread

TABLES, KEYS = "tables", "keys"
KEY_BYTES = 16
HOMES_PER_KEY = 2


class Numbered(NamedTuple):
    kind: int
    ids: Spill
    first: int | None  # the first id's number; without one, all have 0


@dataclass(frozen=True, eq=False)
class IdIndex:
    folder: Folder
    starts: np.ndarray  # of each table
    homes: np.ndarray

    def __reduce__(self) -> tuple[Any, ...]:
        return IdIndex, (self.folder, self.starts, self.homes)

    @cached_property
    def _tables(self) -> Any:
        return spread(self.folder, TABLES) if len(self.homes) > 1 else self.folder.array(TABLES)

    def find(self, kind: int, ids: pa.Array) -> np.ndarray:
        """Return int32, with -1 for an id that is not there."""
        return audit.reading(self.folder, partial(self._find, kind, ids))

    def _find(self, kind: int, ids: pa.Array) -> np.ndarray:
        keys = keys_of(ids, kind)
        if not isinstance(tables := self._tables, Spread):
            return look_up(keys, tables, self.starts, self.homes)
        order, bounds = by_table(keys, len(self.homes))
        rows = {at: x for at, x in enumerate(np.split(order, bounds[1:-1])) if len(x)}
        asked = {at: (tables.parts[at], self.homes[at], keys.take(x, 0)) for at, x in rows.items()}
        found = np.empty(len(keys), np.int32)
        for at, numbers in owners.ask(_answer, asked).items():
            found[rows[at]] = numbers
        return found

    def remove(self) -> None:
        self.folder.remove_array(TABLES)


def _answer(request: tuple[Part, int, np.ndarray]) -> np.ndarray:
    part, homes, keys = request
    return look_up(keys, kept(part), np.array([0]), np.array([homes]))


def index_ids(workers: Workers, folder: Folder, ids: Sequence[Numbered]) -> IdIndex:
    total = sum(len(x.ids) for x in ids)
    count, groups = max(total // per_task(total), 1), in_groups(ids, _count, per_task(total))
    deal = partial(_deal_keys, folder / KEYS, count)
    bounds = np.array(list(workers.each("indexing ids", deal, list(enumerate(groups)))))
    homes = HOMES_PER_KEY * np.diff(bounds).sum(0) + 1
    make, every = partial(_table, folder / KEYS, bounds, homes), ranges(range(count), 1)
    lengths = fill(workers, "ingest", "indexing ids", make, every, folder, [TABLES])[TABLES]
    folder.remove(KEYS)
    return IdIndex(folder, np.cumsum([0, *lengths[:-1]]), homes)


def _count(numbered: Numbered) -> int:
    return len(numbered.ids)


def _deal_keys(folder: Folder, count: int, group: tuple[int, list[Numbered]]) -> np.ndarray:
    found = []
    for kind, ids, first in group[1]:
        found.append(keys := keys_of(ids.read(), kind))
        numbers = 0 if first is None else np.arange(first, first + len(ids), dtype=np.uint64)
        keys[:, 1] |= numbers + np.uint64(1)
    keys = np.concatenate(found)
    order, bounds = by_table(keys, count)
    write_scratch(folder, str(group[0]), as_bytes(keys.take(order, 0)))
    return bounds


def _table(folder: Folder, bounds: np.ndarray, homes: np.ndarray, at: range) -> dict[str, Any]:
    spans = enumerate((KEY_BYTES * bounds[:, at.start : at.start + 2]).tolist())
    data = b"".join(
        folder.read_bytes(str(name), *span) for name, span in spans if span[0] < span[1]
    )
    return {TABLES: build(np.frombuffer(data, np.uint64).reshape(-1, 2), int(homes[at.start]))}
