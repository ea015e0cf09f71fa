"""Run the tasks of ingest: in threads of this process, or on a cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any

from transgnn.execution.executor import Executor, Item, Result, Stage
from transgnn.execution.sharing import num_threads
from transgnn.ingest.problems import Postponed, is_collecting
from transgnn.monitor.progress import Message, track
from transgnn.storage.artifact import SCRATCH
from transgnn.storage.folder import Folder
from transgnn.storage.space import temporary_folder

BYTES_PER_THREAD = 2**29  # of the budget: what a task may hold


class Workers(Executor):
    """Every task can read and write `scratch`."""

    def __init__(self, scratch: Folder, cluster: Executor | None = None, threads: int = 1) -> None:
        self.scratch, self._cluster, self._threads = scratch, cluster, threads
        self.is_local = cluster is None

    def map(
        self, stage: Stage, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Result]]:
        if self._cluster:
            return self._cluster.map(stage, work, items)
        if min(self._threads, len(items)) < 2:
            return super().map(stage, work, items)
        return _in_threads(work, items, self._threads)

    def call(self, stage: Stage, work: Callable[[], Result]) -> Result:
        [result] = self.each("working", _call, [work])
        return result

    def each(
        self,
        label: str,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        sizes: Sequence[int] | None = None,
    ) -> Iterator[Result]:
        """Yield the results in the order of the items, as if they had run here one by one.

        So too come their messages and problems, each once. `sizes` are in bytes, for progress.
        """
        task, waiting, turn = partial(_outcome, work, is_collecting()), {}, 0
        told: set[Message | str] = set()
        steps = [size >> 20 for size in sizes] if sizes else [1] * len(items)
        with track(label, sum(steps), "MiB" if sizes else "parts") as advance:
            for (at, _), outcome in self.map("ingest", task, list(enumerate(items))):
                waiting[at] = outcome
                advance(steps[at])
                while turn in waiting:
                    yield waiting.pop(turn).told(told)
                    turn += 1


@contextmanager
def working(folder: Folder, cluster: Executor | None, budget: int) -> Iterator[Workers]:
    """Yield the workers that make a store in `folder`."""
    folder.remove(SCRATCH)  # what a killed run left there may belong to other pieces
    try:
        if cluster:
            yield Workers(folder / SCRATCH / "ingest", cluster)
            return
        with temporary_folder() as temporary:
            yield Workers(Folder(temporary), None, min(num_threads(), budget // BYTES_PER_THREAD))
    finally:
        folder.remove(SCRATCH)


def write_scratch(folder: Folder, name: str, *data: Any) -> None:
    """Write buffers end to end. Scratch does not outlast a run, so no disk is waited for."""
    if folder.is_remote or f"/{SCRATCH}/" in folder.url:  # a lost task may still be writing
        with folder.writing(name, keep=False) as path, path.open("wb") as file:
            file.writelines(data)
        return
    path = Path(folder.url, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(data)


def _outcome(work: Callable[[Item], Any], goes_on: bool, item: tuple[int, Item]) -> Postponed:
    return Postponed.of(partial(work, item[1]), goes_on)


def _call(work: Callable[[], Result]) -> Result:
    return work()


def _in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[tuple[Item, Result]]:
    pool = ThreadPoolExecutor(threads)
    begun: deque[tuple[Item, Future[Result]]] = deque()
    try:
        for at, item in enumerate(items, 1):
            begun.append((item, pool.submit(copy_context().run, work, item)))
            while len(begun) > (2 * threads if at < len(items) else 0):
                first, future = begun.popleft()
                yield first, future.result()
    finally:
        pool.shutdown(cancel_futures=True)
