"""A folder, on a disk or in an object store, whose files appear whole or not at all."""

import json
import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from transgnn.errors import InputError
from transgnn.storage import owners
from transgnn.storage.bucket import Bucket
from transgnn.storage.cache import Cache
from transgnn.storage.disk import Disk

HEADER_BYTES = 128  # of a .npy file of up to a few dimensions
PARTS = ".parts"  # ends the name of a folder that holds an array in parts
# NumPy reads a header with `ast`, which in Python 3.11 fails if another thread uses it meanwhile.
PARSING = threading.Lock()


class Damaged(InputError, ValueError):
    """A stored file is not as it was written."""

    @staticmethod
    def at(url: object) -> "Damaged":
        artifact = re.match(r".*/[a-z]+-[0-9a-f]{16}(?=/)", str(url))
        return Damaged(
            f"{url} is cut off or damaged.\n"
            f"Remove {artifact[0] if artifact else 'it'}, and the next run makes it again."
        )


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

    def is_file(self, name: str) -> bool:
        """Whether `name` is there and is no folder. A symbolic link counts as a file."""
        return self._files.is_file(self._at(name))

    def names(self, hidden: bool = False) -> list[str]:
        """Return the files and folders directly inside; unfinished ones count as hidden."""
        return sorted(name for name in self._files.names(self.url) if hidden or name[0] != ".")

    def stamps(self) -> dict[str, str]:
        """Return, for every file at any depth but hidden ones, a text that any write changes."""
        found = self._files.stamps(self.url.rstrip("/"))
        return {name: found[name] for name in sorted(found) if "/." not in f"/{name}"}

    def size(self, name: str) -> int:
        """Return the bytes in a file, or in all of a folder's files."""
        return self._files.size(self._at(name))

    def local(self, name: str) -> Path:
        """Return a path on this machine from which the file can be read or mapped.

        Open it soon: a copy of a remote file is only certain to stay for a minute.
        """
        return self._files.local(self._at(name))

    def writing(
        self, name: str, size: int | None = None, keep: bool = True
    ) -> AbstractContextManager[Path]:
        """Yield a path to write to. It becomes the file `name` when the block ends well.

        `size` is for the message if the disk is full. A remote file stays in this machine's cache
        if `keep` is set, unless the machine is to hold only its own parts.
        """
        return self._files.writing(self._at(name), size, keep and not owners.current())

    def remove(self, name: str) -> None:
        """Remove a file or a folder, if it is there. A link is removed, and not what it names."""
        if self.is_remote and owners.current():
            from transgnn.storage.spread import release

            release(self / name)
        self._files.remove(self._at(name))

    def move(self, name: str, to: "Folder") -> None:
        """Move a file or a folder into `to`. A folder joins one of its name that is there."""
        self._files.move(self._at(name), to._at(name))

    def read_bytes(self, name: str, start: int = 0, stop: int | None = None) -> bytes:
        """Read from where the file is, and keep no copy."""
        return self._files.read(self._at(name), start, stop)

    def read_text(self, name: str) -> str:
        with self._parsing(name):
            return self.read_bytes(name).decode()

    def write_bytes(self, name: str, data: bytes | memoryview) -> None:
        with self.writing(name, len(data)) as path:
            path.write_bytes(data)

    def write_text(self, name: str, text: str) -> None:
        self.write_bytes(name, text.encode())

    def read_json(self, name: str) -> Any:
        with self._parsing(name):
            return json.loads(self.read_text(name))

    def write_json(self, name: str, value: Any) -> None:
        self.write_text(name, json.dumps(value, indent=2) + "\n")

    def array(self, name: str) -> np.ndarray:
        """Map the whole array `name` read-only. `spread` reads it without a whole copy."""
        with self._parsing(file := f"{name}.npy"):
            try:
                return _mapped(self.local(file))
            except FileNotFoundError:
                if not self.exists(name + PARTS):
                    raise
        from transgnn.storage.parts import joined

        return _mapped(joined(self, name))

    def has_array(self, name: str) -> bool:
        return self.exists(f"{name}.npy") or self.exists(name + PARTS)

    def remove_array(self, name: str) -> None:
        self.remove(f"{name}.npy")
        self.remove(name + PARTS)

    def nbytes(self, name: str) -> int:
        """Return the size of the array `name`. To map it would fetch it from an object store."""
        from transgnn.storage.parts import parts_of

        return sum(part.nbytes for part in parts_of(self, name))

    @contextmanager
    def _parsing(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, EOFError):
            raise Damaged.at(self._at(name)) from None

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
