"""The one interface through which stages run work, and its form for this process."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Literal, TypeVar

from transgnn.execution.sharing import num_threads

Item = TypeVar("Item")
Result = TypeVar("Result")
Stage = Literal["ingest", "preprocess", "search", "export"]  # "search" is preprocessing for a GPU
Work = Stage | Literal["train"]  # all that asks for resources


class Executor:
    """Runs work here. `transgnn.cluster` has the subclass that runs it on Ray.

    Work must be picklable and safe to repeat. It takes and returns small values: large arrays
    travel through storage.
    """

    is_local = True

    def map(
        self, stage: Stage, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Result]]:
        """Run `work` on each item with the resources of `stage`; yield pairs as they finish."""
        for item in items:
            yield item, work(item)

    def call(self, stage: Stage, work: Callable[[], Result]) -> Result:
        """Run one piece of work with the resources of `stage`."""
        return work()

    def train(self, work: Callable[[], None]) -> None:
        """Run `work` on every training worker; several share a torch.distributed group."""
        work()


def side_by_side(
    executor: Executor, stage: Stage, work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[tuple[Item, Result]]:
    """Like `map`, for work that keeps one core busy and releases the GIL."""
    if not executor.is_local:
        yield from executor.map(stage, work, items)
        return
    with ThreadPoolExecutor(size := num_threads()) as threads:
        groups = [items[at : at + size] for at in range(0, len(items), size)]
        for group, results in executor.map(stage, lambda x: list(threads.map(work, x)), groups):
            yield from zip(group, results, strict=True)


class Deferred(Executor):
    """Calls `start` for the real executor when the first work comes, which may be never."""

    def __init__(self, start: Callable[[], Executor], is_local: bool) -> None:
        self._started, self.is_local = cache(start), is_local

    def map(
        self, stage: Stage, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Result]]:
        return self._started().map(stage, work, items)

    def call(self, stage: Stage, work: Callable[[], Result]) -> Result:
        return self._started().call(stage, work)

    def train(self, work: Callable[[], None]) -> None:
        self._started().train(work)
