"""Tell the files that a run writes at its top from a user's, which are never moved or removed."""

import fnmatch
import os
import re

from transgnn.storage.folder import Folder
from transgnn.train.history import EVENTS

PARTS = r"part-\d{10}\.parquet"
FOLDERS = {
    "embeddings": PARTS,
    "predictions": PARTS,
    "samples": PARTS,
    "index": r"index\.json|ids\.parquet|blend\.safetensors|"
    r"(part|items)-\d+\.faiss|(ptr|indices|test_edges|turns)\.npy",
    "npy": r"embeddings\.npy|ids\.csv",
    "word2vec": r"embeddings\.txt",
    EVENTS: r"events\.out\.tfevents\.\d{10}",
}


def own_names(parent: Folder, name: str) -> list[str]:
    """Return the files in the folder `name` that are named as a run names them."""
    pattern = FOLDERS.get(name)
    return [x for x in (parent / name).names() if pattern and re.fullmatch(pattern, x)]


def own_paths(parent: Folder, name: str) -> list[str]:
    """Return `name` itself if it holds nothing else, or else the run's files in it.

    A link counts as a file, so nothing is done to what it names.
    """
    if parent.is_file(name):
        return [name]
    own = own_names(parent, name)
    return [name] if own and own == (parent / name).names(True) else [f"{name}/{x}" for x in own]


def remove_own(parent: Folder, name: str) -> None:
    for path in own_paths(parent, name):
        parent.remove(path)


def names_own(path: str, parent: Folder, name: str) -> bool:
    """Whether an input's `path`, or glob, takes in a run's files in the folder `name`."""
    inner = _below(path, parent / name)
    return inner is not None and (not inner or bool(fnmatch.filter(own_names(parent, name), inner)))


def lies_in(folder: Folder, path: str) -> bool:
    """Whether reading the input `path` would reach `folder`. Readers pass over hidden names."""
    inner = _below(folder, path)
    return inner is not None and not re.search(r"/[._]", f"/{inner}")


def _below(inner: object, outer: object) -> str | None:
    """Return the way from `outer` down to `inner`, if there is one."""
    low, high = (x if "://" in x else os.path.realpath(x) for x in (str(inner), str(outer)))
    return low[len(high) + 1 :] if f"{low}/".startswith(f"{high}/") else None
