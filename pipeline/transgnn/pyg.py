"""The store and the sampler behind PyG's interfaces, for your own models. It needs no pyg-lib."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import data as pyg_data
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import BaseSampler, NodeSamplerInput, SamplerOutput

from transgnn.errors import InputError
from transgnn.graph.features import dense, positions
from transgnn.graph.split import Split, is_labelled
from transgnn.graph.store import Graph, GraphFacts
from transgnn.kernels.draw import draw, draw_weighted
from transgnn.kernels.table import Table, as_tensor
from transgnn.loader.frontier import deduplicate_plain
from transgnn.storage.artifact import find
from transgnn.storage.folder import Folder

__all__ = ["FeatureStore", "GraphStore", "NeighborSampler", "neighbor_loader"]

MASKS = {f"{part.name.lower()}_mask": part for part in Split if part}
READ_ONLY = "the store is read-only"


def _open(store: str) -> Graph:
    artifact = find(Folder(str(store)))
    if artifact is None or "num_edges" not in artifact.facts:
        raise InputError(
            f"{store} is not a graph store.\nPass what transgnn.stages.ingest returns."
        )
    return Graph(artifact.folder, GraphFacts(**artifact.facts))


class _NodeAttr(pyg_data.TensorAttr):
    """As in PyG's own `Data`, there is one group of nodes."""

    def __init__(self, attr_name: Any = None, index: Any = None, group_name: None = None) -> None:
        super().__init__(group_name, attr_name, index)


class FeatureStore(pyg_data.FeatureStore):
    """`x`, `y`, `node_type`, `train_mask`, `val_mask` and `test_mask`, read from the store's maps.

    `store` is what `transgnn.stages.ingest` returns. `seed` draws the split, if the data has none.
    """

    def __init__(self, store: str, seed: int = 0) -> None:
        super().__init__(_NodeAttr)
        self._graph, self._seed = _open(store), seed

    @property
    def ids(self) -> list[Any]:
        """The user's id for each node."""
        return self._graph.ids().to_pylist()

    @property
    def classes(self) -> list[Any]:
        """The user's label for each value of `y`."""
        return self._graph.facts.classes

    def get_all_tensor_attrs(self) -> list[pyg_data.TensorAttr]:
        return [_NodeAttr(name) for name in ("x", "y", "node_type", *MASKS)]

    def _get_tensor(self, attr: pyg_data.TensorAttr) -> Tensor | None:
        graph, name, index = self._graph, attr.attr_name, attr.index
        if index is None or isinstance(index, slice):
            index = np.arange(*(index or slice(None)).indices(graph.num_nodes))
        nodes = np.atleast_1d(index)
        nodes = np.flatnonzero(nodes) if nodes.dtype == bool else nodes.astype(np.int64)
        if name in MASKS:
            is_in_part = graph.split(self._seed)[nodes] == MASKS[name]
            return torch.from_numpy(is_in_part & is_labelled(graph.labels[nodes]))
        if name == "y":
            y = torch.from_numpy(graph.labels[nodes])
            return y.long() if y.dtype == torch.int32 else y.float()
        if name == "node_type":
            return torch.from_numpy(graph.facts.types_of(nodes))
        return torch.from_numpy(dense(graph.features[nodes])) if name == "x" else None

    def _get_tensor_size(self, attr: pyg_data.TensorAttr) -> tuple[int, ...] | None:
        none = self._get_tensor(_NodeAttr(attr.attr_name, slice(0)))
        return None if none is None else (self._graph.num_nodes, *none.shape[1:])

    def _put_tensor(self, tensor: Any, attr: pyg_data.TensorAttr) -> bool:
        raise TypeError(READ_ONLY)

    def _remove_tensor(self, attr: pyg_data.TensorAttr) -> bool:
        raise TypeError(READ_ONLY)


