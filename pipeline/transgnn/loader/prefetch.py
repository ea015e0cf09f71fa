"""Make the next batch in a thread while the model works on this one."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(make: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `make(item)` in order, one ahead. A thread shares the maps and needs no fork."""
    if len(items) <= 1:
        yield from map(make, items)
        return
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(make, items[0])
        for item in items[1:]:
            ready, coming = coming.result(), thread.submit(make, item)
            yield ready
        yield coming.result()
