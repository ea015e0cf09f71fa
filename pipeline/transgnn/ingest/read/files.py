"""Find the files that a path names, here or in an object store, and tell when they change."""

import glob
import hashlib
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from transgnn.errors import InputError, suggestion

MAX_HASHED_BYTES = 2**30
# The names under which file systems report a file's version.
VERSION_KEYS = ("mtime", "ETag", "etag", "LastModified", "last_modified", "updated", "created")
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


@dataclass(frozen=True)
class File:
    system: fsspec.AbstractFileSystem
    path: str

    def __str__(self) -> str:
        if isinstance(self.system, LocalFileSystem):
            return self.path.removeprefix(f"{Path.cwd()}/")
        return self.system.unstrip_protocol(self.path)

    @property
    def size(self) -> int:
        return self.system.size(self.path)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield the file's bytes. A failure to read or decode them becomes an `InputError`."""
        try:
            with self.system.open(self.path, "rb") as stream:
                yield stream
        except PermissionError:
            raise InputError(f"{self} may not be read.\nCheck its permissions.") from None
        except DAMAGE as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise InputError(
                f"{self} is cut off or damaged ({cause}).\nCopy or export it again."
            ) from None

    def identity(self) -> dict[str, Any]:
        """Return what changes when the content does, and as far as possible only then."""
        info = self.system.info(self.path)
        if isinstance(self.system, LocalFileSystem) and info["size"] <= MAX_HASHED_BYTES:
            with self.open() as stream:
                state = hashlib.sha256()
                while block := stream.read(2**20):
                    state.update(block)
            return {"sha256": state.hexdigest()}
        version = next((info[key] for key in VERSION_KEYS if key in info), None)
        return {"size": info["size"], "version": str(version)}


def find_files(paths: Sequence[str], setting: str) -> list[File]:
    """Return each file that `paths` name, once: they may be files, folders or globs."""
    found: dict[File, None] = {}
    for url in paths:
        try:
            system, path = fsspec.url_to_fs(url) if "://" in url else (LocalFileSystem(), url)
            system.invalidate_cache()  # a listing kept from an earlier run would hide a change
            names = _expand(system, path)
            if not names:
                raise InputError(f"{setting}: {_absence(File(system, path))}")
        except (ImportError, ValueError, OSError) as error:
            raise InputError(
                f"{setting}: {url} cannot be opened.\n{str(error).rstrip('.')}."
            ) from None
        found |= dict.fromkeys(File(system, name) for name in names)
    return list(found)


def _expand(system: fsspec.AbstractFileSystem, path: str) -> list[str]:
    if system.isfile(path):
        return [path]
    if system.isdir(path):
        # Spark and Hadoop leave _SUCCESS and .crc files beside their tables.
        inside = {name: name.removeprefix(path).split("/") for name in system.find(path)}
        return sorted(
            name
            for name, parts in inside.items()
            if not any(part.startswith((".", "_")) for part in parts)
        )
    if not glob.has_magic(path):
        return []
    # The folders that exist are meant literally, whatever characters their names hold.
    folder = path
    while glob.has_magic(folder) and not system.isdir(folder):
        folder = folder.rpartition("/")[0]
    matches = system.glob(glob.escape(folder) + path.removeprefix(folder))
    return [name for match in sorted(matches) for name in _expand(system, match)]


def _absence(file: File) -> str:
    if file.system.isdir(file.path):
        return f"the folder {file} holds no file.\nName a CSV or Parquet file."
    folder, _, name = file.path.rpartition("/")
    beside = file.system.ls(folder, detail=False) if file.system.isdir(folder) else []
    names = sorted(path.rpartition("/")[2] for path in beside)
    problem = "matches no file" if glob.has_magic(name) else "does not exist"
    return f"{file} {problem}.\n{suggestion(name, names) if names else 'Correct the path.'}"
