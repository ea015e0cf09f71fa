"""The values that a layer can ask for, beside each entry of its block."""

from torch import Tensor

from transgnn.config.registry import FEATURES, load
from transgnn.config.spec import RunSpec
from transgnn.graph.store import Graph
from transgnn.kernels.csr import Csr
from transgnn.loader.batch import Block
from transgnn.loader.sampler import log_weights, values_at
from transgnn.loader.tensors import GraphTensors


class Feature:
    """It is gathered or computed for each batch, on the device that samples, and has no weights."""

    bytes_per_edge = 0  # that it keeps there

    def __init__(self, tensors: GraphTensors) -> None:
        pass

    @staticmethod
    def exists(spec: RunSpec, graph: Graph) -> bool:
        return True

    def gather(self, block: Block, lists: Csr, edge_ids: Tensor) -> Tensor:
        """Return a row for each entry. `edge_ids` are places in `lists`, or -1 for the centre."""
        raise NotImplementedError


def features_of(spec: RunSpec, graph: Graph) -> dict[str, type[Feature]]:
    """Return those that some layer asks for, and that the run has."""
    asked = {name: load(FEATURES[name]) for layer in spec.layers for name in layer.needs.values}
    return {name: form for name, form in asked.items() if form.exists(spec, graph)}


class Hops(Feature):
    """int64 [entries], from each sample to its node."""

    @staticmethod
    def exists(spec: RunSpec, graph: Graph) -> bool:
        return "hops" in spec.needs

    def gather(self, block: Block, lists: Csr, edge_ids: Tensor) -> Tensor:
        assert lists.hops is not None
        return values_at(lists.hops, edge_ids, 0).long()


class Similarity(Feature):
    """[entries, 1], the cosine of an edge's ends."""

    bytes_per_edge = 4

    def __init__(self, tensors: GraphTensors) -> None:
        self.values = tensors.put(tensors.prepared.array("similarity"))

    @staticmethod
    def exists(spec: RunSpec, graph: Graph) -> bool:
        return "similarity" in spec.needs

    def gather(self, block: Block, lists: Csr, edge_ids: Tensor) -> Tensor:
        return values_at(self.values, edge_ids, 1)[:, None]


class Relations(Feature):
    """int32 [entries], an edge's set of types as in the store; -1 for the centre."""

    bytes_per_edge = 2

    def __init__(self, tensors: GraphTensors) -> None:
        relations = tensors.prepared.graph.edge_values("relations")
        assert relations is not None
        self.values = tensors.put(relations)

    @staticmethod
    def exists(spec: RunSpec, graph: Graph) -> bool:
        return bool(graph.facts.edge_types)

    def gather(self, block: Block, lists: Csr, edge_ids: Tensor) -> Tensor:
        return values_at(self.values, edge_ids, -1).int()


class Weight(Feature):
    """[entries, 1], the log of an edge's weight."""

    @staticmethod
    def exists(spec: RunSpec, graph: Graph) -> bool:
        return bool(graph.facts.mean_weights)

    def gather(self, block: Block, lists: Csr, edge_ids: Tensor) -> Tensor:
        assert lists.weight_sums is not None
        return log_weights(lists.weight_sums, edge_ids)


class Degree(Feature):
    """[entries], of each entry's node in the whole graph, by weight."""

    def gather(self, block: Block, lists: Csr, edge_ids: Tensor) -> Tensor:
        read, sums = block.table.index.clamp(min=0), lists.weight_sums
        start, stop = lists.bounds(read)
        return stop - start if sums is None else (sums[stop] - sums[start]).float()
