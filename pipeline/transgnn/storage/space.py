"""What users are told of a full disk."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from transgnn.errors import RunError

PREFIX = "transgnn-"  # of every temporary folder
GOES_ON = "The same command goes on from the last finished work."


def size_text(size: float) -> str:
    for unit, power in (("TiB", 40), ("GiB", 30), ("MiB", 20)):
        if size >= 2**power:
            return f"{size / 2**power:.1f} {unit}"
    return f"{size / 2**10:.1f} KiB"


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(nearest(path)).free


def has_plenty(url: str, size: int) -> bool:
    """Whether a place can spare that much for something that is only convenient."""
    return "://" not in url and size <= free_bytes(Path(url)) / 10


def nearest(path: Path) -> Path:
    """Return `path`, or the folder in which it would be made."""
    path = path.absolute()
    return next(above for above in (path, *path.parents) if os.path.exists(above))  # noqa: PTH110


@contextmanager
def explaining_full_disk(
    folder: Path, what: str = "the run", size: int | None = None, setting: str = ""
) -> Iterator[None]:
    """The block writes `what`, of `size` bytes if that is known, and clears up if it fails.

    `setting` would move `folder` to another disk.
    """
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        # By the text, as safetensors raises errors of its own without the number.
        codes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if not (code := next((x for x in codes if os.strerror(x) in str(error)), None)):
            raise
        cure = "Raise the limit on a file's size" if code == errno.EFBIG else "Free some space"
        if setting := setting or "TMPDIR" * _is_temporary(folder):
            cure += f", or set {setting} to another disk"
        free = size_text(free_bytes(folder))
        if size:
            cure += f": {what} needs {size_text(size)}, and {free} is free"
        elif code == errno.ENOSPC:
            cure += f": {what} needs more than the {free} that is free"
        raise RunError(
            f"cannot write to {folder}: {os.strerror(code).lower()}.\n{cure}. {GOES_ON}"
        ) from None


@contextmanager
def temporary_folder() -> Iterator[str]:
    """Yield a folder in TMPDIR for work that may fill its disk."""
    with (
        explaining_full_disk(Path(tempfile.gettempdir()), "temporary work", setting="TMPDIR"),
        tempfile.TemporaryDirectory(prefix=PREFIX) as folder,
    ):
        yield folder


def _is_temporary(folder: Path) -> bool:
    return bool(tempfile.tempdir) and str(folder).startswith(f"{tempfile.tempdir}/{PREFIX}")
