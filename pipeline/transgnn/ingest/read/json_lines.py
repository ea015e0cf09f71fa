"""Read JSON Lines: an object on each line."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from transgnn.errors import InputError
from transgnn.ingest.problems import report
from transgnn.ingest.read.cells import Block, quoted
from transgnn.ingest.read.files import File
from transgnn.ingest.read.text import line_batches, read_lines
from transgnn.progress import warn

SAMPLE_LINES = 10_000  # whose keys are the columns


def holds_json(file: File) -> bool:
    with read_lines(file) as lines:
        start = "".join(line.lstrip("\ufeff").strip() for line in itertools.islice(lines, 3))
    return start.startswith(('{"', '{ "', "[{"))


@dataclass(frozen=True)
class JsonTable:
    file: File
    names: list[str]

    @classmethod
    def open(cls, file: File) -> "JsonTable":
        names: dict[str, Any] = {}
        for _, lines, _ in itertools.islice(line_batches(file, skip=0), 1):
            for line in lines[:SAMPLE_LINES]:
                names |= _record(line) or {}
        if not names:
            raise InputError(
                f"{file} is JSON, but no line is a whole object.\nWrite a row on each line, as "
                "pandas does with lines=True. Features by id go in data.nodes.feature_files."
            )
        return cls(file, list(names))

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        known, broken = set(self.names), False
        for numbers, lines, position in line_batches(self.file, skip=0):
            records = list(map(_record, lines))
            whole = np.array([record is not None for record in records])
            if not whole.all() and not broken:
                at, broken = int(whole.argmin()), True
                report(
                    InputError(
                        f"{self.place(numbers[at])}: {quoted(lines[at].strip())} is not a JSON "
                        "object.\nCorrect the line, or check whether the file is cut off."
                    )
                )
            rows = [record for record in records if record is not None]
            for name in sorted(set().union(*rows) - known):
                known.add(name)
                warn(f'{self.file}: "{name}" is left out, since the first lines lack that key')
            cells = [as_array([row.get(self.names[at]) for row in rows]) for at in columns]
            yield Block(cells, numbers[whole], position)

    def place(self, row: int) -> str:
        return f"{self.file}, line {row + 1}"


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def as_array(values: list[Any]) -> pa.Array:
    """Return Python values in their common type, or else as the text that a CSV would hold."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        texts = (x if isinstance(x, str | None) else json.dumps(x, default=str) for x in values)
        return pa.array(texts, pa.string())
