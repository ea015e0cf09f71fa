"""Read JSON as rows: an object on each line, an array of objects, or one object by id."""

import codecs
import itertools
import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from transgnn.errors import InputError
from transgnn.ingest.problems import report
from transgnn.ingest.read.cells import Block, quoted
from transgnn.ingest.read.conventions import is_usual_name
from transgnn.ingest.read.files import File
from transgnn.ingest.read.layout import fold
from transgnn.ingest.read.text import BLOCK_BYTES, decompressed, line_batches
from transgnn.monitor.progress import warn

MAX_JSON_BYTES = 2**30  # of a file that is one value
SAMPLE_LINES = 10_000  # whose keys are the columns


def holds_json(file: File) -> bool:
    return _start(file).startswith((b'{"', b"[{"))


def _start(file: File) -> bytes:
    with decompressed(file) as (_, stream):
        return b"".join(stream.read(256).removeprefix(codecs.BOM_UTF8).split())


def read_json(file: File, cure: str, **options: Any) -> Any:
    """Return a whole file's value."""
    with decompressed(file) as (_, stream):
        text = stream.read(MAX_JSON_BYTES + 1)
    if len(text) > MAX_JSON_BYTES:
        raise InputError(f"{file} holds more than 1 GiB of JSON.\nUse JSON Lines or Parquet.")
    try:
        return json.loads(text, **options)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is cut off, or is not JSON ({error}).\n{cure}") from None


@dataclass(frozen=True)
class JsonTable:
    file: File
    unit: Literal["line", "row", "entry"]  # a row is in an array, and an entry in an object
    names: list[str]

    @classmethod
    def open(cls, file: File, names: Collection[str]) -> "JsonTable":
        """`names` are columns that the config expects."""
        if _is_one_object(file) and _is_by_id(file, names):
            return cls(file, "entry", ["id", "label"])
        table = cls(file, "row" if _start(file).startswith(b"[") else "line", [])
        for _, records, _ in itertools.islice(table._batches(), 1):
            objects = [x for x in records[:SAMPLE_LINES] if isinstance(x, dict)]
            if not all(isinstance(x, list | dict) for record in objects for x in record.values()):
                table.names.extend(dict.fromkeys(key for record in objects for key in record))
        if not table.names or re.search("[\\ud800-\\udfff]", "".join(table.names)):
            raise _no_rows(file)
        return table

    def _batches(self) -> Iterator[tuple[np.ndarray, list[Any], int]]:
        if self.unit != "line":
            # Pairs keep a repeated id.
            hook = tuple if self.unit == "entry" else None
            records = read_json(self.file, "Export it again.", object_pairs_hook=hook)
            records = [{"id": x, "label": y} for x, y in records] if hook else records
            yield np.arange(len(records)), records, self.file.size
            return
        for numbers, lines, position in line_batches(self.file, skip=0):
            yield numbers, list(map(_parsed, lines)), position

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        known, broken = set(self.names), False
        for numbers, records, position in self._batches():
            whole = np.array([isinstance(record, dict) for record in records], bool)
            if not whole.all() and not broken:
                self.file.must_be_whole()
                at, broken = int(whole.argmin()), True
                report(
                    InputError(
                        f"{self.place(numbers[at])}: {quoted(records[at])} is not a JSON "
                        "object.\nCorrect the line, or check whether the file is cut off."
                    )
                )
            rows = [record for record in records if isinstance(record, dict)]
            for name in sorted(set().union(*rows) - known):
                known.add(name)
                warn(f'{self.file}: "{name}" is left out, since the first lines lack that key')
            cells = [as_array([row.get(self.names[at]) for row in rows]) for at in columns]
            yield Block(cells, numbers[whole], position)

    def place(self, row: int) -> str:
        return f"{self.file}, {self.unit} {row + 1}"


def _no_rows(file: File) -> InputError:
    return InputError(
        f"{file} holds no JSON objects as rows.\nWrite one on each line, or an array of them. "
        "Features by id go in data.nodes.feature_files."
    )


def _is_one_object(file: File) -> bool:
    with decompressed(file) as (_, stream):
        start = stream.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8).strip()
    return start.startswith(b"{") and not re.match(rb"[^\r\n]*\}[ \t,]*[\r\n]|.*\n\{", start)


def _is_by_id(file: File, names: Collection[str]) -> bool:
    """Tell `{"7": "cat", "8": "dog"}` from a table of one row."""
    pairs = read_json(file, "Export it again.", object_pairs_hook=tuple)
    keys, values = {fold(key) for key, _ in pairs}, [value for _, value in pairs]
    items = [x for value in values for x in (value if isinstance(value, list) else [value])]
    is_nested = any(isinstance(item, tuple | list) for item in items)
    if is_nested and keys & {"nodes", "links", "edges", "elements", "graph"}:
        raise InputError(
            f"{file} seems to be a whole graph in JSON, which is not read as a table.\n"
            "Write its array of edges to one file, and its array of nodes to another."
        )
    is_row = keys & set(map(fold, names)) or any(
        is_usual_name(x) and not x[-1].isdigit() for x in keys
    )
    if is_row or (len(keys) < 4 and not any(map(str.isdigit, "".join(keys))) and not names):
        return False
    if is_nested or not pairs or (names and any(isinstance(value, list) for value in values)):
        raise _no_rows(file)
    return True


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return line.strip()


def as_array(values: list[Any]) -> pa.Array:
    """Return Python values in their common type, or else as the text that a CSV would hold."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        texts = (x if isinstance(x, str | None) else json.dumps(x, default=str) for x in values)
        # JSON can hold half of a character, as where a post was cut off in an emoji.
        return pa.array((x and x.encode(errors="backslashreplace") for x in texts), pa.string())
