"""Store the edges that were read."""

import json
from dataclasses import dataclass, replace

import numpy as np

from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.graph.split import Split
from transgnn.graph.store import REVERSED, GraphFacts
from transgnn.ingest.digests import digests_of
from transgnn.ingest.edges.adjacency import Adjacencies
from transgnn.ingest.edges.chunks import Chunk, Columns, where
from transgnn.ingest.edges.holdout import PARTED, hold_out, holds_out
from transgnn.ingest.edges.records import CHUNKS, Records
from transgnn.ingest.edges.weights import heaviest, mean_weights, relative
from transgnn.ingest.read.cells import counted, listed
from transgnn.ingest.read.layout import fold, spellings
from transgnn.monitor.progress import say, warn
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder


@dataclass(frozen=True)
class _Reader:
    codes: np.ndarray  # the store's number for each edge type, as they were met
    count: int  # of all edges
    only_training: bool = False
    means: np.ndarray | None = None  # by which the weights are divided

    def __call__(self, chunk: Chunk) -> Columns:
        edges = chunk.read(self.codes)
        if self.only_training:
            edges = where(edges, edges["part"] == Split.TRAIN)
        if self.means is not None:
            edges["weight"] = relative(edges["weight"], self.means[edges["type"]], self.count)
        return edges


def write_structure(
    config: Config, records: Records, num_nodes: int, trained: GraphFacts | None, folder: Folder
) -> Facts:
    """Return the facts about the edges. Their digests include that of the ids."""
    data, workers, chunks, count = config.data, records.workers, records.chunks, records.count
    names, codes = edge_types(records, trained)
    is_weighted = "weight" in records.fields
    if trained and is_weighted != bool(trained.mean_weights):
        raise InputError(
            f"the model was trained {'without' if is_weighted else 'with'} weights.\n"
            "Leave data.edges.weight as it was."
        )
    means, limits = np.ones(len(names)), np.full(len(names), np.inf)

    held_out, training = None, _Reader(codes, count)
    if holds_out(config):
        chunks, held_out = hold_out(records, config, num_nodes, folder)
        training = replace(training, only_training=True)
    if is_weighted:
        if trained:
            means = np.array(list(trained.mean_weights.values()))
        else:
            means, limits = mean_weights(workers, chunks, training, len(names))
        with np.errstate(over="ignore"):
            records.warn_of_weights(np.minimum(limits, means * heaviest(count))[codes])
        training = replace(training, means=means)
    if held_out:
        workers.scratch.remove(CHUNKS)
    types = [*names, *(name + REVERSED for name in names if data.reverse)]
    types = types if len(types) > 1 else []
    writer = Adjacencies(workers, num_nodes, len(types), is_weighted, data.one_way, data.reverse)
    num_edges = entries = writer.write(chunks, training, folder, "")
    hashed: dict[str, list[str | np.ndarray]] = {"edges": ["ptr", "indices"], "ids": ["hashes"]}
    if values := ["relations"] * bool(types) + ["weight_sums"] * is_weighted:
        described = json.dumps([types, writer.relations.sets]).encode()
        hashed["edge_values"] = [*values, np.frombuffer(described, np.uint8)]
    if held_out:
        entries = writer.write(chunks, replace(training, only_training=False), folder, "all_")
        hashed |= {"all_edges": ["all_ptr", "all_indices"], "labels": ["val_edges", "test_edges"]}
    workers.scratch.remove(PARTED if held_out else CHUNKS)
    kept = entries // (2 - data.one_way)
    repeats, loops, merges = count - kept, records.loops, not config.entry.level.events
    if repeats and merges:
        reverses = "" if data.one_way else " (an edge and its reverse are one)"
        say(f"merged {counted(repeats, 'repeated edge')}{reverses}")
    if loops and merges:
        say(f"dropped {counted(loops, 'self-loop')}")
    if not kept:
        warn("the input holds no edge between two nodes, so each node stands alone")
    return {
        "num_edges": num_edges,
        "directed": data.one_way,
        "edge_types": types,
        "relations": writer.relations.sets,
        "mean_weights": dict(zip(names, means.tolist(), strict=True)) if is_weighted else {},
        "held_out": held_out,
        "digests": digests_of(workers, folder, hashed, num_nodes, trained),
        "repeated_edges": repeats,
        "self_loops": loops,
    }


def edge_types(records: Records, trained: GraphFacts | None) -> tuple[list[str], np.ndarray]:
    """Return their names, and the place among those of each type as it was met."""
    names = _type_names(met := records.types.strings().to_pylist(), trained)
    folded = {fold(name): at for at, name in enumerate(names)}
    return names, np.array([folded.get(fold(name), 0) for name in met], np.int16)


def _type_names(met: list[str], trained: GraphFacts | None) -> list[str]:
    """Return the edge types in their order, without the reversed ones."""
    if trained is None:
        return list(spellings(met)) or ["edge"]
    names = [name for name in trained.edge_types if not name.endswith(REVERSED)] or ["edge"]
    known = set(map(fold, names))
    if len(names) > 1 and (new := [name for name in met if fold(name) not in known]):
        raise InputError(
            f"the model knows no edge type {listed(new)}.\nGive those edges one of {listed(names)}."
        )
    return names
