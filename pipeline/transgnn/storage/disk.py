"""Files on a local or shared disk."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from transgnn.errors import RunError

DRAFT = ".draft-"
LOCK = ".lock"


class Disk:
    """The operations of a `Folder`, on paths. `Bucket` has the same ones on URLs."""

    def exists(self, path: str) -> bool:
        return Path(path).exists()

    def names(self, path: str) -> list[str]:
        return [inner.name for inner in Path(path).glob("*")]

    def size(self, path: str) -> int:
        if Path(path).is_dir():
            return sum(self.size(str(inner)) for inner in Path(path).glob("[!.]*"))
        return Path(path).stat().st_size

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def local(self, path: str) -> Path:
        return Path(path)

    @contextmanager
    def writing(self, path: str) -> Iterator[Path]:
        target = Path(path)
        # A folder, since some writers put temporary files of their own beside their target.
        drafts = target.with_name(DRAFT + uuid.uuid4().hex[:12])
        try:
            with explaining_full_disk(target.parent):
                drafts.mkdir(parents=True)
                yield drafts / target.name
                # Without this, a power cut can leave the new name on an empty file.
                _sync(drafts / target.name)
                (drafts / target.name).replace(target)
            with suppress(OSError):  # some file systems cannot sync a folder
                _sync(target.parent)
        finally:
            shutil.rmtree(drafts, ignore_errors=True)

    def remove(self, path: str) -> None:
        if Path(path).is_dir():
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)

    def move(self, path: str, to: str) -> None:
        Path(to).parent.mkdir(parents=True, exist_ok=True)
        Path(path).rename(to)


def remove_drafts(folder: Path) -> None:
    """Remove what killed writers left in a locked folder, but not under another's lock."""
    for inner in folder.iterdir():
        if inner.name.startswith(DRAFT):
            shutil.rmtree(inner, ignore_errors=True)
        elif inner.is_dir() and not inner.is_symlink() and not (inner / LOCK).exists():
            with suppress(FileNotFoundError, PermissionError):
                remove_drafts(inner)


@contextmanager
def explaining_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        # By the text, as safetensors and DuckDB raise errors of their own without the number.
        for code in (errno.ENOSPC, errno.EDQUOT):
            if os.strerror(code) in str(error):
                raise RunError(
                    f"cannot write to {folder}: {os.strerror(code).lower()}.\n"
                    "Free some space. The same command goes on from the last finished work."
                ) from None
        raise


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
