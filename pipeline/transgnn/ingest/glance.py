"""How large a graph is, from its files' sizes, metadata and first rows."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from transgnn.config.data import Edges, Nodes
from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.ingest.columns.choice import choose, new_stats
from transgnn.ingest.columns.numbers import parse_vectors, plain_numbers
from transgnn.ingest.columns.scaling import MAX_SPARSE_SHARE, MIN_SPARSE_WIDTH
from transgnn.ingest.columns.transform import DenseTransform
from transgnn.ingest.edges.files import find_edge_files, open_edges
from transgnn.ingest.nodes.columns import node_columns
from transgnn.ingest.problems import noting
from transgnn.ingest.read.cells import Cells
from transgnn.ingest.read.file import File
from transgnn.ingest.read.files import find_files
from transgnn.ingest.read.json_lines import JsonTable
from transgnn.ingest.read.lists import ListsTable
from transgnn.ingest.read.parquet import ParquetTable
from transgnn.ingest.read.tables import Tables
from transgnn.ingest.read.text import TextTable, decompressed
from transgnn.monitor.progress import quietly

OPENED_FILES, SEEN_COLUMNS, SEEN_ROWS = 4, 64, 2000  # of each table
WINDOWS, WINDOW_BYTES = 16, 2**17  # in which a text's lines are counted
# What is taken as certain of a figure from the start of a table, or from windows all across it.
SURE_SHARE, EVEN_SHARE = 0.5, 0.9
SENTENCE_WIDTH = 384  # the usual one of a small text model


@dataclass(frozen=True)
class Extent:
    nodes: int = 0
    edges: int = 0  # rows of the tables
    width: int = 0  # of the features
    dense: int = 0  # values that are read for numbers and vectors, over all nodes
    features: int = 0  # bytes, as stored
    id_bytes: float = 8  # of one
    train_share: float = 0.6  # of the nodes
    has_split: bool = False


def input_bytes(config: Config) -> int:
    paths = [x for table in config.data.nodes for x in (*table.path, *table.feature_files)]
    files = [*find_files(paths, "data.nodes"), *_edge_files(config.data.edges)]
    return sum(file.size for file in files)


def _edge_files(tables: Sequence[Edges]) -> list[File]:
    return [file for edges in tables for file in find_edge_files(edges)]


def glance(config: Config) -> tuple[Extent, Extent] | None:
    """Return the likely extent, and the least. None if the first rows have a problem or say little.

    Ingest then names the problem, with all that it knows.
    """
    try:
        with quietly(), noting(False):
            of_nodes = [(nodes.type, _of_nodes(nodes, config)) for nodes in config.data.nodes]
            of_edges = list(map(_of_edges, config.data.edges))
    except (InputError, ValueError, _Opaque):
        return None
    likely, least = (
        _joined(config, [(name, x[at]) for name, x in of_nodes], [x[at] for x in of_edges])
        for at in (0, 1)
    )
    # Tables that name different types may yet have the same nodes, so only the largest is sure.
    sure = max(x[1].nodes for x in [*(pair for _, pair in of_nodes)] or of_edges)
    return likely, replace(least, nodes=sure)


class _Opaque(Exception):
    """Nothing of a table can be read without all of it."""


def _joined(
    config: Config, of_nodes: list[tuple[str | None, Extent]], of_edges: list[Extent]
) -> Extent:
    tables, by_type = [x for _, x in of_nodes], dict[str | None, int]()
    for name, table in of_nodes:
        by_type[name] = max(by_type.get(name, 0), table.nodes)
    nodes = sum(by_type.values())
    if not tables or any(edges.unknown == "add" for edges in config.data.edges):
        nodes = max(nodes, *(x.nodes for x in of_edges))
    first = replace([*tables, *of_edges][0], has_split=any(x.has_split for x in tables))
    totals: dict[str, Any] = {
        key: sum(getattr(x, key) for x in tables) for key in ("width", "dense", "features")
    }
    return replace(first, nodes=max(nodes, 1), edges=sum(x.edges for x in of_edges), **totals)


def _of_edges(edges: Edges) -> tuple[Extent, Extent]:
    files = find_edge_files(edges)
    tables = open_edges({file: files[file] for file in _some(list(files), OPENED_FILES)}, edges)
    ends = _first_rows(tables.tables.select([0, 1]))
    rows, sure = _rows(tables.tables, list(files), ends[0])
    ids = pa.concat_arrays([cells.values.cast(pa.string()) for cells in ends])
    counts = pc.value_counts(ids).field("counts").to_numpy()
    # Chao's estimate: the ids that were met once or twice tell of those that were not met.
    once, twice = (int((counts == n).sum()) for n in (1, 2))
    unmet = min(
        once**2 // (2 * twice + 2), once * max(rows - len(ends[0].values), 0) * 2 // len(ids)
    )
    likely = Extent(len(counts) + unmet, rows, id_bytes=_length(ids))
    return likely, replace(likely, nodes=int(SURE_SHARE * len(counts)), edges=sure)


def _of_nodes(nodes: Nodes, config: Config) -> tuple[Extent, Extent]:
    likely = least = Extent()
    value_bytes = np.dtype(nodes.precision).itemsize
    if files := find_files(nodes.path, "data.nodes.path"):
        columns = node_columns(_some(files, OPENED_FILES), nodes, config)
        seen, roles = _some(columns.candidates, SEEN_COLUMNS), columns.roles
        first = _first_rows(columns.tables.select([*range(len(roles)), *seen]))
        rows, sure = _rows(columns.tables, files, first[0])
        ids = first[0].values.cast(pa.string())
        if (distinct := len(ids.unique())) < len(ids) or nodes.duplicates == "first":
            rows, sure = rows * distinct // len(ids), int(SURE_SHARE * distinct)
        few = np.arange(len(ids)) % -(-len(ids) // SEEN_ROWS) == 0
        kinds = [(x.where(few), columns.kinds.get(x.name)) for x in first[len(roles) :]]
        each = np.array([_of_column(*x, nodes) for x in kinds] or [(0, 0, 0, 0)], float)
        # Columns that were not seen are like the usual one, and not like a single wide one.
        unseen = (len(columns.candidates) - len(seen)) * np.median(each, 0)
        width, entries, dense, numbers = each.sum(0) + unseen
        is_sparse = width >= MIN_SPARSE_WIDTH and entries <= MAX_SPARSE_SHARE * width
        row = 8 * entries + 8 if is_sparse else width * value_bytes
        share = _train_share(dict(zip(roles, first, strict=False)))
        likely = Extent(
            rows, 0, int(width), int(rows * dense), int(rows * row), _length(ids), share
        )
        likely = replace(likely, has_split=bool(set(roles) - {"id", "label", "time"}))
        # Later rows may be emptier, and a table that is mostly zeros takes less than its width.
        row = min(dense * value_bytes, 8 * SURE_SHARE * numbers)
        least = replace(likely, nodes=sure, dense=int(sure * dense), features=int(sure * row))
    for file in find_files(nodes.feature_files, "data.nodes.feature_files"):
        likely, least = _with_matrix(likely, least, file, value_bytes)
    return likely, least


def _of_column(cells: Cells, kind: str | None, nodes: Nodes) -> tuple[float, ...]:
    """Return its width and a row's entries that are not zero; then both again if it is dense."""
    (stats := new_stats(cells.name)).add(cells)
    found, rows = choose(cells.name, stats, kind, nodes), len(cells.values)
    if isinstance(found, str):
        return 0, 0, 0, 0
    if found.is_embedded:
        return SENTENCE_WIDTH, SENTENCE_WIDTH, 0, 0
    if not isinstance(found, DenseTransform):
        entries = max(stats.words, rows)
        if pa.types.is_map(cells.values.type):
            entries = len(cells.values.keys)
        return max(found.column.width, min(stats.distinct, rows)), entries / rows, 0, 0
    width = found.column.width
    values = parse_vectors(cells.values)[0].flatten() if found.is_vector else cells.values
    if (numbers := plain_numbers(values)) is None:
        return width, width, width, 0
    filled = float(np.count_nonzero(np.nan_to_num(numbers))) / rows
    return width, filled, width, filled


