"""The semantic similarity of each edge's ends, which GNN layers can use as a bias."""

from functools import partial

import numpy as np

from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill
from transgnn.graph.features import dense
from transgnn.graph.prepared import Prepared
from transgnn.kernels.rows import chunks
from transgnn.preprocess.keys import Keys
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder


def make_similarity(prepared: Prepared, executor: Executor, folder: Folder) -> Facts:
    work = partial(_similarity, prepared)
    fill(
        executor, "preprocess", "similarity", work, prepared.graph.num_nodes, folder, ["similarity"]
    )
    return {}


def _similarity(prepared: Prepared, shard: range) -> dict[str, np.ndarray]:
    # Always the cosine: an unbounded score would saturate the softmax from the first step.
    keys, found = Keys.of(prepared, "cosine"), []
    for nodes in chunks(shard, keys.shape[1]):
        edges = prepared.graph.by_rows.incoming.rows(nodes)
        found.append(keys.products(dense(keys[nodes]), edges.ptr, edges.indices))
    return {"similarity": np.concatenate(found)}
