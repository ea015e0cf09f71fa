"""One writer for a folder at a time. A lock ends with its process, however that ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from transgnn.errors import InputError
from transgnn.progress import say
from transgnn.storage.folder import Folder


@contextmanager
def locked(folder: Folder, *, wait: bool) -> Iterator[None]:
    """Hold `folder`. If another run holds it, either wait for that run or refuse."""
    Path(folder.url).mkdir(parents=True, exist_ok=True)
    lock = FileLock(Path(folder.url, ".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        if not wait:
            raise InputError(
                f"another run is writing to {folder}.\nWait for it, or set another output."
            ) from None
        say(f"waiting for another run, which is making {folder}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
