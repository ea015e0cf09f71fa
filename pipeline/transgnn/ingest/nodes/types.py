"""The node types, and the node that each id of theirs names."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from transgnn.errors import InputError
from transgnn.ingest.nodes.id_index import IdIndex
from transgnn.ingest.nodes.spelling import are_plain, plainly, rounded
from transgnn.ingest.read.cells import Cells, Faults, as_text, mask
from transgnn.ingest.read.layout import fold

UNTYPED = "node"
MAX_NODE_TYPES = 128  # a table with a column of types is read once for each
ABSENT, AMBIGUOUS = -1, -2
# How a type's ids are kept: as 2 however it is written, as 2.0 since none is 2, or as any text.
PLAIN, FLOATS, TEXT = "plain", "floats", "text"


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


@dataclass
class NodeTypes:
    """It is small, and each task works with a copy. A kind is a type's place in `names`."""

    names: list[str] = field(default_factory=list)
    tables: dict[int, str] = field(
        default_factory=dict
    )  # for messages: a file that lists its nodes
    aliases: dict[str, str] = field(default_factory=dict)
    spellings: dict[int, str] = field(default_factory=dict)
    index: IdIndex | None = None
    rounded: list[str] = field(default_factory=list)  # such an id, if one was looked up

    def copy(self) -> "NodeTypes":
        names, spellings = list(self.names), dict(self.spellings)
        return replace(self, names=names, spellings=spellings, rounded=[])

    def number(self, name: str) -> int:
        """Return the type's number. A name may differ from a known one in letter case."""
        name = self.aliases.get(name, name)
        if name not in self.names:
            name = next((known for known in self.names if fold(known) == fold(name)), name)
        if name not in self.names:
            check_types(len(self.names) + 1, "the input")
            self.names.append(name)
        return self.names.index(name)

    @property
    def first(self) -> str:
        return (self.names or [UNTYPED])[0]

    def find(self, kind: int, ids: pa.Array) -> np.ndarray:
        """Return each id's node as int32, or ABSENT. Among whole numbers, 2.0 is the node 2."""
        if self.index is None or kind not in self.spellings:
            return np.full(len(ids), ABSENT, np.int32)
        if self.spellings[kind] != TEXT and are_plain(ids).false_count:
            self.rounded = self.rounded or rounded(ids)
            ids = plainly(ids) if self.spellings[kind] == PLAIN else ids
        return self.index.find(kind, ids)

    def find_anywhere(self, ids: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Return the type of each id among those with tables, and its node or what is wrong."""
        kinds, numbers = np.zeros(len(ids), np.uint8), np.full(len(ids), ABSENT, np.int32)
        for kind in self.tables:
            found = self.find(kind, ids)
            here = found >= 0
            kinds[here], numbers[here] = kind, np.where(numbers == ABSENT, found, AMBIGUOUS)[here]
        return kinds, numbers
