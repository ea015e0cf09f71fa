"""The executor whose work runs on Ray."""

from collections.abc import Callable, Iterator, Sequence
from operator import call
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from transgnn.cluster.failures import cannot_run, is_death
from transgnn.cluster.owners import Dealer, RayOwners
from transgnn.cluster.relay import Relay, relayed
from transgnn.cluster.resources import Request, request, require, section_of, wait_for_room
from transgnn.config.schema import Config
from transgnn.errors import RunError
from transgnn.execution.executor import Executor, Item, Result, Stage
from transgnn.monitor.memory import measuring, note_peak
from transgnn.storage.owners import asking, set_current

SECONDS_BETWEEN_LOOKS = 5  # at whether the cluster still has a node for the tasks


def _each(
    mailbox: Any, owners: RayOwners | None, work: Callable[[Item], Result], items: Sequence[Item]
) -> tuple[list[Result], int]:
    with measuring() as memory, asking(owners):
        results = [relayed(mailbox, work, item) for item in items]
    return results, memory.bytes


class RayExecutor(Executor):
    is_local = False

    def __init__(self, config: Config, relay: Relay) -> None:
        self._config, self._relay, self._dealer = config, relay, Dealer(config)

    def close(self) -> None:
        set_current(None)
        self._dealer.close()

    def _owners(self) -> RayOwners | None:
        """The driver has them too, so that what it removes is also gone from their disks."""
        set_current(owners := self._dealer.owners())
        return owners

    def map(
        self, stage: Stage, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Result]]:
        if not items:
            return
        require(self._config, stage)
        wanted = request(self._config, stage, sharded=len(items) > 1)
        # A process keeps its GPU memory while it lives, and `options` cannot make it end.
        remote: Any = ray.remote(max_calls=1 if wanted.gpus else 0)
        # With any other `max_retries`, Ray repeats for ever a task that runs out of memory.
        task = remote(_each).options(name=stage, max_retries=0, **wanted.options())
        # As each task on a GPU needs a new process, those take many items each.
        tasks = min(max(wanted.room(), 1), len(items)) if wanted.gpus else len(items)
        groups = (items[first::tasks] for first in range(tasks))
        shared = ray.put(work)
        owners = self._owners()

        def start(group: Sequence[Item]) -> Any:
            return task.remote(self._relay.mailbox, owners, shared, group)

        running = {start(group): (group, 0) for group in groups}
        try:
            while running:
                finished, _ = ray.wait(list(running), timeout=SECONDS_BETWEEN_LOOKS)
                if not finished:
                    self._require_node(stage, wanted)
                    continue
                group, losses = running.pop(finished[0])
                if outcome := self._outcome(stage, finished[0], losses):
                    note_peak(outcome[1])
                    yield from zip(group, outcome[0], strict=True)
                else:
                    owners = self._owners()
                    running[start(group)] = group, losses + 1
        finally:
            for unfinished in running:
                ray.cancel(unfinished, force=True)

    def call(self, stage: Stage, work: Callable[[], Result]) -> Result:
        [(_, result)] = self.map(stage, call, [work])
        return result

    def train(self, work: Callable[[], None]) -> None:
        from transgnn.cluster.training import train

        train(self._config, self._relay, work, self._owners)

    def _outcome(self, stage: Stage, finished: Any, losses: int) -> tuple[list[Any], int] | None:
        """Return None if the task was lost, and may run again."""
        self._relay.flush()
        try:
            return ray.get(finished)
        except RayTaskError as error:
            raise error.cause from None
        except RayError as error:
            if not is_death(error):
                raise cannot_run(f"a task of {stage}", error) from None
            if losses < self._config.cluster.restarts:
                return None
            raise RunError(
                f"a task of {stage} was lost more than cluster.restarts="
                f"{self._config.cluster.restarts} times: {str(error).splitlines()[0]}\nIf it ran "
                f"out of memory, raise cluster.{section_of(stage)}.memory. "
                "The same command goes on from here."
            ) from None

    def _require_node(self, stage: Stage, wanted: Request) -> None:
        if not wait_for_room(wanted, 1, self._config.cluster.wait_seconds):
            raise RunError(
                f"the cluster has lost every node with ({wanted}), which {stage} needs.\n"
                "Add one. The same command goes on from here."
            )
