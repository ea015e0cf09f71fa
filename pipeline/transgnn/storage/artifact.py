"""A stage's result: a folder named by the fingerprint of what it depends on, made once."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from transgnn.errors import InputError
from transgnn.monitor.memory import measuring
from transgnn.monitor.progress import say, warn
from transgnn.storage import audit
from transgnn.storage.checksums import all_checksums
from transgnn.storage.files import Damaged
from transgnn.storage.folder import Folder
from transgnn.storage.lock import locked
from transgnn.storage.parts import PARTS

MANIFEST = "manifest.json"
SCRATCH = "scratch"  # a subfolder for work in progress, removed when the artifact is complete

# The version of each stored format. Raise one only together with a migration from the last.
# A kind that is not listed, such as a new encoding, is at version 1.
FORMATS = {
    "database": 1,
    "tables": 1,
    "sentences": 1,
    "graph": 1,
    "structural": 1,
    "known": 1,
    "baselines": 1,
    "trial": 1,
    "blend": 1,
    "histories": 1,
    "aggregates": 1,
    "samples": 1,
    "landmarks": 1,
    "hops": 1,
    "similarity": 1,
    "degree": 1,
    "pagerank": 1,
    "betweenness": 1,
    "laplacian": 1,
    "community": 1,
    "model": 1,
    "checkpoint": 1,
    "outputs": 1,
    "approximate": 1,
    "patch": 1,
    "export": 1,
    "index": 1,
    "diagnostics": 1,
    "run": 1,
    "trials": 1,
}
IN_PARTS = 2  # the version of an artifact of any kind that has an array in parts

Facts = dict[str, Any]
FIELDS = ("fingerprint", "facts", "seconds", "peak_bytes", "settings")  # of an `Artifact`


@dataclass(frozen=True)
class Artifact:
    folder: Folder
    fingerprint: str
    facts: Facts  # what its maker measured or chose
    seconds: float  # how long it took to make
    peak_bytes: int  # in any one process
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False)  # the fingerprint's


def fingerprint(settings: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


def place(root: Folder, kind: str, settings: Mapping[str, Any]) -> Folder:
    return root / f"{kind}-{fingerprint(settings)}"


def check_format(kind: str, version: int, where: object, least: int = 1) -> None:
    if version > (newest := max(FORMATS.get(kind, 1), least)):
        raise InputError(
            f"{where} has {kind} format {version}, but this release reads up to {newest}.\n"
            "Upgrade transgnn-pipeline."
        )


def find(folder: Folder) -> Artifact | None:
    """Return the finished artifact in `folder`, or None if it is absent or unfinished.

    Its files' sizes are checked now, and their checksums before any new work.
    """
    if not (manifest := read_manifest(folder)):
        return None
    if name := _of_other_size(folder, manifest):
        raise damaged(folder, f"{name} is missing or cut off")
    return _opened(folder, manifest)


def build(
    root: Folder,
    kind: str,
    settings: Mapping[str, Any],
    make: Callable[[Folder], Facts],
    version: int = 1,
) -> Artifact:
    """Return the artifact for `settings`, calling `make` to fill its folder if it is not there.

    The manifest is written last, so `make` may find the files of an interrupted attempt.
    """
    folder = place(root, kind, settings)
    if (manifest := read_manifest(folder)) and not _of_other_size(folder, manifest):
        say(f"{kind}: up to date")
        return _opened(folder, manifest)
    with locked(folder, wait=True):
        if manifest := read_manifest(folder):
            if not (name := _of_other_size(folder, manifest)):
                return _opened(folder, manifest)
            _give_up(folder, manifest, f"{name} is missing or cut off")
        audit.trust(folder)
        started = time.monotonic()
        with measuring() as memory:
            facts = _attempt(make, folder)
        seconds = time.monotonic() - started
        files = [name for name in folder.stamps() if not name.startswith(f"{SCRATCH}/")]
        # A part's checksum is in its array's index, and is checked by whoever fetches it.
        parts = {name for name in files if f"{PARTS}/" in name}
        files = [name for name in files if not (name in parts and name.endswith(".npy"))]
        manifest = {
            "kind": kind,
            "format": max(FORMATS.get(kind, 1), IN_PARTS if parts else 1, version),
            "fingerprint": fingerprint(settings),
            "settings": settings,
            "facts": facts,
            "seconds": seconds,
            "peak_bytes": memory.bytes,
            "files": {name: folder.size(name) for name in folder.names() if name != SCRATCH},
            "checksums": all_checksums(folder, files),
        }
        folder.write_json(MANIFEST, manifest)
        folder.remove(SCRATCH)
    say(f"{kind}: done in {seconds:.1f} s")
    return _opened(folder, manifest)


def discard(folder: Folder) -> None:
    """Remove an artifact's own files. The caller holds its lock, or that of its run."""
    if manifest := read_manifest(folder):
        for name in (SCRATCH, *manifest["files"], MANIFEST):  # a cut-off removal shows as damage
            folder.remove(name)


def _attempt(make: Callable[[Folder], Facts], folder: Folder) -> Facts:
    """Without a scratch folder there is nothing to go on from, so a failure leaves no files."""
    before = folder.names()
    try:
        return make(folder)
    except Exception as error:
        with suppress(OSError):
            if SCRATCH not in (names := folder.names()):
                for name in set(names) - set(before):
                    folder.remove(name)
        if isinstance(error, FileNotFoundError) and str(error.filename).startswith(
            f"{folder / SCRATCH}/"
        ):
            raise Damaged.at(error.filename) from None
        raise


def read_manifest(folder: Folder) -> dict[str, Any] | None:
    if not folder.exists(MANIFEST):
        return None
    try:
        manifest = folder.read_json(MANIFEST)
        check_format(manifest["kind"], manifest["format"], folder, IN_PARTS)
        return manifest | {key: manifest[key] for key in (*FIELDS, "files")}
    except (ValueError, KeyError, TypeError):
        raise damaged(folder, f"{MANIFEST} cannot be read") from None


def _of_other_size(folder: Folder, manifest: dict[str, Any]) -> str | None:
    for name, size in manifest["files"].items():
        if not folder.exists(name) or folder.size(name) != size:
            return name
    return None


def _opened(folder: Folder, manifest: dict[str, Any]) -> Artifact:
    if manifest.get("checksums"):  # the first release recorded none
        audit.owe(folder, partial(_verify, folder, manifest))
    return Artifact(folder, *(manifest[key] for key in FIELDS))


def _verify(folder: Folder, manifest: dict[str, Any]) -> bool:
    recorded = manifest["checksums"]
    found = all_checksums(folder, recorded.keys() & folder.stamps())
    if not (changed := [name for name in recorded if found.get(name) != recorded[name]]):
        return True
    # A model is only refused, and may lie where no lock can be written.
    with nullcontext() if manifest["kind"] == "model" else locked(folder, wait=True):
        if read_manifest(folder) == manifest:  # else another run has seen to it
            _give_up(folder, manifest, f"{changed[0]} is not as it was written")
    return False


def _give_up(folder: Folder, manifest: dict[str, Any], problem: str) -> None:
    """Discard what can be made again as it was. Whether a model goes is for its owner to say."""
    if manifest["kind"] == "model":
        raise damaged(folder, problem)
    warn(f"{folder} is damaged, and is made again: {problem}.")
    discard(folder)


def damaged(folder: Folder, problem: str) -> InputError:
    return InputError(
        f"{folder} is damaged: {problem}.\nRestore it from a copy. Or remove that folder, and the "
        "next `transgnn run` of its run makes it again."
    )
