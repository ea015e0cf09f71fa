"""The node types, and for each the ids that have been met so far."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from transgnn.errors import InputError
from transgnn.ingest.nodes.ids import check_count
from transgnn.ingest.read.cells import Cells, Faults, as_text, mask
from transgnn.ingest.read.layout import fold
from transgnn.kernels.strings import StringIndex

UNTYPED = "node"
MAX_NODE_TYPES = 128  # a table with a column of types is read once for each
ABSENT, AMBIGUOUS = -1, -2


def read_types(cells: Cells, faults: Faults) -> pa.Array:
    types = as_text(cells.trimmed(), "a type")
    faults.note(cells, mask(types.is_null()), "but a type is needed there", "Fill it in.")
    return types


def check_types(count: int, place: str) -> None:
    if count > MAX_NODE_TYPES:
        raise InputError(
            f"{place} gives {count:,} node types, but the most is {MAX_NODE_TYPES}.\n"
            "Merge some, or read that column as a category and give the table one type."
        )


class NodeTypes:
    """Until all edges are read, a node is its type's number here and its own within that type."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.ids: list[StringIndex] = []
        self.id_types: dict[int, set[pa.DataType]] = defaultdict(set)
        self.tables: dict[int, str] = {}  # for messages: a file that lists a type's nodes
        self.aliases: dict[str, str] = {}

    def number(self, name: str) -> int:
        """Return the type's number. A name may differ from a known one in letter case."""
        name = self.aliases.get(name, name)
        if name not in self.names:
            name = next((known for known in self.names if fold(known) == fold(name)), name)
        if name not in self.names:
            check_types(len(self.names) + 1, "the input")
            self.names.append(name)
            self.ids.append(StringIndex())
        return self.names.index(name)

    def add(self, kind: int, ids: pa.Array) -> np.ndarray:
        check_count(sum(map(len, self.ids)))
        return self.ids[kind].numbers(ids, add=True)

    def find_anywhere(self, ids: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Return the type of each id among those with tables, and its number or what is wrong."""
        kinds, numbers = np.zeros(len(ids), np.uint8), np.full(len(ids), ABSENT, np.int32)
        for kind in self.tables:
            found = self.ids[kind].numbers(ids, add=False)
            here = found >= 0
            kinds[here], numbers[here] = kind, np.where(numbers == ABSENT, found, AMBIGUOUS)[here]
        return kinds, numbers
