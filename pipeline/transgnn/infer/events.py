"""The outputs of a model on events: each example's at its time, and each node's embedding now."""

from functools import partial

import numpy as np

from transgnn.errors import InputError
from transgnn.execution.executor import Executor
from transgnn.execution.heap import reusing_buffers
from transgnn.execution.shards import fill
from transgnn.infer.evaluate import scores
from transgnn.kernels.paths import path_of, recording
from transgnn.loader.devices import state_type
from transgnn.models.model import SavedModel
from transgnn.models.running import Runner
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder


def make_event_outputs(saved: SavedModel, executor: Executor, folder: Folder) -> Facts:
    """Store the arrays `x` and `outputs`. The facts name the artifacts that the model has read."""
    graph = saved.prepared.graph
    try:
        with reusing_buffers():
            path = executor.call("export", partial(_path, saved))
            fill(executor, "export", "embeddings", partial(_states, saved), graph.num_nodes, folder)
            count = graph.events.facts.stop
            fill(
                executor, "export", "outputs", partial(_outputs, saved), count or [range(0)], folder
            )
    finally:
        Runner.forget()
    read = {"graph": graph.folder} | {kind: x.folder for kind, x in saved.prepared.parts.items()}
    return executor.call("export", partial(scores, saved, folder)) | {
        "attention": {"homophily": None, "layers": []},
        "path": path,
        "read": {kind: x.url.rstrip("/").rpartition("/")[2] for kind, x in read.items()},
    }


def _path(saved: SavedModel) -> Facts:
    with recording() as forms:
        _states(saved, range(1))
    device = Runner.of(saved).device
    return path_of(device, state_type(device), forms)


def _states(saved: SavedModel, nodes: range) -> dict[str, np.ndarray]:
    now = saved.prepared.graph.events.facts.now
    return {"x": _finite(Runner.of(saved).embeddings(np.array(nodes), now))}


def _outputs(saved: SavedModel, shard: range) -> dict[str, np.ndarray]:
    events, runner = saved.prepared.graph.events, Runner.of(saved)
    rows = events.scored(shard)
    found = np.zeros((len(shard), runner.model.node_task.outputs), np.float32)
    ends, times = (events.of_examples(name)[rows] for name in ("ends", "times"))
    found[rows - shard.start] = runner.outputs(ends, times, rows)
    return {"outputs": _finite(found)}


def _finite(x: np.ndarray) -> np.ndarray:
    if not np.isfinite(np.einsum("ij,ij->i", x, x)).all():
        raise InputError(
            "some outputs overflow, so nothing was published.\nLook for a huge feature of a node "
            "or an edge, and correct it."
        )
    return x
