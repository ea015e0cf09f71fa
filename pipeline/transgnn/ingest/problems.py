"""A run stops at the first problem in its input. `transgnn check` goes on, and lists them all."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import reduce
from typing import Any

from transgnn.errors import InputError
from transgnn.monitor.progress import Message, holding_back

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


@contextmanager
def reworded(words: Mapping[str, str]) -> Iterator[None]:
    """Let code that was written for one table speak of another, in what the block says."""

    def changed(text: str) -> str:
        return reduce(lambda x, pair: x.replace(*pair), words.items(), text)

    held, error = Postponed([], []), None
    with holding_back(shows_progress=True) as messages, noting(is_collecting()) as problems:
        try:
            yield
        except InputError as raised:
            error = type(raised)(changed(str(raised)))
    held.messages = [x._replace(text=changed(x.text)) for x in messages]
    held.problems, held.error = list(map(changed, problems)), error
    held.told(set())


@dataclass
class Postponed:
    """The result of work that ran out of its turn, and all that it had to tell the user."""

    messages: list[Message]
    problems: list[str]
    result: Any = None
    error: InputError | None = None

    @staticmethod
    def of(work: Callable[[], Any], goes_on: bool, shows_progress: bool = False) -> "Postponed":
        with holding_back(shows_progress) as messages, noting(goes_on) as problems:
            try:
                return Postponed(messages, problems, work())
            except InputError as error:
                return Postponed(messages, problems, error=error)

    def told(self, known: set[Message | str]) -> Any:
        """Tell what is not yet `known`, and return the result."""
        for message in (x for x in self.messages if x not in known):
            message.tell()
        for problem in (x for x in self.problems if x not in known):
            report(InputError(problem))
        known.update(self.messages, self.problems)
        if self.error:
            raise self.error
        return self.result
