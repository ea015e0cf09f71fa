"""One writer for a folder at a time. A lock ends with its process, however that ends."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from transgnn.errors import InputError
from transgnn.monitor.progress import say
from transgnn.storage.disk import LOCK, remove_drafts
from transgnn.storage.folder import Folder
from transgnn.storage.lease import leased
from transgnn.storage.space import explaining_full_disk


def locked(folder: Folder, *, wait: bool) -> AbstractContextManager[None]:
    """Hold `folder`. If another run holds it, either wait for that run or refuse."""

    def on_busy() -> None:
        if not wait:
            raise InputError(
                f"another run is writing to {folder}.\nWait for it, or set another output."
            ) from None
        say(f"waiting for another run, which is making {folder}")

    if folder.is_remote:
        return leased(folder.url.rstrip("/"), on_busy)
    return _file_locked(Path(folder.url), on_busy)


@contextmanager
def _file_locked(folder: Path, on_busy: Callable[[], None]) -> Iterator[None]:
    lock = FileLock(folder / LOCK)
    with explaining_full_disk(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / LOCK).is_dir():  # leases, which came with a copy from an object store
            shutil.rmtree(folder / LOCK, ignore_errors=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            on_busy()
            lock.acquire()
    try:
        remove_drafts(folder)
        yield
    except Exception:
        with suppress(OSError):
            remove_drafts(folder)  # of tasks that were cancelled
        raise
    finally:
        lock.release()
