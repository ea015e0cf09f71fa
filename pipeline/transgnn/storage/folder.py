"""A folder, on a disk or in an object store, whose files appear whole or not at all."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from transgnn.storage.bucket import Bucket
from transgnn.storage.cache import Cache
from transgnn.storage.disk import Disk


@dataclass(frozen=True)
class Folder:
    """A place for results. It is a plain value, so tasks on other machines can be given one."""

    url: str  # a path, or a URL that fsspec knows
    cache: Cache = field(default=Cache(), compare=False, repr=False)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self._at(name), self.cache)

    def __str__(self) -> str:
        return self.url

    @property
    def is_remote(self) -> bool:
        return "://" in self.url

    @property
    def _files(self) -> Disk | Bucket:
        return Bucket(self.cache) if self.is_remote else Disk()

    def _at(self, name: str) -> str:
        return f"{self.url.rstrip('/')}/{name}"

    def exists(self, name: str) -> bool:
        return self._files.exists(self._at(name))

    def names(self) -> list[str]:
        """Return the files and folders directly inside, without unfinished or hidden ones."""
        return sorted(name for name in self._files.names(self.url) if not name.startswith("."))

    def size(self, name: str) -> int:
        """Return the bytes in a file, or in all of a folder's files."""
        return self._files.size(self._at(name))

    def local(self, name: str) -> Path:
        """Return a path on this machine from which the file can be read or mapped.

        Open it soon: a copy of a remote file is only certain to stay for a minute.
        """
        return self._files.local(self._at(name))

    def writing(self, name: str) -> AbstractContextManager[Path]:
        """Yield a path to write to. It becomes the file `name` when the block ends well."""
        return self._files.writing(self._at(name))

    def remove(self, name: str) -> None:
        """Remove a file or a folder, if it is there."""
        self._files.remove(self._at(name))

    def move(self, name: str, to: "Folder") -> None:
        """Move a file or a folder into `to`, which may hold only what a cut-off move left."""
        self._files.move(self._at(name), to._at(name))

    def read_bytes(self, name: str) -> bytes:
        return self._files.read(self._at(name))

    def read_text(self, name: str) -> str:
        return self.read_bytes(name).decode()

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as path:
            path.write_text(text, encoding="utf-8")

    def read_json(self, name: str) -> Any:
        return json.loads(self.read_text(name))

    def write_json(self, name: str, value: Any) -> None:
        self.write_text(name, json.dumps(value, indent=2) + "\n")

    def array(self, name: str) -> np.ndarray:
        """Map the array `name` read-only."""
        return np.asarray(np.load(self.local(f"{name}.npy"), mmap_mode="r", allow_pickle=False))

    def save(self, name: str, array: np.ndarray) -> None:
        with self.creating(name, array.shape, array.dtype) as stored:
            stored[...] = array

    @contextmanager
    def creating(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Iterator[np.ndarray]:
        """Yield a writable map of zeros, which becomes the array `name` when the block ends."""
        shape = tuple(int(length) for length in shape)
        with self.writing(f"{name}.npy") as path:
            mapped = np.lib.format.open_memmap(path, "w+", dtype, shape)
            if math.prod(shape) and hasattr(os, "posix_fallocate"):
                # A full disk is an OSError here, but a bus error in a write to the map.
                with path.open("r+b") as file:
                    os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
            yield np.asarray(mapped)
