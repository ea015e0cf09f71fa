"""Start no work on a stored result that is damaged."""

from collections.abc import Callable, Iterator, Sequence
from operator import call
from typing import TypeVar

from transgnn.errors import InputError, RunError
from transgnn.execution.executor import Deferred, Executor, Item, Result, Stage
from transgnn.storage import audit
from transgnn.storage.files import Damaged

Outcome = TypeVar("Outcome")


class Checked(Executor):
    """Before any work, it verifies the artifacts that the command has found so far."""

    def __init__(self, inner: Executor) -> None:
        self._inner, self.is_local = inner, inner.is_local
        self._reader: Stage = "ingest"

    def map(
        self, stage: Stage, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Result]]:
        self._verify(stage)
        return self._inner.map(stage, work, items)

    def call(self, stage: Stage, work: Callable[[], Result]) -> Result:
        self._verify(stage)
        return self._inner.call(stage, work)

    def train(self, work: Callable[[], None]) -> None:
        self._verify("train")
        self._inner.train(work)

    def read(self, works: Sequence[Callable[[], Result]]) -> list[Result]:
        """Run tasks that only read. They take no GPU, nor ingest's node once ingest is over."""
        if isinstance(self._inner, Deferred):  # it would start a Ray on this very machine
            return [work() for work in works]
        if len(works) == 1:
            return [self._inner.call(self._reader, works[0])]
        results = dict(self._inner.map(self._reader, call, works))
        return [results[work] for work in works]

    def _verify(self, stage: str) -> None:
        self._reader = "ingest" if stage == "ingest" else "preprocess"
        audit.settle()


def repairing(command: Callable[[Executor], Outcome], executor: Executor) -> Outcome:
    """Run `command`, and again if something that it had found stored proves to be damaged."""
    checked = Checked(executor)
    with audit.auditing(checked.read):
        while True:
            try:
                try:
                    return command(checked)
                except Exception as error:
                    is_explained = isinstance(error, InputError | RunError | OSError)
                    if isinstance(error, Damaged) or not is_explained:
                        audit.settle()  # choosing the defaults reads arrays before any work
                    raise
            except audit.Discarded:
                continue
