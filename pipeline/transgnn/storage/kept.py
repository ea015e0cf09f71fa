"""The parts that an owner's process has mapped."""

import resource
import threading
from contextlib import suppress
from functools import partial

from numpy import ndarray

from transgnn.storage import owners
from transgnn.storage.files import Files
from transgnn.storage.parts import Part

_kept: dict[Part, ndarray] = {}
_keeping = threading.Lock()


def kept(part: Part) -> ndarray:
    """Return a part's rows in its owner's process, which fetches them once."""
    if (rows := _kept.get(part)) is None:
        if not _kept:  # each map holds a descriptor
            with suppress(ValueError, OSError):
                most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
                resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        rows = part.mapped()
        with _keeping:
            _kept[part] = rows
    return rows


def release(folder: Files) -> None:
    """Have the owners give up their copies of all that is in `folder`."""
    if known := owners.current():
        known.tell_all(partial(_drop, folder))


def _drop(folder: Files) -> None:
    with _keeping:
        for part in [x for x in _kept if x.url.startswith((f"{folder}/", f"{folder}@"))]:
            del _kept[part]
            folder.cache.forget(part.url)
