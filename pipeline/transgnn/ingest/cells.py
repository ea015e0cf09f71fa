"""Cells that know where they came from, and the messages that point at them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.errors import InputError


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

    def trimmed(self) -> "Cells":
        """Return the cells with null for empty text, and without a text file's padding."""
        if not pa.types.is_string(self.values.type):
            return self
        values = pc.utf8_trim_whitespace(self.values) if self.from_text else self.values
        return replace(self, values=pc.if_else(pc.equal(values, ""), None, values))


@dataclass
class Faults:
    """Keeps the first fault of a pass over a table, and counts the rows that share it."""

    locate: Callable[[int], str]
    first: tuple[str, str, str] | None = field(default=None, init=False)
    place: int = field(default=0, init=False)
    value: Any = field(default=None, init=False)
    count: int = field(default=0, init=False)

    def note(self, cells: Cells, wrong: np.ndarray, problem: str, cure: str) -> None:
        """Note the cells marked `wrong`. `problem` follows the value, as in "which is not ..."."""
        if not wrong.any():
            return
        if self.first is None:
            at = int(wrong.argmax())
            self.first = (cells.name, problem, cure)
            self.place, self.value = int(cells.places[at]), cells.values[at].as_py()
        if self.first == (cells.name, problem, cure):
            self.count += int(wrong.sum())

    def refuse(self) -> None:
        """Raise the first fault, if there is one."""
        if self.first:
            name, problem, cure = self.first
            raise fault(self.locate(self.place), name, self.value, problem, self.count, cure)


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