class GraphStore(pyg_data.GraphStore):
    """The edges that training may read, as CSC, with all types in one."""

    def __init__(self, store: str) -> None:
        super().__init__(pyg_data.data.DataEdgeAttr)
        self._graph = _open(store)

    def get_all_edge_attrs(self) -> list[pyg_data.EdgeAttr]:
        return [pyg_data.data.DataEdgeAttr("csc", True, (self._graph.num_nodes,) * 2)]

    def _get_edge_index(self, edge_attr: pyg_data.EdgeAttr) -> tuple[Tensor, Tensor] | None:
        edges, is_csc = self._graph.incoming, edge_attr.layout == pyg_data.EdgeLayout.CSC
        return (as_tensor(edges.indices).long(), torch.tensor(edges.ptr)) if is_csc else None

    def _put_edge_index(self, edge_index: Any, edge_attr: pyg_data.EdgeAttr) -> bool:
        raise TypeError(READ_ONLY)

    def _remove_edge_index(self, edge_attr: pyg_data.EdgeAttr) -> bool:
        raise TypeError(READ_ONLY)


class NeighborSampler(BaseSampler):
    """Draws `fanout[i]` neighbours at hop i, or all with -1, following torch's random generator."""

    edge_permutation = None

    def __init__(self, store: str, fanout: Sequence[int]) -> None:
        self._graph, self._fanout = _open(store), list(fanout)

    def sample_from_nodes(self, index: NodeSamplerInput, **_: Any) -> SamplerOutput:
        nodes, key = index.node.int(), torch.randint(2**32, ())
        sizes, counts, parts = [len(nodes)], [], [torch.empty(3, 0, dtype=torch.int64)]
        for hop, fanout in enumerate(self._fanout):
            first = len(nodes) - sizes[-1]
            owners, places = self._draw(nodes[first:], fanout, key, hop)
            drawn = as_tensor(self._graph.incoming.indices)[places]
            grown, rows = deduplicate_plain(nodes, Table(drawn, torch.tensor([0, len(drawn)])))
            parts.append(torch.stack([rows.index.long(), first + owners, places]))
            sizes.append(len(grown) - len(nodes))
            counts.append(len(places))
            nodes = grown
        row, col, edge = torch.cat(parts, 1)
        return SamplerOutput(
            nodes.long(), row, col, edge, None, sizes, counts, metadata=(index.input_id, index.time)
        )

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> SamplerOutput:
        raise NotImplementedError("this sampler starts from nodes; pass both ends of the edges")

    def _draw(self, nodes: Tensor, fanout: int, key: Tensor, hop: int) -> tuple[Tensor, Tensor]:
        """Return each drawn edge's target among `nodes`, and its place in the store."""
        edges, sums = self._graph.incoming, self._graph.edge_values("weight_sums")
        if fanout < 0:
            ptr, at = map(torch.from_numpy, positions(edges.ptr, nodes.numpy()))
            return torch.repeat_interleave(ptr.diff()), at
        lists = (as_tensor(edges.ptr), as_tensor(edges.indices))
        if sums is None:
            places = draw(*lists, nodes, fanout, key, hop)[1]
        else:
            places = draw_weighted(*lists, as_tensor(sums), nodes, fanout, key, hop)[1]
        return (places >= 0).nonzero()[:, 0], places[places >= 0]


def neighbor_loader(
    store: str, fanout: Sequence[int], part: str | None = None, seed: int = 0, **options: Any
) -> NodeLoader:
    """Return a loader of the labelled nodes in "train", "val" or "test", or else of all nodes.

    `options`, such as `batch_size` and `shuffle`, go to PyG's `NodeLoader`.
    """
    features = FeatureStore(store, seed)
    nodes = torch.arange(features._graph.num_nodes)
    if part is not None:
        if f"{part}_mask" not in MASKS:
            raise InputError(f'part cannot be "{part}".\nChoose train, val or test.')
        nodes = nodes[features.get_tensor(_NodeAttr(f"{part}_mask", nodes))]
    return NodeLoader(
        (features, GraphStore(store)), NeighborSampler(store, fanout), nodes, **options
    )
