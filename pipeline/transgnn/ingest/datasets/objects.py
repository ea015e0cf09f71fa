"""Graphs that are Python objects: PyG, NetworkX, SciPy, pandas and Arrow."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import yaml
from scipy import sparse

from transgnn.errors import InputError
from transgnn.ingest.datasets.data_set import DataSet, feature_cells
from transgnn.ingest.read.json_lines import as_array
from transgnn.storage.folder import Folder

PARTS = ("train", "val", "test")


def from_graph(
    folder: str | os.PathLike[str],
    graph: Any,
    *,
    nodes: Any = None,
    features: Any = None,
    label: str | None = None,
    split: int = 0,
    overwrite: bool = False,
) -> Path:
    """Write a graph's tables and a config.yaml into `folder`, and return the config's path.

    `graph` is a pandas or Arrow table of edges, a SciPy adjacency matrix, a NetworkX graph, or a
    PyG `Data` or `HeteroData`. The first two may come with a table of `nodes` and a matrix of
    `features` in one order. Beside a matrix, row i is node i; otherwise ids come first in `nodes`.
    `label` is a column or node attribute, and `split` picks among several of PyG's masks.
    """
    data = _data_set(graph, nodes, features, split)
    if label is not None:
        if not (tables := [entry for entry in data.nodes if label in entry[1].column_names]):
            raise InputError(
                f'the nodes have no column "{label}".\nGive `label` one that they have.'
            )
        tables[0][0]["label"] = label
    path = Path(folder).absolute()
    for name in ("config.yaml", *data.files()):
        if (path / name).exists() and not overwrite:
            raise InputError(f"{path / name} exists.\nName another folder, or pass overwrite=True.")
    target = Folder(str(path))
    tables_by_key = {key: x[0] if len(x) == 1 else x for key, x in data.write(target).items() if x}
    config: dict[str, Any] = {"output": "run", "data": tables_by_key}
    if data.task in ("multilabel", "regression"):
        config["task"] = {"kind": data.task}
    target.write_text("config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    return path / "config.yaml"


def _data_set(graph: Any, nodes: Any, features: Any, split: int) -> DataSet:
    libraries = {kind.__module__.partition(".")[0] for kind in type(graph).__mro__}
    if libraries & {"torch_geometric", "networkx"}:
        if nodes is not None or features is not None:
            raise InputError(
                "this graph has nodes of its own.\nPut the features in their attributes."
            )
        return from_networkx(graph) if "networkx" in libraries else from_pyg(graph, split)
    table, count = None if nodes is None else _arrow(nodes, "nodes"), None
    if sparse.issparse(graph):
        data, count = from_matrix(graph, first=0), graph.shape[0]
        if table is None and features is None:
            return data
    else:
        data = DataSet(edges=[({}, _arrow(graph, "graph"))])
    sizes = {x.shape[0] for x in (table, features) if x is not None}
    if len(sizes := sizes | {count} - {None}) > 1:
        raise InputError(
            f"the nodes, features and matrix differ in their rows: {sorted(sizes)}.\n"
            "Give each a row for every node."
        )
    if sizes:
        ids = pa.table({"~id": np.arange(sizes.pop())})
        if table is None or count is not None:
            table = ids if table is None else table.add_column(0, "~id", ids[0])
        if features is not None:
            table = table.append_column("features", feature_cells(features))
        data.nodes[:1] = [(data.nodes[0][0] if data.nodes else {}, table)]
    return data


def _arrow(table: Any, name: str) -> pa.Table:
    if hasattr(table, "reset_index"):  # pandas, whose index may hold the ids
        is_meant = any(table.index.names) or table.index.dtype.kind not in "iu"
        table = table.reset_index(drop=not is_meant).rename(columns=str)
    try:
        return pa.table(table)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"`{name}`, a {type(table).__name__}, cannot be read as a table ({error}).\n"
            "Give a pandas or Arrow table whose columns each hold one type."
        ) from None


def from_matrix(matrix: Any, first: int) -> DataSet:
    """Entry (i, j) is an edge from i to j, counted from `first`. An oblong has two types."""
    matrix, data = sparse.csr_array(matrix), DataSet()
    matrix.eliminate_zeros()
    is_square = matrix.shape[0] == matrix.shape[1]
    data.directed = is_square and bool((matrix != matrix.T).nnz)
    for name, count in zip(("row", "column")[: 2 - is_square], matrix.shape, strict=False):
        ids = pa.table({"id": first + np.arange(count)})
        data.nodes.append(({} if is_square else {"type": name}, ids))
    entries = matrix.tocoo()
    weights = entries.data.astype(np.float64) if entries.dtype.kind in "iuf" else None
    data.add_edges(
        first + np.array(entries.coords), weights, () if is_square else ("row", "to", "column")
    )
    return data


def from_networkx(graph: Any) -> DataSet:
    is_numbered = all(isinstance(node, int | np.integer) for node in graph)

    def table(ids: dict[str, list[Any]], rows: list[dict[Any, Any]]) -> pa.Table:
        named = {name: as_array(x if is_numbered else list(map(str, x))) for name, x in ids.items()}
        keys = dict.fromkeys(key for row in rows for key in row)
        return pa.table(
            named | {str(key): as_array([row.get(key) for row in rows]) for key in keys}
        )

    nodes = table({"~id": list(graph)}, [row for _, row in graph.nodes(data=True)])
    sources, targets, rows = ([edge[at] for edge in graph.edges(data=True)] for at in range(3))
    edges = table({"~from": sources, "~to": targets}, rows)
    return DataSet([({}, nodes)], [({}, edges)], directed=graph.is_directed())


def from_pyg(graph: Any, split: int) -> DataSet:
    if not hasattr(graph, "node_stores"):  # a data set
        if len(graph) != 1:
            raise InputError(
                f"{type(graph).__name__} holds {len(graph):,} graphs, but a run takes one.\n"
                "Pick one in Python, and pass it to transgnn.from_graph."
            )
        graph = graph[0]
    data, is_typed = DataSet(), hasattr(graph, "edge_types")
    for name, store in graph.node_items() if is_typed else [(None, graph)]:
        masks = {part: _numpy(getattr(store, f"{part}_mask", None)) for part in PARTS}
        parts = {part: pick(mask.T, split) for part, mask in masks.items() if mask is not None}
        x, y = (_numpy(getattr(store, key, None)) for key in ("x", "y"))
        data.add_nodes(store.num_nodes or 0, x, y, parts, name)
    for kind, store in graph.edge_items() if is_typed else [((), graph)]:
        if (ends := _numpy(getattr(store, "edge_index", None))) is not None:
            data.add_edges(ends, _numpy(getattr(store, "edge_weight", None)), kind)
    return data


def pick(masks: np.ndarray, split: int) -> np.ndarray:
    """Return one split's mask, from [nodes] or [splits, nodes]."""
    masks = np.atleast_2d(masks).astype(bool)
    if len(masks) > 1 and not 0 <= split < len(masks):
        raise InputError(f"the data set has no split {split}.\nChoose 0 to {len(masks) - 1}.")
    return masks[split if len(masks) > 1 else 0]


def _numpy(tensor: Any) -> Any:
    if tensor is None:
        return None
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if tensor.is_sparse or tensor.is_sparse_csr:
        rows = tensor.to_sparse_csr()
        parts = (rows.values(), rows.col_indices(), rows.crow_indices())
        return sparse.csr_array(tuple(part.numpy() for part in parts), shape=rows.shape)
    return tensor.numpy()
