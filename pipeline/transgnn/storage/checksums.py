"""Checksums, which tell a stored file from a damaged one of the same size."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from transgnn.storage import owners
from transgnn.storage.folder import Folder

BLOCK = 2**22


def checksum(blocks: Iterable[Any]) -> str:
    """CRC-32 reads gigabytes a second. It finds accidents, and is no defence against intent."""
    total = 0
    for block in blocks:
        total = zlib.crc32(block, total)
    return f"{total:08x}"


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return checksum(iter(lambda: file.read(BLOCK), b""))


def checksums(folder: Folder, names: Iterable[str]) -> dict[str, str]:
    """This reads the files whole, so on a cluster it belongs in a task."""
    return {name: _stored_checksum(folder, name) for name in names}


def _stored_checksum(folder: Folder, name: str) -> str:
    if not (folder.is_remote and owners.current()):
        return file_checksum(folder.local(name))
    size = folder.size(name)
    starts = range(0, size, 16 * BLOCK)
    return checksum(folder.read_bytes(name, at, min(at + 16 * BLOCK, size)) for at in starts)
