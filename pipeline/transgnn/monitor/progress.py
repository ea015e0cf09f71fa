"""Progress and warnings on standard error: bars on a terminal, plain lines elsewhere."""

import io
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stderr
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from transgnn.errors import printable

SECONDS_BETWEEN_LINES = 10.0
ON_THIS_GPU = "on this GPU"  # begins the warning of a fallback
_heard: list[list[str]] = []  # not a ContextVar, since readers warn from threads of their own


class Advance(Protocol):
    def __call__(self, amount: int, status: str = "") -> None: ...


class Message(NamedTuple):
    text: str
    is_warning: bool

    def tell(self) -> None:
        (warn if self.is_warning else say)(self.text)


_held: ContextVar[list[Message] | None] = ContextVar("held", default=None)
_shows_progress = ContextVar("shows_progress", default=True)


@contextmanager
def holding_back(shows_progress: bool = False) -> Iterator[list[Message]]:
    """Yield a list that gets what the block says, for the caller to tell in its turn."""
    held: list[Message] = []
    token, shown = _held.set(held), _shows_progress.set(shows_progress)
    try:
        yield held
    finally:
        _held.reset(token)
        _shows_progress.reset(shown)


def say(message: str) -> None:
    if (held := _held.get()) is not None:
        held.append(Message(message, is_warning=False))
        return
    _print(message)


def _print(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def quietly() -> AbstractContextManager[object]:
    return redirect_stderr(io.StringIO())


def warn(message: str) -> None:
    if (held := _held.get()) is not None:
        held.append(Message(message, is_warning=True))
        return
    for kept in _heard:
        kept.append(message)
    say(f"warning: {message}")


@contextmanager
def keeping_warnings() -> Iterator[list[str]]:
    """Yield a list that gets the block's warnings, to give them again when its work is reused."""
    kept: list[str] = []
    _heard.append(kept)
    try:
        yield kept
    finally:
        _heard[:] = [other for other in _heard if other is not kept]


@contextmanager
def track(label: str, total: int, unit: str, done: int = 0) -> Iterator[Advance]:
    """Yield a function that counts finished work. Work that ends quickly prints no line."""
    started = last_line = time.monotonic()
    first, latest = done, ""

    def count(amount: int, status: str) -> str:
        nonlocal done, latest
        done, latest = done + amount, status or latest
        rate = (done - first) / max(time.monotonic() - started, 1e-9)
        digits = 0 if rate >= 100 else 2
        return f"{done:,}/{total:,} {unit}, {rate:,.{digits}f}/s  {latest}".rstrip()

    def line(amount: int, status: str = "") -> None:
        nonlocal last_line
        text = count(amount, status)
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            _print(f"{label}: {text}")

    if not _shows_progress.get():
        yield lambda amount, status="": None
        return
    if not sys.stderr.isatty():
        yield line
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn(label, markup=False),
        BarColumn(20),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total, completed=done)

        def draw(amount: int, status: str = "") -> None:
            bar.update(task, advance=amount, description=count(amount, status))

        yield draw
