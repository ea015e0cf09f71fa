"""Files on a local or shared disk."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from transgnn.storage.space import explaining_full_disk

DRAFT = ".draft-"
OUR_DRAFT = re.compile(rf"{re.escape(DRAFT)}[0-9a-f]{{12}}")
LOCK = ".lock"


class Disk:
    """The operations of a `Folder`, on paths. `Bucket` has the same ones on URLs."""

    def exists(self, path: str) -> bool:
        return Path(path).exists()

    def is_file(self, path: str) -> bool:
        return Path(path).is_symlink() or Path(path).is_file()

    def names(self, path: str) -> list[str]:
        return [inner.name for inner in Path(path).glob("*")]

    def size(self, path: str) -> int:
        if Path(path).is_dir():
            return sum(self.size(str(inner)) for inner in Path(path).glob("[!.]*"))
        return Path(path).stat().st_size

    def stamps(self, path: str) -> dict[str, str]:
        # A copy may keep the time of the last write, but no program sets that of the last change.
        return {
            str(file.relative_to(path)): f"{status.st_size} {status.st_ctime_ns}"
            for file in Path(path).rglob("*")
            if file.is_file() and (status := file.stat())
        }

    def read(self, path: str, start: int = 0, stop: int | None = None) -> bytes:
        with Path(path).open("rb") as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def local(self, path: str) -> Path:
        return Path(path)

    @contextmanager
    def writing(self, path: str, size: int | None, keep: bool = True) -> Iterator[Path]:
        target = Path(path)
        # A folder, since some writers put temporary files of their own beside their target.
        drafts = target.with_name(DRAFT + uuid.uuid4().hex[:12])
        with explaining_full_disk(target.parent, target.name, size), ExitStack() as stack:
            stack.callback(shutil.rmtree, drafts, ignore_errors=True)
            drafts.mkdir(parents=True)
            yield drafts / target.name
            # Without this, a power cut can leave the new name on an empty file.
            _sync(drafts / target.name)
            (drafts / target.name).replace(target)
        with suppress(OSError):  # some file systems cannot sync a folder
            _sync(target.parent)

    def remove(self, path: str) -> None:
        if self.is_file(path):
            Path(path).unlink(missing_ok=True)
        elif self.exists(path):
            shutil.rmtree(path)

    def move(self, path: str, to: str) -> None:
        if not self.is_file(path) and Path(to).is_dir():
            for name in self.names(path):
                self.move(f"{path}/{name}", f"{to}/{name}")
            Path(path).rmdir()
            return
        with explaining_full_disk(Path(to).parent):
            Path(to).parent.mkdir(parents=True, exist_ok=True)
            Path(path).rename(to)


def remove_drafts(folder: Path) -> None:
    """Remove what killed writers left in a locked folder, but not under another's lock."""
    for inner in folder.iterdir():
        with suppress(FileNotFoundError, PermissionError):
            if OUR_DRAFT.fullmatch(inner.name):
                shutil.rmtree(inner, ignore_errors=True)
            elif inner.is_dir() and not inner.is_symlink() and not (inner / LOCK).exists():
                remove_drafts(inner)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
