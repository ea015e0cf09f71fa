"""Explain a few predictions for the report."""

from contextlib import suppress
from typing import Any

from transgnn.errors import InputError
from transgnn.graph.split import Split
from transgnn.infer.embed import has_states
from transgnn.live.answers import Live
from transgnn.live.explaining import explain
from transgnn.live.opened import Opened
from transgnn.tasks.edges import some_of

NODES, SHOWN = 3, 4
TRIED, TRIED_COLUMNS = 8, 16
MAX_NODES = 2**22  # of the graph, whose ids are held meanwhile


def explained(run: Opened) -> list[dict[str, Any]]:
    graph, found = run.graph, []
    if not NODES or graph.num_nodes > MAX_NODES:
        return []
    if not (graph.facts.events or has_states(run.saved, run.outputs.folder)):
        return []
    live, seed = Live(run), run.saved.spec.seed
    items = (graph.examples(Split.TEST, seed) or graph.examples(Split.TRAIN, seed)).items
    items = items[some_of(NODES, len(items))]
    for node in graph.events.of_examples("ends")[items, 0] if graph.facts.events else items:
        with suppress(InputError):  # it reads too much
            own = explain(live, int(node), TRIED, TRIED_COLUMNS)
            found.append(
                {
                    key: x[:SHOWN] if key in ("columns", "neighbors", "samples") else x
                    for key, x in own.items()
                }
            )
    return found
