"""Score exact embeddings against the held-out labels."""

import torch

from transgnn.execution.shards import ranges
from transgnn.graph.split import Split, labelled_nodes
from transgnn.models.learner import SavedModel
from transgnn.storage.folder import Folder

CHUNK = 2**16


def scores(model: SavedModel, outputs: Folder) -> dict[str, dict[str, float]]:
    graph, learner, embeddings = model.prepared.graph, model.load(), outputs.array("x")
    split, found = graph.split(model.config.seed), {}
    for part in (Split.VAL, Split.TEST):
        nodes = labelled_nodes(graph.labels, split, part)
        chunks = [learner.outputs(embeddings[nodes[at]]) for at in ranges(range(len(nodes)), CHUNK)]
        metrics = learner.task.metrics(torch.cat(chunks), graph.labels[nodes]) if chunks else {}
        found[part.name.lower()] = metrics
    return found