def _with_matrix(likely: Extent, least: Extent, file: File, size: int) -> tuple[Extent, Extent]:
    with file.open() as stream:
        if stream.read(8) != b"\x93NUMPY\x01\x00":  # sparse, so about as large as it is stored
            return replace(likely, features=likely.features + file.size), least
        (rows, *row), is_by_column, dtype = np.lib.format.read_array_header_1_0(stream)
        start = stream.read(WINDOW_BYTES * dtype.itemsize)
    if dtype.kind not in "biuf" or not (values := rows * math.prod(row)):
        raise _Opaque
    filled = np.count_nonzero(np.frombuffer(start, dtype)) * dtype.itemsize / len(start)

    def added(to: Extent, value_bytes: float) -> Extent:
        features = to.features + int(values * value_bytes)
        width, dense = to.width + values // rows, to.dense + values
        return replace(to, nodes=to.nodes or rows, width=width, dense=dense, features=features)

    sure = min(size, 8 * SURE_SHARE * filled * (not is_by_column))
    return added(likely, 8 * filled if filled <= MAX_SPARSE_SHARE else size), added(least, sure)


def _train_share(first: dict[str, Cells]) -> float:
    if "split" in first and pa.types.is_string((split := first["split"].values).type):
        return pc.starts_with(split, "train", ignore_case=True).true_count / len(split)
    labels = first.get("label", first["id"]).values
    return Extent.train_share * (1 - labels.null_count / len(labels))


