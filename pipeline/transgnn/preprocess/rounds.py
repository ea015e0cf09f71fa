"""Values for all nodes that follow, round after round, from their neighbours' last ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

from numpy import ndarray

from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill, ranges
from transgnn.graph.store import Adjacency, Graph
from transgnn.monitor.progress import track
from transgnn.storage.artifact import SCRATCH
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread

Arrays = Mapping[str, ndarray]

SHARD_EDGES = 2**24  # a task and its files would cost more than a pass over fewer
NODE_EDGES = 8  # a node counts as so many


def wide_shards(graph: Graph) -> list[range]:
    """Return ranges for work of a few operations an edge. They depend on the graph alone."""
    count = -(-(graph.facts.num_edges + NODE_EDGES * graph.num_nodes) // SHARD_EDGES)
    return ranges(range(graph.num_nodes), -(-graph.num_nodes // count))


@dataclass(frozen=True)
class Rounds:
    """A round gives a range of nodes their state, and `sums`: numbers to add up over all ranges.

    A graph of one range stays in the memory of one task. On any other, each round is a `fill`.
    """

    label: ClassVar[str]

    graph: Graph
    most: int  # rounds after the first

    def first(self, nodes: range) -> Arrays:
        raise NotImplementedError

    def following(self, last: Arrays, sums: ndarray, nodes: range) -> Arrays:
        """`last` has all nodes' state, in arrays that may be spread."""
        raise NotImplementedError

    def is_settled(self, sums: ndarray) -> bool:
        raise NotImplementedError

    def results(self, last: Arrays, nodes: range) -> Arrays:
        raise NotImplementedError

    @cached_property
    def sides(self) -> list[Adjacency]:
        """Return the incoming edges and, if they differ, the outgoing ones."""
        graph = self.graph.by_rows
        sides = [graph.incoming, graph.outgoing][: 1 + graph.facts.directed]
        if len(wide_shards(graph)) > 1:
            return sides
        return [Adjacency(side.ptr[:], side.indices[:]) for side in sides]

    def store(self, executor: Executor, folder: Folder) -> None:
        """Store the `results`. An interrupted run goes on from its last round."""
        if len(every := wide_shards(self.graph)) == 1:
            return executor.call("preprocess", partial(self._store_alone, folder))
        work: Callable[[range], Arrays] = self.first
        last, names = folder, list[str]()
        with track(self.label, 1 + self.most, "rounds") as advance:
            for number in range(1 + self.most):
                into = folder / SCRATCH / str(number)
                made = fill(executor, "preprocess", self.label, work, every, into, ["sums"])
                for name in names:
                    last.remove_array(name)
                last, names = into, [name for name in made if name != "sums"]
                sums = executor.call("preprocess", partial(_added, last, len(every)))
                advance(1)
                if number and self.is_settled(sums):
                    break
                work = partial(_from_stored, self.following, last, names, sums)
        work = partial(_from_stored, self.results, last, names)
        fill(executor, "preprocess", self.label, work, every, folder)

    def _store_alone(self, folder: Folder) -> None:
        nodes = range(self.graph.num_nodes)
        state = self.first(nodes)
        for _ in range(self.most):
            state = self.following(state, state["sums"], nodes)
            if self.is_settled(state["sums"]):
                break
        for name, rows in self.results(state, nodes).items():
            folder.save(name, rows)


def _from_stored(
    work: Callable[..., Arrays], last: Folder, names: list[str], *rest: object
) -> Arrays:
    return work({name: spread(last, name) for name in names}, *rest)


def _added(folder: Folder, count: int) -> ndarray:
    return spread(folder, "sums")[:].reshape(count, -1).sum(0)
