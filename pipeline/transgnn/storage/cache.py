"""This machine's copies of remote files, shared by all of a user's processes."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from transgnn.errors import InputError
from transgnn.storage.disk import DRAFT, LOCK
from transgnn.storage.private import private_folder
from transgnn.storage.space import explaining_full_disk

LAYOUT = 1
SETTING = "cluster.cache.path"
DEFAULT_SIZE = 50 * 2**30
# A path that was just handed out may not be open yet. Once it is, removing the file is harmless.
SECONDS_KEPT = 60


@dataclass(frozen=True)
class Cache:
    """A copy is named by its URL and its version there, so a rewritten file is fetched again."""

    path: str | None = None
    size: int = DEFAULT_SIZE

    def root(self) -> Path:
        base = Path(self.path or tempfile.gettempdir()).expanduser()
        try:
            with explaining_full_disk(base, "the cache", setting=SETTING):
                root = private_folder(base, f"cache-{LAYOUT}")
        except OSError as error:
            raise InputError(
                f"{base} cannot be written ({error.strerror}).\nSet {SETTING}."
            ) from None
        if not root:
            raise InputError(f"the cache in {base} belongs to another user.\nSet {SETTING}.")
        return root

    def get(self, url: str, version: str, size: int, fetch: Callable[[Path], None]) -> Path:
        """Return the copy of `url`. One process calls `fetch` if there is none; others wait."""
        copy = self._copy(url, version)
        # A fixed set of locks, since a lock file cannot be removed safely.
        with FileLock(copy.with_name(f"{LOCK}-{copy.name[:2]}")):
            try:
                os.utime(copy)
            except FileNotFoundError:
                with self.draft(url, size) as draft:
                    fetch(draft)
                    self.keep(url, version, draft)
        return copy

    @contextmanager
    def draft(self, url: str, size: int = 0) -> Iterator[Path]:
        """Make room for `size` bytes, and yield a path that `keep` can turn into a copy."""
        root = self.root()
        name = url.rpartition("/")[2]
        with explaining_full_disk(root, name, size, SETTING), ExitStack() as stack:
            self._trim(self.size - size)
            with FileLock(root / LOCK):
                _remove_abandoned(root)
                drafts = Path(tempfile.mkdtemp(prefix=DRAFT, dir=root))
                stack.callback(shutil.rmtree, drafts, ignore_errors=True)
                stack.enter_context(FileLock(drafts / LOCK))
            yield drafts / name

    def keep(self, url: str, version: str, draft: Path) -> None:
        self.forget(url)
        os.utime(draft)
        with draft.open("rb") as file:
            os.fsync(file)  # a copy is trusted by its name, after a power cut too
        draft.replace(self._copy(url, version))
        self._trim(self.size)

    def keep_too(self, url: str, version: str, written: Path) -> None:
        """Like `keep`, for a draft that is still needed where it is."""
        (link := written.with_name(f"kept-{written.name}")).hardlink_to(written)
        self.keep(url, version, link)

    def forget(self, url: str) -> None:
        for copy in self.root().glob(f"{_key(url)}-*"):
            copy.unlink(missing_ok=True)

    def _copy(self, url: str, version: str) -> Path:
        # The name's end is kept, as readers go by its suffix.
        return self.root() / f"{_key(url)}-{_key(version)}-{url.rpartition('/')[2][-48:]}"

    def _trim(self, size: int) -> None:
        copies = []
        for copy in self.root().glob("[!.]*"):
            with suppress(FileNotFoundError):
                status = copy.stat()
                copies.append((status.st_mtime, status.st_size, copy))
        total = sum(length for _, length, _ in copies)
        for used, length, copy in sorted(copies):
            if total <= size or used > time.time() - SECONDS_KEPT:
                return
            copy.unlink(missing_ok=True)
            total -= length


def _key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _remove_abandoned(root: Path) -> None:
    for drafts in root.glob(f"{DRAFT}*"):
        with suppress(Timeout, OSError), FileLock(drafts / LOCK, timeout=0):
            shutil.rmtree(drafts)
