"""Ask a finished run on events about any pairs. It reads the run's own store, and no input."""

from typing import Any

import numpy as np
import torch

from transgnn.baselines.events.methods import Asked
from transgnn.baselines.events.stage import Blend
from transgnn.defaults.positive import positive_class
from transgnn.defaults.resolve import spec_of
from transgnn.errors import InputError
from transgnn.graph.prepared import Prepared
from transgnn.graph.store import Graph, GraphFacts
from transgnn.infer.search import Best
from transgnn.kernels.candidates import candidates
from transgnn.models.model import SavedModel
from transgnn.models.running import Runner
from transgnn.storage.artifact import Artifact, find
from transgnn.workflow.run_folder import folders
from transgnn.workflow.trained import Trained, finished_run

CANDIDATES = 1000  # for each source, or twice the results


class Forecaster:
    def __init__(self, run: Trained) -> None:
        config, (top, prepared) = run.config, folders(run.config).values()
        names = (x for x in (top / "artifacts").names() if x.startswith("outputs-"))
        made = filter(None, (find(top / "artifacts" / name) for name in names))
        outputs = next((x for x in made if x.settings["model"] == run.model.fingerprint), None)
        read = {
            kind: find(prepared / x)
            for kind, x in (outputs.facts["read"] if outputs else {}).items()
        }
        parts: dict[str, Artifact] = {kind: x for kind, x in read.items() if x}
        if not parts or len(parts) < len(read):
            raise InputError(
                f"{top} has not been evaluated, or {prepared} is gone.\n"
                f"Run `transgnn evaluate {top}` first."
            )
        store = parts.pop("graph")
        self.graph = graph = Graph(store.folder, GraphFacts(**store.facts))
        rarer = next((x.rarer for x in graph.events.facts.labels), 1)
        spec = spec_of(config, graph.num_nodes, positive_class(config, graph.facts, rarer))
        self.runner = Runner(SavedModel(spec, Prepared(graph, parts), run.model.folder))
        self.task, self.blend = self.runner.saved.load().node_task, None
        if blend := run.blend():
            self.blend = Blend(self.runner, blend.facts["chosen"], blend.folder)
            self.task.offsets = torch.tensor(blend.facts["applied"]["offsets"])

    def __call__(self, asked: Asked) -> dict[str, Any]:
        """Return the columns of the task's predictions."""
        outputs = self.runner.outputs(asked.ends, asked.times, asked.rows)
        if self.blend and len(asked):
            outputs = self.blend(outputs, asked)
        return self.task.predictions(torch.from_numpy(outputs))


def best_targets(url: str, nodes: list[int], k: int) -> Best:
    """Score each node's candidates for the time after the last event."""
    forecaster = Forecaster(finished_run(url, "the run"))
    graph, facts, found = forecaster.graph, forecaster.graph.events.facts, {}
    sources = np.unique(np.array(nodes, np.int64))
    lists = candidates(graph.folder, facts.past.span, sources, facts.now, max(CANDIDATES, 2 * k))
    for source, targets in zip(sources.tolist(), (x[x >= 0] for x in lists), strict=True):
        ends = np.column_stack([np.full_like(targets, source), targets])
        scores = forecaster(Asked(ends, np.full(len(ends), facts.now), np.arange(len(ends))))[
            "score"
        ]
        order = np.lexsort((targets, -scores))[:k]
        found[source] = targets[order], scores[order]
    return found
