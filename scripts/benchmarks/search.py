"""The top-16 search on a CPU at a recall of 0.9, beside a plain FAISS IVF at the same recall."""

import argparse
import math
import tempfile
import time

import faiss
import numpy as np
import torch

from benchmarks.machine import describe
from transgnn.config.load import load_config
from transgnn.execution.executor import Executor
from transgnn.graph.prepared import Prepared
from transgnn.graph.store import Graph, GraphFacts
from transgnn.ingest.stage import ingest
from transgnn.preprocess.index import exact_candidates
from transgnn.preprocess.recall import recall_by_row
from transgnn.preprocess.samples import make_samples
from transgnn.preprocess.space import Space
from transgnn.preprocess.structural import make_structural
from transgnn.storage.artifact import build
from transgnn.storage.folder import Folder

CHECKED, TIMED = 4000, 20_000  # nodes, other than those on which our search tunes itself


def plain_ivf(space: Space, factory: str, nodes: np.ndarray, truth: np.ndarray) -> float:
    """Return the seconds at the least nprobe that suffices. The search is scaled from a part."""
    keys, k = space.keys[np.arange(len(space.span))], space.settings.k
    started = time.perf_counter()
    index = faiss.index_factory(keys.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
    index.train(keys[:: max(len(keys) // (48 * index.nlist), 1)])
    index.add(keys)
    built = time.perf_counter() - started

    def recall(probes: int) -> float:
        index.nprobe, queries = probes, space.queries(nodes)
        found = index.search(queries, k + 1)[1]
        return recall_by_row(space.best(nodes, queries, found)[1], truth).mean()

    low, high = 0, 1
    while recall(high) < space.settings.recall and high < index.nlist:
        low, high = high, 2 * high
    while high - low > max(high // 20, 1):
        middle = (low + high) // 2
        low, high = (low, middle) if recall(middle) >= space.settings.recall else (middle, high)
    reached, some = recall(high), np.arange(0, len(keys), max(len(keys) // TIMED, 1))
    started = time.perf_counter()
    index.search(space.queries(some), k + 1)
    total = built + (time.perf_counter() - started) * len(keys) / len(some)
    print(f"{factory}, nprobe {high}: {total:.1f} s at recall {reached:.3f}")
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges", help="an edge list, such as SNAP's com-dblp")
    parser.add_argument("--peers", nargs="*", default=["Flat", "SQ8"], help="encodings in the IVF")
    options = parser.parse_args()
    print(describe(torch.device("cpu")))
    with tempfile.TemporaryDirectory() as path:
        root, here = Folder(path), Executor()
        data = (f"data.edges.path={options.edges}", "task.val_share=0")
        config = load_config(None, f"output={path}", "train.device=cpu", *data)
        store = ingest(config, root, here)
        graph = Graph(store.folder, GraphFacts(**store.facts))
        features = build(root, "structural", {}, lambda into: make_structural(graph, here, into))
        prepared = Prepared(graph, {"structural": features})
        space = Space(prepared, config.samples, root, range(prepared.graph.num_nodes))
        nodes = np.sort(np.random.default_rng(2).choice(graph.num_nodes, CHECKED, replace=False))
        queries = space.queries(nodes)
        found = exact_candidates(space.keys, queries, config.samples.k + 1)
        truth = space.best(nodes, queries, found)[1]

        ours = build(root, "samples", {}, lambda into: make_samples(prepared, config, here, into))
        reached = recall_by_row(ours.folder.array("scores")[nodes], truth).mean()
        print(f"ours, with its tuning: {ours.seconds:.1f} s at recall {reached:.3f}; {ours.facts}")
        cells = 4 * math.isqrt(graph.num_nodes)
        if peers := [
            plain_ivf(space, f"IVF{cells},{kind}", nodes, truth) for kind in options.peers
        ]:
            print(f"{min(peers) / ours.seconds:.1f}x")


if __name__ == "__main__":
    main()
