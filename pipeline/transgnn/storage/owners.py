"""The machines among which the parts of remote arrays are dealt out.

Any machine can fetch any part from the object store. So an owner holds nothing that would be lost
with it, and another takes over its parts.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

Request = TypeVar("Request")
Answer = TypeVar("Answer")


class Owners(Protocol):
    def ask(self, work: Callable[[Any], Any], requests: Mapping[int, Any]) -> dict[int, Any]:
        """Run `work` on each request at the owner of that part, with one call for each machine."""

    def is_here(self, part: int) -> bool: ...

    def tell_all(self, work: Callable[[], None]) -> None: ...


_current: Owners | None = None  # of this process, with all its threads


def set_current(owners: Owners | None) -> None:
    global _current
    _current = owners


@contextmanager
def asking(owners: Owners | None) -> Iterator[None]:
    before = _current
    set_current(owners)
    try:
        yield
    finally:
        set_current(before)


def current() -> Owners | None:
    """Return None where this machine reads whole arrays."""
    return _current


def ask(work: Callable[[Request], Answer], requests: Mapping[int, Request]) -> dict[int, Answer]:
    """Answer each request where the part of that number is kept: here, if there are no owners."""
    if _current:
        return _current.ask(work, requests)
    return {part: work(request) for part, request in requests.items()}
