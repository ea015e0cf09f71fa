"""What a database declares, and what its copy holds.

In the copy, table i is `i.parquet`, with the columns `c0`, `c1` and so on. So no name of the user's
ever enters a query on it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa
from pydantic import BaseModel

from transgnn.errors import InputError, suggestion
from transgnn.ingest.read.layout import fold

BATCH_VALUES = 2**18
Holds = Literal["integers", "numbers", "dates", "text", "other"]


class Reference(BaseModel):
    columns: list[str]
    table: str
    targets: list[str] = []  # by default that table's key


@dataclass
class Declared:
    name: str
    place: str  # for messages
    columns: list[str]
    batches: Iterator[list[pa.Array]]  # at least one, whose types all others have
    key: list[str] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)


class Copied(BaseModel):
    name: str
    place: str
    at: int
    rows: int
    columns: dict[str, Holds]  # in their order; by the first rows, where they are text
    key: list[str]
    references: list[Reference]

    def column(self, name: str, setting: str) -> str:
        return find(name, self.columns, f'{self.place} has no column "{name}" ({setting})')

    def sql(self, name: str) -> str:
        return f"c{list(self.columns).index(name)}"


@dataclass(frozen=True)
class Wanted:
    """Views are read only if the config names them."""

    named: tuple[str, ...]
    skipped: tuple[str, ...]

    def among(self, tables: Iterable[str], views: Iterable[str] = ()) -> list[str]:
        names = [*tables, *(x for x in views if fold(x) in map(fold, self.named))]
        for name in (*self.named, *self.skipped):
            find(name, [*names, *views], f'data.database has no table "{name}"')
        skipped = {lookup(name, names) for name in self.skipped}
        return sorted((x for x in names if x not in skipped), key=lambda x: (fold(x), x))


def lookup(name: str, known: Iterable[str]) -> str | None:
    """Return it as the database spells it."""
    alike: Sequence[str] = [x for x in known if fold(x) == fold(name)]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def find(name: str, known: Iterable[str], problem: str) -> str:
    if (found := lookup(name, known := list(known))) is None:
        raise InputError(f"{problem}.\n{suggestion(name, known)}")
    return found
