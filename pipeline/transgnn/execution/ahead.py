"""Make an iterator's next item in a thread while the caller works on this one."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

Item = TypeVar("Item")


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """A thread shares the maps and needs no fork."""
    context, end = copy_context(), object()

    def following() -> Any:
        return context.run(next, items, end)

    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(following)
        while (ready := coming.result()) is not end:
            coming = thread.submit(following)
            yield ready
