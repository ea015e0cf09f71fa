"""Work out from a text file's first lines how it is separated and where its table starts."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

# In the order in which they win a tie: commas and spaces are the likelier to be inside a cell.
SEPARATORS = "\t;,| "
COMMENT_MARKS = ("#", "%")


@dataclass(frozen=True)
class Row:
    cells: list[str]
    start: int  # the lines before it
    stop: int

    @property
    def filled(self) -> int:
        """Return the number of cells up to the last that holds something."""
        return max((at + 1 for at, cell in enumerate(self.cells) if cell), default=0)


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    titles: list[Row]  # what stands above the table, other than comments
    first: Row  # the header, if the table has one
    body: list[Row]  # a sample of the rows below it
    squeezed: bool = False  # any run of spaces and tabs is one separator


def fold(name: str) -> str:
    """Return a name without the differences that users do not mean."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def spellings(names: Iterable[str]) -> dict[str, list[str]]:
    """Group the names that `fold` makes one, each group under its first in order."""
    groups: dict[str, list[str]] = {}
    for name in sorted(names):
        groups.setdefault(fold(name), []).append(name)
    return {group[0]: group for group in groups.values()}


def is_filler(cells: Sequence[str], separator: str, width: int) -> bool:
    """Tell whether a row is empty or a comment. `#tag,x` is a row, since ids may start so."""
    if not any(cell.strip() for cell in cells):
        return True
    start = separator.join(cells[:2]).lstrip()
    return start.startswith(COMMENT_MARKS) and (start[1:2] == " " or len(cells) != width)


def squeeze(line: str) -> str:
    return re.sub("[ \t]+", " ", line.strip(" \t\r\n")) + "\n"


def find_layout(lines: Sequence[str], names: Collection[str]) -> Layout | None:
    """Return the reading of `lines` that best makes a table with the columns `names`."""
    wanted = {fold(name) for name in names}
    readings = [_reading(lines, separator, wanted) for separator in SEPARATORS]
    # Unless quotes or empty cells speak against it, columns may be lined up with spaces.
    aligned = not any('"' in line for line in lines) and _reading(
        [*map(squeeze, lines)], " ", wanted
    )
    if aligned:
        readings.insert(-1, (aligned[0], replace(aligned[1], squeezed=True)))
    best = max(filter(None, readings), key=lambda reading: reading[0], default=None)
    return best[1] if best else None


def _reading(
    lines: Sequence[str], separator: str, wanted: set[str]
) -> tuple[tuple[bool, float, bool], Layout] | None:
    """Return a score and the layout under one separator."""
    rows, start = [], 0
    reader = csv.reader(lines, delimiter=separator)
    for cells in reader:
        rows.append(Row([cell.strip() for cell in cells], start, reader.line_num))
        start = reader.line_num
    rows = [row for row in rows if row.filled]
    plain = [row for row in rows if not row.cells[0].startswith(COMMENT_MARKS)] or rows
    if not plain:
        return None
    # Of equally common widths the lower one on the page wins, since titles come first.
    usual = Counter(len(row.cells) for row in reversed(plain)).most_common(1)[0][0]

    def unmarked(row: Row) -> Row:
        return Row([row.cells[0].lstrip("# "), *row.cells[1:]], row.start, row.stop)

    def names_columns(row: Row) -> bool:
        if row.cells[0].startswith("#") and len(row.cells) != usual:
            return False
        cells = set(map(fold, (*row.cells, unmarked(row).cells[0])))
        return wanted <= cells | {cell.partition(":")[0] for cell in cells}

    def starts_table(row: Row) -> bool:
        # A title is one cell, however a spreadsheet pads it, or a sentence cut at its spaces.
        return sum(map(bool, row.cells)) > 1 and (separator != " " or len(row.cells) == usual)

    content = [row for row in rows if not is_filler(row.cells, separator, usual)]
    if not content:
        return None
    header = next(filter(names_columns, rows), None) if wanted else None
    first = header or next(filter(starts_table, content), content[0])
    body = [row for row in content if row.start > first.start]
    titles = [row for row in content if row.start < first.start]
    if header and fold(header.cells[0]) not in wanted:
        first = unmarked(header)

    # Some programs end every row but the header with a separator, or the header alone.
    fits = body and usual >= first.filled and all(row.filled <= len(first.cells) for row in body)
    width = usual if fits else len(first.cells)
    agreeing = 1 + sum(len(row.cells) == width for row in body) if width > 1 else 0
    weight = 0.4 if separator == " " else 1
    score = (header is not None and width > 1, agreeing * weight, first.filled > 1)
    return score, Layout(separator, width, titles, first, body)
