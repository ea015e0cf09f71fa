"""The semantic similarity of each edge's ends, which GNN layers can use as a bias."""

from functools import partial

import numpy as np

from transgnn.config.learning import Samples
from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill
from transgnn.graph.features import dense
from transgnn.graph.prepared import Prepared
from transgnn.kernels.rescore import products
from transgnn.kernels.rows import chunks
from transgnn.preprocess.space import Space
from transgnn.storage.artifact import SCRATCH, Facts
from transgnn.storage.folder import Folder


def make_similarity(prepared: Prepared, executor: Executor, folder: Folder) -> Facts:
    # Always the cosine: an unbounded score would saturate the softmax from the first step.
    everyone = range(prepared.graph.num_nodes)
    space = Space(prepared, Samples(similarity="cosine"), folder / SCRATCH, everyone)
    executor.call("preprocess", space.write_keys)
    work = partial(_similarity, space)
    fill(
        executor, "preprocess", "similarity", work, prepared.graph.num_nodes, folder, ["similarity"]
    )
    return {}


def _similarity(space: Space, shard: range) -> dict[str, np.ndarray]:
    keys, edges, found = space.keys(), space.prepared.graph.incoming, []
    for nodes in chunks(shard, keys.shape[1]):
        ptr = edges.ptr[nodes[0] : nodes[-1] + 2]
        neighbours = edges.indices[ptr[0] : ptr[-1]]
        found.append(products(dense(keys[nodes]), keys, ptr - ptr[0], neighbours))
    return {"similarity": np.concatenate(found)}
