"""The checks that a command owes on what it has found stored.

They read whole files. So they wait for new work, and a run that is up to date makes none.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from transgnn.storage.files import Files

Result = TypeVar("Result")
Calls = Callable[[Sequence[Callable[[], Any]]], list[Any]]  # runs each as a task


class Discarded(Exception):
    """Something that the command had found is damaged and gone, so it must look again."""


@dataclass
class Audit:
    call: Calls
    owed: dict[object, Callable[[], bool]] = field(default_factory=dict)
    passed: set[object] = field(default_factory=set)


_current: ContextVar[Audit | None] = ContextVar("audit", default=None)


@contextmanager
def auditing(call: Calls) -> Iterator[None]:
    token = _current.set(Audit(call))
    try:
        yield
    finally:
        _current.reset(token)


def in_a_task(work: Callable[[], Result]) -> Result:
    """Run work that reads stored arrays, which must not go through a cluster's head."""
    return in_tasks([work])[0]


def in_tasks(works: Sequence[Callable[[], Result]]) -> list[Result]:
    return audit.call(works) if (audit := _current.get()) else [work() for work in works]


def reading(folder: Files, work: Callable[[], Result]) -> Result:
    """Run work that reads a little of the arrays in `folder`. An object store sends them whole."""
    return in_a_task(work) if folder.is_remote else work()


def owe(subject: object, check: Callable[[], bool]) -> None:
    """`check` returns whether `subject` is whole. If it is not, it discards that or raises."""
    if (audit := _current.get()) and subject not in audit.passed:
        audit.owed[subject] = check


def trust(subject: object) -> None:
    if audit := _current.get():
        audit.owed.pop(subject, None)
        audit.passed.add(subject)


def settle() -> None:
    """Make the checks that are owed."""
    audit, are_whole = _current.get(), True
    while audit and audit.owed:
        subject, check = audit.owed.popitem()
        audit.passed.add(subject)  # what is discarded is made again, and trusted then
        are_whole &= check()
    if not are_whole:
        raise Discarded
