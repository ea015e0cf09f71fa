"""An actor on each node, which keeps that node's parts of remote arrays and answers for them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from transgnn.cluster.nodes import nodes
from transgnn.cluster.resources import MAX_AUTO_CPUS, Request
from transgnn.config.schema import Config

CALLS_AT_ONCE = 16


class _Owner:
    def answer(self, work: Callable[[Any], Any], requests: Mapping[int, Any]) -> dict[int, Any]:
        return {part: work(request) for part, request in requests.items()}

    def do(self, work: Callable[[], None]) -> None:
        work()


@dataclass
class RayOwners:
    """Parts are dealt out in turn, and those of a lost node in turn among the others."""

    actors: dict[str, Any]  # by node
    lost: set[str] = field(default_factory=set)  # as far as this process has seen

    def owner(self, part: int) -> str | None:
        every = list(self.actors)
        if (node := every[part % len(every)]) not in self.lost:
            return node
        living = [node for node in every if node not in self.lost]
        return living[part // len(every) % len(living)] if living else None

    def is_here(self, part: int) -> bool:
        return self.owner(part) == ray.get_runtime_context().get_node_id()

    def ask(self, work: Callable[[Any], Any], requests: Mapping[int, Any]) -> dict[int, Any]:
        answers: dict[int, Any] = {}
        while len(answers) < len(requests):
            batches: dict[str | None, dict[int, Any]] = defaultdict(dict)
            for part in sorted(requests.keys() - answers.keys()):
                batches[self.owner(part)][part] = requests[part]
            answers |= _Owner().answer(work, batches.pop(None, {}))
            calls = {x: self.actors[x].answer.remote(work, batches[x]) for x in batches if x}
            for node, call in calls.items():
                answers |= self._result(node, call) or {}
        return answers

    def tell_all(self, work: Callable[[], None]) -> None:
        calls = {x: actor.do.remote(work) for x, actor in self.actors.items() if x not in self.lost}
        for node, call in calls.items():
            self._result(node, call)

    def _result(self, node: str, call: Any) -> Any:
        try:
            # In `ray.get`, a task would give up its CPUs, and Ray would start one more beside it.
            return call.future().result()
        except RayTaskError as error:
            raise error.cause from None
        except RayError:
            self.lost.add(node)
            return None


def seated(order: list[str], lost: set[str], joined: list[str]) -> list[str]:
    """A new node takes a lost one's place, so that the others keep their parts."""
    coming = iter(joined)
    return [next(coming, node) if node in lost else node for node in order] + list(coming)


def _start(node: str, cpus: int) -> Any:
    actor: Any = ray.remote(_Owner).options(
        num_cpus=0,
        max_concurrency=CALLS_AT_ONCE,
        runtime_env=Request(min(cpus, MAX_AUTO_CPUS), 0, 0, {}).runtime_env(),
        scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
    )
    return actor.remote()


def _nothing() -> None:
    pass


class Dealer:
    """The driver's owners, one on each node that has CPUs."""

    def __init__(self, config: Config) -> None:
        is_remote = any("://" in str(folder) for folder in (config.prepared, config.output))
        self._deals = is_remote and config.memory.shard is not False
        self._actors: dict[str, Any] = {}
        self._seen: set[str] = set()

    def owners(self) -> RayOwners | None:
        """Take in the nodes that have joined. One machine needs no owner."""
        if not self._deals:
            return None
        cpus = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in nodes()}
        living = sorted(node for node in cpus if cpus[node])
        if len(living) < 2 and not self._actors:
            return None
        known = RayOwners(self._actors, self._actors.keys() - cpus.keys())
        if joined := [node for node in living if node not in self._seen]:
            self._seen.update(joined)
            known.tell_all(_nothing)  # a node may be replaced before Ray knows of its loss
        self._actors = {
            node: self._actors.get(node) or _start(node, cpus[node])
            for node in seated(list(self._actors), known.lost, joined)
        }
        return RayOwners(self._actors, known.lost & self._actors.keys())

    def close(self) -> None:
        for actor in self._actors.values():
            ray.kill(actor)
