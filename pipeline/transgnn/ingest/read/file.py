"""One input file, here or in an object store: its bytes, and what tells when they change."""

import hashlib
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from transgnn.errors import InputError
from transgnn.ingest.problems import Changed

MAX_HASHED_BYTES = 2**30
FETCHED_BYTES = 2**23  # at a time from an object store
# The names under which file systems report a file's version.
VERSION_KEYS = ("mtime", "ETag", "etag", "LastModified", "last_modified", "updated", "created")
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException)
DAMAGE_IN_ARCHIVES = (zipfile.BadZipFile, tarfile.TarError)


@dataclass(frozen=True)
class File:
    system: fsspec.AbstractFileSystem
    path: str
    # Its size and times when it was found. Even a file that is put back has other times.
    stamp: tuple[Any, ...] = field(default=(), compare=False)
    # The columns that its folders give it, as in `region=north/`.
    partition: Mapping[str, str | None] = field(default_factory=dict, compare=False)
    container: "File | None" = field(default=None, compare=False)  # if only that was named
    # Another machine may see other times, so only the process that found it compares them.
    finder: int = field(default_factory=os.getpid, compare=False)

    @staticmethod
    def found(system: fsspec.AbstractFileSystem, path: str, info: Mapping[str, Any]) -> "File":
        if isinstance(system, LocalFileSystem):
            status = Path(path).stat()
            return File(system, path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return File(system, path, (info["size"], *(str(info.get(key)) for key in VERSION_KEYS)))

    def __str__(self) -> str:
        if isinstance(self.system, LocalFileSystem):
            return self.path.removeprefix(f"{Path.cwd()}/")
        return self.system.unstrip_protocol(self.path)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def size(self) -> int:
        return self.stamp[0] if self.stamp else self.system.size(self.path)

    @property
    def is_on_disk(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    @contextmanager
    def open(self, seekable: bool = False) -> Iterator[IO[bytes]]:
        """Yield the file's bytes. A failure to read or decode them becomes an `InputError`.

        With `seekable`, a jump back costs nothing.
        """
        with self.explaining(), self._stream(seekable) as stream:
            if self.stamp and self.is_on_disk:
                status = os.fstat(stream.fileno())
                compared = 2 if self.finder == os.getpid() else 1
                if (status.st_size, status.st_mtime_ns)[:compared] != self.stamp[:compared]:
                    raise Changed.of(self)
            yield stream

    def read(self, start: int, stop: int) -> bytes:
        """Return some of the bytes, and fetch no others."""
        if self.is_on_disk:
            with self.open() as stream:
                stream.seek(start)
                return stream.read(stop - start)
        with self.explaining():
            return self.system.cat_file(self.path, start=start, end=stop)

    def must_be_whole(self) -> None:
        """Call it before telling of a line: a stretch of a file then gives up."""

    def _stream(self, seekable: bool) -> AbstractContextManager[IO[bytes]]:
        return self.system.open(self.path, "rb", block_size=FETCHED_BYTES)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except PermissionError:
            raise InputError(f"{self} may not be read.\nCheck its permissions.") from None
        except DAMAGE + DAMAGE_IN_ARCHIVES as error:
            cause = str(error).partition("\n")[0].rstrip(".:")
            raise InputError(
                f"{self} is cut off or damaged ({cause}).\nCopy or export it again."
            ) from None

    def identity(self) -> dict[str, Any]:
        """Return what changes when the content does, and as far as possible only then."""
        return self._content() | ({"partition": dict(self.partition)} if self.partition else {})

    def _content(self) -> dict[str, Any]:
        if self.is_on_disk and self.size <= MAX_HASHED_BYTES:
            with self.open() as stream:
                state = hashlib.sha256()
                while block := stream.read(2**20):
                    state.update(block)
            return {"sha256": state.hexdigest()}
        info = self.system.info(self.path)
        version = next((info[key] for key in VERSION_KEYS if key in info), None)
        return {"size": info["size"], "version": str(version)}
