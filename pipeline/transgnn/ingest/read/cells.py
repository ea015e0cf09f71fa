"""Cells that know where they came from, and the messages that point at them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.errors import InputError
from transgnn.ingest.problems import report


class Block(NamedTuple):
    """Some rows of one file."""

    columns: list[pa.Array]
    rows: np.ndarray  # their numbers in the file
    position: int  # how many of the file's bytes have been read


@dataclass(frozen=True)
class Cells:
    """A stretch of one column."""

    name: str
    values: pa.Array
    places: np.ndarray  # int64, which `Tables.place` turns into a file and a line
    from_text: bool = False
    is_trimmed: bool = False

    def where(self, kept: np.ndarray) -> "Cells":
        return replace(self, values=self.values.filter(kept), places=self.places[kept])

    def trimmed(self) -> "Cells":
        """Return the cells with null for empty text, and without a text file's padding."""
        if self.is_trimmed or not pa.types.is_string(self.values.type):
            return self
        if self.from_text and is_unspaced(self.values):
            return replace(self, is_trimmed=True)
        values = pc.utf8_trim_whitespace(self.values) if self.from_text else self.values
        if (blank := pc.equal(values, "")).true_count:
            values = pc.if_else(blank, None, values)
        return replace(self, values=values, is_trimmed=True)


@dataclass
class Faults:
    """Keeps the first cell with each kind of fault, and counts the rows that share it."""

    locate: Callable[[int], str] = str  # a task needs none, and hands its faults to `merge`
    firsts: dict[tuple[str, str, str], tuple[int, Any]] = field(default_factory=dict)
    counts: Counter[tuple[str, str, str]] = field(default_factory=Counter)

    def note(self, cells: Cells, wrong: np.ndarray, problem: str, cure: str) -> None:
        """Note the cells marked `wrong`. `problem` follows the value, as in "which is not ..."."""
        if wrong.any():
            at, kind = int(wrong.argmax()), (cells.name, problem, cure)
            self.firsts.setdefault(kind, (int(cells.places[at]), cells.values[at].as_py()))
            self.counts[kind] += int(wrong.sum())

    def merge(self, later: "Faults") -> None:
        """Take in the faults of the rows that follow."""
        for kind, first in later.firsts.items():
            self.firsts.setdefault(kind, first)
        self.counts += later.counts

    def refuse(self) -> None:
        """Report the faults, from the top of the table down."""
        for kind, (place, value) in sorted(self.firsts.items(), key=lambda item: item[1][0]):
            name, problem, cure = kind
            report(fault(self.locate(place), name, value, problem, self.counts[kind], cure))


def fault(place: str, column: str, value: Any, problem: str, count: int, cure: str) -> InputError:
    held = "is empty" if value is None else f"holds {quoted(value)}"
    others = f" ({count:,} rows like it)" if count > 1 else ""
    return InputError(f'{place}: column "{column}" {held}, {problem}{others}.\n{cure}')


def quoted(value: Any) -> str:
    text = str(value).replace("\n", "\\n").replace("\r", "\\r")
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(map(quoted, names[:8])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def text_bytes(values: pa.Array) -> np.ndarray:
    """Return the bytes of all the strings, without a copy."""
    _, offsets, data = values.buffers()
    if not (data and len(values)):
        return np.empty(0, np.uint8)
    ends = np.frombuffer(offsets, np.int32)[values.offset :]
    return np.frombuffer(data, np.uint8)[ends[0] : ends[len(values)]]


def is_unspaced(values: pa.Array) -> bool:
    """Tell quickly that the strings are all printable ASCII, without a space, and not empty."""
    if not len(text := text_bytes(values)) or text.view(np.int8).min() <= ord(" "):
        return False
    ends = np.frombuffer(values.buffers()[1], np.int32)[values.offset :][: len(values) + 1]
    return bool((ends[1:] > ends[:-1]).all()) or not pc.equal(values, "").true_count


def mask(flags: pa.Array) -> np.ndarray:
    """Return Arrow booleans as NumPy's, with null as false."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def as_text(cells: Cells, role: str) -> pa.Array:
    """Return cells of any plain type as text."""
    try:
        return cells.values.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(
            f'column "{cells.name}" holds {cells.values.type}, which cannot be {role}.\n'
            "Name a column of text or integers."
        ) from None
