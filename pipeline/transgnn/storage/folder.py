"""A place for results: files, and arrays that are whole or in parts."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from transgnn.storage.files import Files
from transgnn.storage.kept import release
from transgnn.storage.parts import HEADER_BYTES, PARSING, PARTS, joined, parts_of


class Folder(Files):
    def remove(self, name: str) -> None:
        if self.is_remote:
            release(self / name)
        super().remove(name)

    def array(self, name: str) -> np.ndarray:
        """Map the whole array `name` read-only. `spread` reads it without a whole copy."""
        with self._parsing(file := f"{name}.npy"):
            try:
                return _mapped(self.local(file))
            except FileNotFoundError:
                if not self.exists(name + PARTS):
                    raise
        return _mapped(joined(self, name))

    def has_array(self, name: str) -> bool:
        return self.exists(f"{name}.npy") or self.exists(name + PARTS)

    def remove_array(self, name: str) -> None:
        self.remove(f"{name}.npy")
        self.remove(name + PARTS)

    def nbytes(self, name: str) -> int:
        """Return the size of the array `name`. To map it would fetch it from an object store."""
        return sum(part.nbytes for part in parts_of(self, name))

    def save(self, name: str, array: np.ndarray) -> None:
        with self.creating(name, array.shape, array.dtype) as stored:
            stored[...] = array

    @contextmanager
    def creating(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Iterator[np.ndarray]:
        """Yield a writable map of zeros, which becomes the array `name` when the block ends."""
        shape = tuple(int(length) for length in shape)
        size = HEADER_BYTES + math.prod(shape) * np.dtype(dtype).itemsize
        with self.writing(f"{name}.npy", size) as path:
            mapped = np.lib.format.open_memmap(path, "w+", dtype, shape)
            if math.prod(shape) and hasattr(os, "posix_fallocate"):
                # A full disk is an OSError here, but a bus error in a write to the map.
                with path.open("r+b") as file:
                    os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
            yield np.asarray(mapped)


def _mapped(path: Path) -> np.ndarray:
    with PARSING:
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def located(place: str | os.PathLike[str]) -> str:
    text = os.fspath(place)
    return text if "://" in text else str(Path(text).expanduser().absolute())
