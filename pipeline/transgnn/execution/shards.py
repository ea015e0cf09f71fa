"""Split work by node range, and store the ranges' results as arrays."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from pathlib import Path
from threading import Semaphore
from typing import Any

import numpy as np

from transgnn.execution.executor import Executor, Stage, side_by_side
from transgnn.monitor.progress import track
from transgnn.storage.artifact import SCRATCH
from transgnn.storage.files import Damaged
from transgnn.storage.folder import Folder
from transgnn.storage.parts import (
    HEADER_BYTES,
    as_bytes,
    describe,
    header,
    part_of,
    write_index,
    write_part,
)
from transgnn.storage.space import explaining_full_disk

MIN_SHARD, MAX_SHARD = 2**12, 2**17
DONE = "done.json"

ShardWork = Callable[[range], Mapping[str, np.ndarray]]
Note = dict[str, dict[str, Any]]  # what a shard wrote, by array


def ranges(whole: range, size: int) -> list[range]:
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def shards(num_nodes: int) -> list[range]:
    """Return node ranges that depend on the graph alone, so that no result depends on workers."""
    return ranges(range(num_nodes), min(max(-(-num_nodes // 32), MIN_SHARD), MAX_SHARD))


def map_shards(
    executor: Executor,
    stage: Stage,
    label: str,
    work: Callable[[range], Any],
    nodes: int | Sequence[range],
    finished: Callable[[range], bool],
    one_core: bool = False,
) -> dict[range, Any]:
    """Run `work` on each shard that an earlier attempt has not finished, and return its results."""
    every = shards(nodes) if isinstance(nodes, int) else nodes
    left, total, results = [x for x in every if not finished(x)], sum(map(len, every)), {}
    with track(label, total, "nodes", done=total - sum(map(len, left))) as advance:
        for shard, result in (partial(side_by_side, executor) if one_core else executor.map)(
            stage, work, left
        ):
            results[shard] = result
            advance(len(shard))
    return results


def fill(
    executor: Executor,
    stage: Stage,
    label: str,
    work: ShardWork,
    nodes: int | Sequence[range],
    folder: Folder,
    ragged: Collection[str] = (),
) -> dict[str, list[int]]:
    """Store in `folder`, for each name that `work` returns, all shards' arrays end to end.

    An array has a row for each node, unless it is `ragged`. Return the rows that each shard gave.
    Fills of one folder differ in their `label`.
    """
    every = shards(nodes) if isinstance(nodes, int) else list(nodes)
    notes = folder / SCRATCH / ("fill-" + re.sub(r"\W", "-", label))
    if not notes.exists(DONE):
        filling = Filling(folder, notes, every, frozenset(ragged))
        present = filling.notes_that_hold()
        with ThreadPoolExecutor(1) as beside:
            saving: Callable[[range], Any] = partial(filling.save_from, work)
            if executor.is_local:
                saving = partial(filling.save_later, work, beside, Semaphore())
            made = map_shards(executor, stage, label, saving, every, lambda x: _note(x) in present)
        made = {x: note.result() if isinstance(note, Future) else note for x, note in made.items()}
        written = [made.get(shard) or notes.read_json(_note(shard)) for shard in every]
        filling.finish(executor, stage, written)
        notes.write_json(DONE, {x: [note[x]["shape"][0] for note in written] for x in written[0]})
        if not folder.is_remote:
            for name in set(notes.names()) - {DONE}:
                notes.remove(name)
    return notes.read_json(DONE)


class Filling:
    """On a disk, each shard writes into its place in one file. In an object store, it is a part."""

    def __init__(
        self, folder: Folder, notes: Folder, every: list[range], ragged: Collection[str] = ()
    ) -> None:
        self.folder, self.notes, self.ragged = folder, notes, ragged
        self.starts, self.total = np.array([shard.start for shard in every]), every[-1].stop

    def notes_that_hold(self) -> set[str]:
        """Return the notes of an earlier attempt, unless a file that they speak of is gone."""
        present = {name for name in self.notes.names() if name.endswith(".json")}
        if present and not self.folder.is_remote:
            for name in self.notes.read_json(min(present)).keys() - set(self.ragged):
                if not any(place.exists(f"{name}.npy") for place in (self.notes, self.folder)):
                    return set()
        return present

    def save_from(self, work: ShardWork, shard: range) -> Note:
        return self.save(shard, work(shard))

    def save_later(
        self, work: ShardWork, thread: ThreadPoolExecutor, room: Semaphore, shard: range
    ) -> Future[Note]:
        """Wait for the disk while the next shard is computed. Only one waits at a time."""
        arrays = work(shard)
        room.acquire()
        note = thread.submit(self.save, shard, arrays)
        note.add_done_callback(lambda _: room.release())
        return note

    def save(self, shard: range, arrays: Mapping[str, np.ndarray]) -> Note:
        number, note = int(self.starts.searchsorted(shard.start)), {}
        for name, rows in arrays.items():
            assert name in self.ragged or len(rows) == len(shard), name
            note[name] = describe(rows)
            if len(self.starts) == 1:
                self.folder.save(name, rows)
            elif self.folder.is_remote:
                note[name] = write_part(self.folder, name, number, rows)
            elif name not in self.ragged:
                self._put(name, rows, shard.start, self.total, is_first=not number)
            elif len(rows) or not number:  # its place is known only at the end
                note[name] = write_part(self.notes, name, number, rows)
        self.notes.write_json(_note(shard), note)
        return note

    def finish(self, executor: Executor, stage: Stage, written: list[Note]) -> None:
        for name in written[0] if len(self.starts) > 1 else ():
            parts, file = [note[name] for note in written], f"{name}.npy"
            if self.folder.is_remote:
                write_index(self.folder, name, parts)
                continue
            if name in self.ragged:
                *starts, total = accumulate((part["shape"][0] for part in parts), initial=0)
                places = [(at, x, starts[at]) for at, x in enumerate(parts) if "checksum" in x]
                list(executor.map(stage, partial(self._copy, name, total), places))
            if self.notes.exists(file):
                self.notes.move(file, self.folder)
            elif not self.folder.exists(file):
                raise Damaged.at(self.notes / file)

    def _copy(self, name: str, total: int, place: tuple[int, dict[str, Any], int]) -> None:
        rows = part_of(self.notes, name, *place[:2]).read()
        self._put(name, rows, place[2], total, is_first=not place[0])

    def _put(self, name: str, rows: np.ndarray, start: int, total: int, is_first: bool) -> None:
        path, size = Path(self.notes.url, f"{name}.npy"), rows[:1].nbytes
        with explaining_full_disk(Path(self.folder.url), path.name, total * size):
            path.parent.mkdir(parents=True, exist_ok=True)
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                if is_first:
                    file.write(header((total, *rows.shape[1:]), rows.dtype))
                file.seek(HEADER_BYTES + start * size)
                file.write(as_bytes(rows))
                file.flush()
                os.fsync(file)


def _note(shard: range) -> str:
    return f"{shard.start}.json"
