"""The files of a folder, on a disk or in an object store. Each appears whole or not at all."""

import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from transgnn.errors import InputError
from transgnn.storage import owners
from transgnn.storage.bucket import Bucket
from transgnn.storage.cache import Cache
from transgnn.storage.disk import Disk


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
class Files:
    """It is a plain value, so tasks on other machines can be given one."""

    url: str  # a path, or a URL that fsspec knows
    cache: Cache = field(default=Cache(), compare=False, repr=False)

    def __truediv__(self, name: str) -> Self:
        return type(self)(self._at(name), self.cache)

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
        self._files.remove(self._at(name))

    def move(self, name: str, to: "Files") -> None:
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

    @contextmanager
    def _parsing(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, EOFError):
            raise Damaged.at(self._at(name)) from None
