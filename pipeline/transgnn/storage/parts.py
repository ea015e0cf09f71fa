"""An array as ranges of rows, which machines write and fetch one by one.

In an object store, an array that tasks fill is the folder `NAME.parts`: a `.npy` file for each
range, and `parts.json` with their lengths and checksums. An artifact with such an array has
format 2. A plain `NAME.npy` is read in ranges too.
"""

import io
import json
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from transgnn.storage import bucket, owners
from transgnn.storage.checksums import checksum, file_checksum
from transgnn.storage.files import Damaged, Files

HEADER_BYTES = 128  # of a .npy file of up to a few dimensions
PARTS = ".parts"  # ends the name of a folder that holds an array in parts
# NumPy reads a header with `ast`, which in Python 3.11 fails if another thread uses it meanwhile.
PARSING = threading.Lock()
INDEX = "parts.json"
FEWEST_PARTS, MOST_BYTES = 32, 2**26  # of a plain file, and of each of those


@dataclass(frozen=True)
class Part:
    """It is a plain value, and so can be sent to its owner."""

    folder: Files
    file: str
    version: str  # the checksum of a file of its own, or else the whole file's version
    dtype: np.dtype
    shape: tuple[int, ...]
    offset: int | None = None  # of its rows in a file that has others too

    @property
    def url(self) -> str:
        return str(self.folder / self.file) + ("" if self.offset is None else f"@{self.offset}")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def mapped(self) -> np.ndarray:
        """Map the rows, from this machine's cache if they are remote."""
        if not self.nbytes:
            return np.empty(self.shape, self.dtype)
        path = Path(str(self.folder / self.file))
        if self.folder.is_remote:
            path = self.folder.cache.get(self.url, self.version, self.nbytes, self._fetch)
        return np.asarray(np.memmap(path, self.dtype, "r", HEADER_BYTES, self.shape))

    def read(self) -> np.ndarray:
        """Return the rows in memory, and keep no copy."""
        if self.offset is None:
            data = self.folder.read_bytes(self.file)
            if checksum([data]) != self.version:
                raise Damaged.at(self.url)
        else:
            data = self.folder.read_bytes(self.file, self.offset, self.offset + self.nbytes)
        if len(data) < self.nbytes:
            raise Damaged.at(self.folder / self.file)
        rows = np.frombuffer(data, self.dtype, math.prod(self.shape), len(data) - self.nbytes)
        return rows.reshape(self.shape)

    def _fetch(self, draft: Path) -> None:
        with draft.open("wb") as file:
            file.writelines((header(self.shape, self.dtype), as_bytes(self.read())))


def header(shape: Sequence[int], dtype: np.dtype) -> bytes:
    text, described = io.BytesIO(), np.lib.format.dtype_to_descr(dtype)
    facts = {"descr": described, "fortran_order": False, "shape": tuple(map(int, shape))}
    np.lib.format.write_array_header_1_0(text, facts)
    assert text.tell() == HEADER_BYTES, dtype
    return text.getvalue()


def as_bytes(rows: np.ndarray) -> memoryview:
    return np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data


def describe(rows: np.ndarray) -> dict[str, Any]:
    return {"dtype": rows.dtype.str, "shape": list(rows.shape)}


def write_part(folder: Files, name: str, number: int, rows: np.ndarray) -> dict[str, Any]:
    """Store a part of the array `name`, and return what `write_index` needs to know of it."""
    parts, file = folder / f"{name}{PARTS}", _file(number)
    is_owner = bool((known := owners.current()) and known.is_here(number))
    with parts.writing(file, rows.nbytes, keep=False) as path:
        with path.open("wb") as stream:
            stream.writelines((header(rows.shape, rows.dtype), as_bytes(rows)))
        total = file_checksum(path)
        if is_owner:
            parts.cache.keep_too(str(parts / file), total, path)
    return describe(rows) | {"checksum": total}


def write_index(folder: Files, name: str, written: Sequence[dict[str, Any]]) -> None:
    """Make the parts one array."""
    index = {
        "dtype": written[0]["dtype"],
        "row": written[0]["shape"][1:],
        "lengths": [part["shape"][0] for part in written],
        "checksums": [part["checksum"] for part in written],
    }
    (folder / f"{name}{PARTS}").write_text(INDEX, json.dumps(index))


def part_of(folder: Files, name: str, number: int, written: dict[str, Any]) -> Part:
    form = np.dtype(written["dtype"]), tuple(written["shape"])
    return Part(folder / f"{name}{PARTS}", _file(number), written["checksum"], *form)


def parts_of(folder: Files, name: str) -> list[Part]:
    """Return the parts of the array `name` in order, without reading its rows."""
    try:
        index = (folder / f"{name}{PARTS}").read_json(INDEX)
    except FileNotFoundError:
        return _ranges_of(folder, f"{name}.npy")
    pairs = enumerate(zip(index["lengths"], index["checksums"], strict=True))
    return [
        part_of(folder, name, at, index | {"shape": [length, *index["row"]], "checksum": total})
        for at, (length, total) in pairs
    ]


def _ranges_of(folder: Files, file: str) -> list[Part]:
    version = bucket.version(str(folder / file))[0] if folder.is_remote else ""
    start = io.BytesIO(folder.read_bytes(file, 0, HEADER_BYTES))
    try:
        np.lib.format.read_magic(start)
        with PARSING:
            (length, *row), _, dtype = np.lib.format.read_array_header_1_0(start)
    except (ValueError, EOFError):
        raise Damaged.at(folder / file) from None
    size = max(math.prod(row) * dtype.itemsize, 1)
    step = max(min(-(-length // FEWEST_PARTS), MOST_BYTES // size), 1)
    return [
        Part(folder, file, version, dtype, (min(step, length - at), *row), HEADER_BYTES + at * size)
        for at in range(0, max(length, 1), step)
    ]


def joined(folder: Files, name: str) -> Path:
    """Return one file with all the parts of `name`, in this machine's cache."""
    parts = parts_of(folder, name)
    shape = (sum(part.shape[0] for part in parts), *parts[0].shape[1:])

    def join(draft: Path) -> None:
        with draft.open("wb") as file:
            file.write(header(shape, parts[0].dtype))
            file.writelines(as_bytes(part.read()) for part in parts)

    url, version = str(folder / f"{name}.npy"), "".join(x.version for x in parts)
    return folder.cache.get(url, version, sum(part.nbytes for part in parts), join)


def _file(number: int) -> str:
    return f"{number:06}.npy"
