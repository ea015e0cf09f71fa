"""A run stops at the first problem in its input. `transgnn check` goes on, and lists them all."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from transgnn.errors import InputError

MAX_LISTED = 50

_found: ContextVar[list[str] | None] = ContextVar("problems", default=None)


class Changed(InputError):
    """The input is not what it was when the work began, so no other problem is certain."""

    @staticmethod
    def of(what: object) -> "Changed":
        return Changed(
            f"{what} changed while it was read.\nRun the command again when nothing writes to it."
        )


def report(error: InputError) -> None:
    """Raise `error`, or note it if problems are being collected. The caller must then go on."""
    if (found := _found.get()) is None or isinstance(error, Changed):
        raise error from None
    found.append(str(error))


def count_reported() -> int:
    return len(_found.get() or ())


def any_reported() -> bool:
    return bool(count_reported())


def is_collecting() -> bool:
    return _found.get() is not None


@contextmanager
def attempt(is_doubtful: bool = False) -> Iterator[None]:
    """Report a problem that ends the block, unless it may follow from an earlier one.

    That is one reported in the block, or with `is_doubtful` one in what the block works on.
    """
    before = count_reported()
    try:
        yield
    except InputError as error:
        if isinstance(error, Changed) or not (is_doubtful or count_reported() > before):
            report(error)


@contextmanager
def noting(active: bool = True) -> Iterator[list[str]]:
    """Yield a list that gets the problems which are reported in the block."""
    found: list[str] = []
    token = _found.set(found if active else None)
    try:
        yield found
    finally:
        _found.reset(token)


@contextmanager
def collecting(active: bool = True) -> Iterator[None]:
    """Raise, at the end of the block, one error with all that were reported in it."""
    with noting(active) as found:
        try:
            yield
        except InputError as error:
            report(error)
    if found := list(dict.fromkeys(found)):
        shown = f", of which the first {MAX_LISTED}" * (len(found) > MAX_LISTED)
        title = [f"the input has {len(found):,} problems{shown}:"] * (len(found) > 1)
        raise InputError("\n\n".join([*title, *found[:MAX_LISTED]]))
