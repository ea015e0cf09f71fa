"""Checksums, which tell a stored file from a damaged one of the same size."""

import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from transgnn.storage import audit, owners
from transgnn.storage.files import Files

BLOCK = 2**22
TASK_BYTES, THREADS = 2**30, 4
POLYNOMIAL = 0xEDB88320

Span = tuple[str, int, int]  # of a file


def checksum(blocks: Iterable[Any]) -> str:
    """CRC-32 reads gigabytes a second. It finds accidents, and is no defence against intent."""
    total = 0
    for block in blocks:
        total = zlib.crc32(block, total)
    return f"{total:08x}"


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return checksum(iter(lambda: file.read(BLOCK), b""))


def checksums(folder: Files, names: Iterable[str]) -> dict[str, str]:
    """This reads the files whole, so on a cluster it belongs in a task."""
    return {name: file_checksum(folder.local(name)) for name in names}


def all_checksums(folder: Files, names: Iterable[str]) -> dict[str, str]:
    """Return the same, from as many tasks as the files' sizes call for."""
    if folder.is_remote and not owners.current():  # their copies are likely to be there, or wanted
        return audit.in_a_task(partial(checksums, folder, list(names)))
    totals, read, step = dict.fromkeys(names, 0), 0, TASK_BYTES // 16
    tasks: dict[int, list[Span]] = {}
    for name in totals:
        size = folder.size(name)
        for start in range(0, size, step):
            tasks.setdefault(read // TASK_BYTES, []).append((name, start, min(start + step, size)))
            read += min(step, size - start)
    found = audit.in_tasks([partial(_of_spans, folder, spans) for spans in tasks.values()])
    for spans, sums in zip(tasks.values(), found, strict=True):
        for (name, start, stop), total in zip(spans, sums, strict=True):
            totals[name] = total ^ (_shifted(totals[name], stop - start) if start else 0)
    return {name: f"{total:08x}" for name, total in totals.items()}


def _of_spans(folder: Files, spans: list[Span]) -> list[int]:
    def of_span(span: Span) -> int:
        name, start, stop = span
        step = stop - start if folder.is_remote else BLOCK
        blocks = (
            folder.read_bytes(name, at, min(at + step, stop)) for at in range(start, stop, step)
        )
        return int(checksum(blocks), 16)

    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(of_span, spans))


def _shifted(total: int, size: int) -> int:
    """Return what a checksum adds to that of `size` later bytes: its product with x^(8 size)."""
    power = 1 << 23  # x^8, with the lowest term in the highest bit
    while size:
        total = _product(total, power) if size & 1 else total
        power, size = _product(power, power), size >> 1
    return total


def _product(one: int, other: int) -> int:
    found = 0
    for bit in range(31, -1, -1):
        found ^= other * (one >> bit & 1)
        other = other >> 1 ^ POLYNOMIAL * (other & 1)
    return found
