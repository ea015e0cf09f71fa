"""A folder whose files appear whole or not at all."""

import json
import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


@dataclass(frozen=True)
class Folder:
    """A place for results. It is a plain value, so tasks on other machines can be given one."""

    url: str

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.url.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.url

    def exists(self, name: str) -> bool:
        return Path(self.url, name).exists()

    def names(self) -> list[str]:
        """Return the files and folders directly inside, without unfinished or hidden ones."""
        return sorted(path.name for path in Path(self.url).glob("[!.]*"))

    def size(self, name: str) -> int:
        return Path(self.url, name).stat().st_size

    def local(self, name: str) -> Path:
        """Return a path on this machine from which the file can be read or mapped."""
        return Path(self.url, name)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a path to write to. It becomes the file `name` when the block ends well."""
        target = Path(self.url, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex[:12]}-{target.name}")
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        """Remove a file or a folder, if it is there."""
        path = Path(self.url, name)
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def move(self, name: str, to: "Folder") -> None:
        """Move a file or a folder into `to`, which must not hold that name."""
        Path(to.url).mkdir(parents=True, exist_ok=True)
        Path(self.url, name).rename(Path(to.url, name))

    def read_text(self, name: str) -> str:
        return Path(self.url, name).read_text(encoding="utf-8")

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