def _some(every: Sequence[Any], count: int) -> list[Any]:
    """Return up to `count` of them, evenly apart. The first is among them."""
    return list(every[:: max(-(-len(every) // count), 1)])


def _first_rows(tables: Tables) -> list[Cells]:
    if any(isinstance(x, JsonTable) and x.unit != "line" for x in tables.tables):
        raise _Opaque
    with closing(tables.batches("looking at the first rows")) as batches:  # type: ignore[type-var]
        if (first := next(batches, None)) is None:
            raise _Opaque
    return first


def _length(ids: pa.Array) -> float:
    return pc.mean(pc.binary_length(ids)).as_py() or 0


def _rows(opened: Tables, files: list[File], first: Cells) -> tuple[int, int]:
    """Return the rows of all `files`, from those that were opened: the likely, and the least."""
    rows, shares = 0.0, [1 if len(opened.tables) == len(files) else SURE_SHARE]
    for table in opened.tables:
        if isinstance(table, ParquetTable):
            with table.file.open(seekable=True) as stream:
                rows += pq.read_metadata(stream).num_rows
            continue
        per_line = 1.0
        if isinstance(table, ListsTable):
            per_line = len(first.places) / len(np.unique(first.places))
        elif isinstance(table, TextTable):  # which may have blank lines, and cells of several
            body = table.layout.body
            per_line = len(body) / (body[-1].stop - table.layout.first.stop) if body else 1
        lines, is_even = _lines(table.file)
        rows += lines * per_line
        shares.append(EVEN_SHARE if is_even and per_line == 1 else SURE_SHARE)
    rows *= sum(x.size for x in files) / max(sum(x.file.size for x in opened.tables), 1)
    return int(rows), int(rows * min(shares))


def _lines(file: File) -> tuple[float, bool]:
    """Return about how many a text has, and whether windows across all of it agree."""
    with decompressed(file) as (raw, stream):
        if stream is not raw or type(file) is not File or file.size <= WINDOWS * WINDOW_BYTES:
            return _ends(stream.read(WINDOWS * WINDOW_BYTES)) * file.size / raw.tell(), False
        counts = []
        for at in range(WINDOWS):
            stream.seek(at * file.size // WINDOWS)
            counts.append(_ends(stream.read(WINDOW_BYTES)))
    return np.mean(counts) * file.size / WINDOW_BYTES, max(counts) <= 1.5 * min(counts)


def _ends(text: bytes) -> int:
    return text.count(b"\n") or text.count(b"\r")
