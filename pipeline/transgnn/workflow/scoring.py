"""Score any pairs of nodes with a finished run."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.config.data import Edges
from transgnn.errors import InputError
from transgnn.infer.search import Index, Unknown, check_unknown, is_updated
from transgnn.ingest.pairs import NodeFinder, PairBatch, PairTable
from transgnn.storage.folder import Folder, located
from transgnn.storage.space import temporary_folder
from transgnn.workflow.trained import Trained, finished_run

Place = str | os.PathLike[str]
Scorer = Callable[[PairBatch, np.ndarray], dict[str, Any]]  # the columns for some of its rows


def score(run: Place, pairs: Place, output: Place, *, unknown: Unknown = "error") -> str:
    """Write the table `pairs` to the Parquet file `output`, with a `score` for each row.

    It has a source, a target, and perhaps a time, a relation and the edges' features. With
    `unknown="skip"`, a row with an id that the run lacks gets no score. Return the file's path.
    """
    url, table, target = (located(x) for x in (run, pairs, output))
    parent, _, name = target.rpartition("/")
    check_unknown(unknown)
    if os.path.realpath(target) == os.path.realpath(table) or Path(target).is_dir():
        raise InputError(f"the scores would replace {target}.\nName a new file as the output.")
    trained = finished_run(url, "the run")
    if trained.config.entry.level.ends < 2:
        raise InputError(f"{url} predicts nodes, and not pairs.\nIts predictions/ has those.")
    scored = _with_model if trained.config.entry.level.events or is_updated(url) else _with_index
    with temporary_folder() as scratch, Folder(parent or "/").writing(name) as path:
        tables = scored(trained, table, unknown == "skip", Folder(scratch))
        if (first := next(tables, None)) is None:
            raise InputError(f"{table} has a header but no rows.\nAdd a row for each pair.")
        with pq.ParquetWriter(path, first.schema) as writer:
            writer.write_table(first)
            for part in tables:
                writer.write_table(part.cast(first.schema))
    return target


def _settings(run: Trained, types: list[str], is_bipartite: bool) -> Edges:
    """Return those of the table whose rows the model predicts."""
    data = run.config.data
    edges = data.labelled_edges or (data.edges or [Edges()])[0]
    if is_bipartite:
        return edges.model_copy(update={"source_type": types[0], "target_type": types[1]})
    alike = {(x.source_type, x.target_type) for x in ([edges] if edges.label else data.edges)}
    untyped = {"source_type": None, "target_type": None}
    return edges.model_copy(update=untyped) if len(alike) > 1 else edges


def _scored(batch: PairBatch, scorer: Scorer) -> pa.Table:
    rows = np.flatnonzero(is_known := (batch.ends >= 0).all(1))
    places = pa.array(is_known.cumsum() - 1, mask=~is_known)
    made = {name: pa.array(x).take(places) for name, x in scorer(batch, rows).items()}
    # A column of the user's keeps its values, under a name that says so.
    given = {f"given_{x}" if x in made else x: values for x, values in batch.columns.items()}
    return pa.table(given | made)


def _with_index(run: Trained, path: str, skips: bool, scratch: Folder) -> Iterator[pa.Table]:
    index = Index(run.config.output, 1, "error")
    ids = {kind["name"]: index.ids[kind["start"] : kind["stop"]] for kind in index.types}
    table = PairTable(path, _settings(run, list(ids), index.is_bipartite), NodeFinder(ids))
    blender = index.blender()

    def scorer(batch: PairBatch, rows: np.ndarray) -> dict[str, Any]:
        if not len(rows):
            return {"score": np.empty(0, np.float32)}
        (sources, targets), types = batch.ends[rows].T, batch.types
        queries = index.queries(sources, None if types is None else types[rows])
        others = index.vectors(targets, as_targets=True)
        found = np.max([np.einsum("ij,ij->i", x, others) for x in queries], 0)
        return {"score": blender.of_pairs(sources, targets, found) if blender else found}

    yield from (_scored(x, scorer) for x in table.batches(index.files.relations, None, skips))
    index.files.require_unchanged()


def _with_model(run: Trained, path: str, skips: bool, scratch: Folder) -> Iterator[pa.Table]:
    from transgnn.live.answers import Live
    from transgnn.live.delta import Pairs
    from transgnn.workflow.opening import open_run

    live, data = Live(open_run(run.config.output)), run.config.data
    facts, names = live.facts, live.names.types or ["node"]
    finder = _Finder(live.names)
    table, features = PairTable(path, _settings(run, names, facts.bipartite), finder), None
    types = facts.edge_types * (live.searcher.turns is not None)
    if facts.events:
        types = facts.events.types * facts.events.are_edges
    if facts.events and data.labelled_edges:
        own = f"edges {data.edges.index(data.labelled_edges) + 1}"
        features = table.features(facts.events, own, scratch)

    def scorer(batch: PairBatch, rows: np.ndarray) -> dict[str, Any]:
        kinds = np.full(len(batch.rows), -1) if batch.types is None else batch.types
        own = None if features is None else features[batch.rows]
        return live.score(Pairs(batch.ends, kinds, np.ones(len(kinds)), batch.times, own))[1]

    yield from (_scored(x, scorer) for x in table.batches(types, facts.events, skips))


@dataclass(frozen=True)
class _Finder:
    names: Any

    def find(self, ids: pa.Array, name: str | None) -> np.ndarray:
        return self.names.find(ids.fill_null(""), self.names.kind(name) if name else None)
