"""Count what a column's cells look like, in one pass and bounded memory."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.ingest.columns.dates import LIKE_A_DATE, is_time, orders_shown
from transgnn.ingest.columns.numbers import (
    BARE_VECTOR,
    VECTOR,
    Notation,
    is_numeric,
    parse_numbers,
    parse_vectors,
    plain_numbers,
)
from transgnn.ingest.columns.tokens import words
from transgnn.ingest.read.cells import Cells, is_list, mask
from transgnn.kernels.strings import hashes

SKETCH = 4096  # lowest hashes kept; the distinct values are counted exactly up to here
LIKE_A_LIST = r"""^\[\s*(['"].*)?\]$|^\[[^\]]*,[^\]]*\]$|^[^;|]{1,40}([;|][^;|]{1,40})+;?$"""
# Several numbers are a vector, rather than a list or a name, with a point, a comma or many spaces.
SURELY_A_VECTOR = r"[.,]|^[^;|\s]+(\s+[^;|\s]+){5}"
# A phone or account number: many digits, which start or are grouped as no amount's are.
LIKE_A_CODE = r"^(\+[1-9]|0|\(\d)([ ()/-]*\d){8,}$|^(\+?\d\d?[ .-])?\d{3}[ .-]\d{3}[ .-]\d{4}$"
MOST = 0.9  # of the cells
SUMMED = (
    *("codes", "numbers", "digits", "commas", "grouped", "vectors", "bare", "surely_bare"),
    *("dates", "lists", "texts", "words", "unreadable"),
)


@dataclass
class ColumnStats:
    may_be_id: bool = False  # by its name; distinct numbers are then counted, as text always is
    may_be_code: bool = False  # by its name; long whole numbers then count among `codes`
    codes: int = 0
    numbers: int = 0
    digits: int = 0  # numbers other than yes, no and the like
    commas: int = 0  # numbers that only a decimal comma explains
    grouped: int = 0  # numbers whose other mark can only set off thousands, as in 1,234.5
    has_fractions: bool = False
    is_count: bool = True  # so far, each row's number is the last one's plus 1
    first: float | None = None
    vectors: Counter[int] = field(default_factory=Counter)  # by length
    bare: Counter[int] = field(default_factory=Counter)  # texts that may be vectors, likewise
    surely_bare: int = 0
    sparse_width: int = 0
    dates: int = 0
    orders: set[str] = field(default_factory=set)  # of day and month
    lists: int = 0  # of other items than numbers
    texts: int = 0  # all cells of text that are no number or vector, so dates and lists too
    words: int = 0
    unreadable: int = 0
    lowest: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))

    def add(self, cells: Cells) -> np.ndarray | None:
        """Return the cells as float64, if they are all plain numbers or empty."""
        values = cells.values
        kind, present = values.type, len(values) - values.null_count
        if (numbers := plain_numbers(values)) is not None:
            self.digits += self._add_numbers(numbers)
            if self._add_codes(values, numbers) or self.may_be_id:
                self._sketch(values.drop_null().cast(pa.string()))
        elif pa.types.is_string(kind):
            self._add_text(cells.trimmed().values.drop_null())
        elif pa.types.is_map(kind) and pa.types.is_integer(kind.key_type):
            self.sparse_width = max(self.sparse_width, 1 + (pc.max(values.keys).as_py() or 0))
        elif is_list(kind) and is_numeric(kind.value_type):
            self._add_vectors(values)
        elif is_list(kind) and not pa.types.is_nested(kind.value_type):
            self.lists += present
        elif is_time(kind):
            self.dates += present
        else:
            self.unreadable += present
        return numbers

    def add_plain(self, firsts: np.ndarray, present: int, others: Callable[[], np.ndarray]) -> None:
        """Count `present` numbers that are no ids or codes. As a rule the first tell all."""
        left = present - self._add_numbers(firsts)
        if self.has_fractions and not self.is_count:
            self.numbers += left
        else:
            self._add_numbers(others())
        self.digits += present

    def merge(self, later: "ColumnStats") -> None:
        """Take in the counts of the rows that follow."""
        self.first = later.first if self.first is None else self.first
        follows = later.first is None or later.first == (self.first or 0) + self.numbers
        self.is_count = self.is_count and later.is_count and follows
        self.has_fractions |= later.has_fractions
        self.sparse_width = max(self.sparse_width, later.sparse_width)
        self.orders |= later.orders
        for name in SUMMED:
            if added := getattr(later, name):
                setattr(self, name, getattr(self, name) + added)
        if len(later.lowest):
            self._keep_lowest(later.lowest)

    def _add_numbers(self, numbers: np.ndarray) -> int:
        if (empty := np.isnan(numbers)).any():
            numbers = numbers[~empty]
        if len(numbers):
            self.first = float(numbers[0]) if self.first is None else self.first
            if self.is_count:
                expected = self.first + self.numbers + np.arange(len(numbers))
                self.is_count = bool((numbers == expected).all())
            self.has_fractions = self.has_fractions or bool((numbers != numbers.round()).any())
        self.numbers += len(numbers)
        return len(numbers)

    def _add_codes(self, values: pa.Array, numbers: np.ndarray) -> bool:
        """Count them, and tell whether there are any."""
        if self.has_fractions or (numbers < 1e6).all():
            return False
        is_code = (numbers >= 1e8) & self.may_be_code
        if pa.types.is_string(values.type):
            odd = mask(pc.less(values, "1")) | np.isnan(numbers)  # no amount starts with + or 0
            is_code[odd] |= mask(pc.match_substring_regex(values.filter(odd), LIKE_A_CODE))
        self.codes += int(is_code.sum())
        return bool(is_code.any())

    def _add_text(self, values: pa.Array) -> None:
        with_point, not_point = parse_numbers(values, comma=False)
        self._add_codes(values, with_point)
        with_comma, not_comma = parse_numbers(values, comma=True)
        self._add_numbers(np.where(not_point, with_comma, with_point))
        self.digits += int(
            (mask(pc.match_substring_regex(values, r"\d")) & ~(not_point & not_comma)).sum()
        )
        self.commas += int((not_point & ~not_comma).sum())
        has_point, has_comma = (mask(pc.match_substring(values, mark)) for mark in ".,")
        self.grouped += int((has_point & has_comma & (not_point != not_comma)).sum())
        vectors, _ = parse_vectors(values, VECTOR)
        self._add_vectors(vectors)
        self._sketch(values)
        others = not_point & not_comma & mask(vectors.is_null()) & mask(pc.not_equal(values, "[]"))
        text = values.filter(others)
        bare, _ = parse_vectors(values, BARE_VECTOR)
        self.bare += _lengths(bare)
        self.surely_bare += pc.match_substring_regex(
            values.filter(others & mask(bare.is_valid())), SURELY_A_VECTOR
        ).true_count
        dates = text.filter(pc.match_substring_regex(text, LIKE_A_DATE))
        self.texts, self.dates = self.texts + len(text), self.dates + len(dates)
        self.orders |= orders_shown(dates)
        self.lists += pc.match_substring_regex(text, LIKE_A_LIST).true_count
        spaced = pc.match_substring_regex(text, r"[\pZ\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")
        self.words += len(words(text.filter(spaced)).flatten()) + spaced.false_count

    def _add_vectors(self, lists: pa.Array) -> None:
        self.vectors += (found := _lengths(lists))
        if found and not self.has_fractions:
            kind = lists.type.value_type
            is_text = pa.types.is_string(kind)
            self.has_fractions = pa.types.is_floating(kind) or bool(
                is_text and pc.match_substring(lists.flatten(), ".").true_count
            )

    def _sketch(self, values: pa.Array) -> None:
        self._keep_lowest(hashes(values))

    def _keep_lowest(self, found: np.ndarray) -> None:
        found = found[found < self.lowest[-1]] if len(self.lowest) == SKETCH else found
        self.lowest = np.unique(np.concatenate([self.lowest, found]))[:SKETCH].copy()

    @property
    def distinct(self) -> float:
        if len(self.lowest) < SKETCH:
            return len(self.lowest)
        return (SKETCH - 1) * 2.0**64 / float(self.lowest[-1])

    @property
    def present(self) -> int:
        written = self.numbers + self.vectors.total() + self.texts
        return written if self.texts else written + self.lists + self.dates + self.unreadable

    @property
    def is_numeric(self) -> bool:
        """Tell whether numbers or vectors are the rule, so that anything else is a mistake."""
        rule = (self.digits if self.texts else self.numbers) + self.vectors.total()
        return rule >= max(self.present - self.numbers - self.vectors.total(), 1)

    @property
    def length(self) -> int | None:
        """Return the usual length of the column's vectors, if it has any."""
        return next((x for x, _ in (self.vectors + self.bare).most_common(1)), None)

    @property
    def holds_bare_vectors(self) -> bool:
        most = max(self.bare.values(), default=0)
        return most >= MOST * self.present and 2 * self.surely_bare > self.present

    @property
    def holds_codes(self) -> bool:
        return self.codes >= MOST * self.present and not self.repeats

    @property
    def repeats(self) -> bool:
        return 2 * self.distinct <= self.present

    @property
    def holds(self) -> Literal["maps", "vectors", "numbers", "dates", "lists", "strings"]:
        """Return what the cells look like, as a rule."""
        if self.sparse_width:
            return "maps"
        if self.holds_bare_vectors:
            return "vectors"
        if self.is_numeric:
            return "vectors" if self.vectors.total() > self.numbers else "numbers"
        if 2 * self.dates >= self.present:
            return "dates"
        return "lists" if 5 * self.lists >= self.present else "strings"


def _lengths(lists: pa.Array) -> Counter[int]:
    lengths = pc.list_value_length(lists).drop_null().to_numpy()
    found, counts = np.unique(lengths[lengths > 0], return_counts=True)
    return Counter(dict(zip(found.tolist(), counts.tolist(), strict=True)))


def find_notation(decimal: str, columns: Sequence[ColumnStats], setting: str) -> Notation:
    if decimal != "auto":
        return Notation(decimal == "comma", True, setting)
    return Notation(any(x.commas for x in columns), any(x.grouped for x in columns), setting)
