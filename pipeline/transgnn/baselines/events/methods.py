"""Trees on histories, and the rules that need no training, as functions of one table."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy import ndarray

from transgnn.baselines.events.ridge import fit_ridge, ridge_of
from transgnn.baselines.labels.boosting import boost, boosted, narrow_features, trees_per_round
from transgnn.baselines.labels.method import Fitted
from transgnn.baselines.labels.targets import Targets
from transgnn.execution.shards import ranges
from transgnn.graph.features import Features, taken
from transgnn.loader.events import EventLoader, example_width, seeds_at
from transgnn.loader.history import node_width, pair_width

AT_ONCE = 2**13
WORK = 1e10  # rounds * trees * columns * rows
MIN_ROUNDS, MAX_ROUNDS, PATIENCE = 20, 400, 25
TREES, OWN_COLUMNS, LINEAR = "trees", "trees_on_own_columns", "linear"


@dataclass(frozen=True)
class Asked:
    """Examples, with their own features where they are edges."""

    ends: ndarray
    times: ndarray
    rows: ndarray
    features: Features | None = None  # those that `rows` name, if not the store's edges'

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, some: slice) -> "Asked":
        return replace(self, ends=self.ends[some], times=self.times[some], rows=self.rows[some])

    def chunks(self, size: int) -> list["Asked"]:
        return [self[x.start : x.stop] for x in ranges(range(len(self)), size)]


class Tabler:
    """A row is what the head reads of an example, then the narrow features of it and its ends."""

    def __init__(self, loader: EventLoader) -> None:
        self.loader, self.facts, self.graph = loader, loader.facts, loader.graph
        self._own = narrow_features(self.facts.columns if self.facts.are_edges else [])
        types = None
        if (schema := self.graph.facts.database) and self.facts.windows:
            types = [schema.tables[x.table].name for x in self.facts.windows.asked]
        self._of_nodes = narrow_features(self.graph.facts.columns, types)
        self.first_own = example_width(self.facts)
        self.width = self.first_own + len(self._own) + self.facts.ends * len(self._of_nodes)

    def __call__(self, asked: Asked) -> ndarray:
        table, start = np.zeros((len(asked), self.width), np.float32), 0
        for x in asked.chunks(AT_ONCE):
            with torch.no_grad():
                parts = [
                    self.loader.examples(seeds_at(x.ends, x.times, x.rows)).values.cpu().numpy()
                ]
            if len(self._own):
                features = self.graph.events.features if x.features is None else x.features
                parts.append(taken(features, x.rows, self._own))
            if len(self._of_nodes):
                parts += [taken(self.graph.features, end, self._of_nodes) for end in x.ends.T]
            table[start : (start := start + len(x))] = np.column_stack(parts)
        return table

    def columns(self) -> dict[str, slice]:
        """Return what each method reads."""
        found = {TREES: slice(None)}
        if self.facts.labels and self.width > self.first_own:
            found[OWN_COLUMNS] = slice(self.first_own, None)
        return found | ({LINEAR: slice(None)} if self.facts.windows else {})

    def rules(self, table: ndarray) -> dict[str, ndarray]:
        """Return the outputs of those that suit a task without labels."""
        if self.facts.labels:
            return {}
        # The events that the source has sent to the target, and all that the target has received.
        sent, received = (
            table[:, 1:2],
            table[:, pair_width(self.facts) + node_width(self.facts) + 2, None],
        )
        if self.graph.facts.bipartite:
            return {"own_frequency": sent + 1e-4 * received, "popularity": received}
        return {"edgebank": (sent > 0).astype(np.float32)}


def fit_trees(targets: Targets, parts: list[tuple[ndarray, ndarray]]) -> Fitted | None:
    """Where they would take too long, they learn from the latest rows, or not at all."""
    (table, labels), *val = parts
    per_row = trees_per_round(targets) * table.shape[1]
    if not per_row or (rows := min(int(WORK / (MIN_ROUNDS * per_row)), len(table))) < max(
        min(len(table), 3000), 2
    ):
        return None
    rounds = int(min(WORK / (per_row * rows), MAX_ROUNDS))
    parts = [(table[-rows:], labels[-rows:]), *(x for x in val if len(x[0]))]
    return boost(targets, parts, rounds, PATIENCE)


def fit_method(name: str, targets: Targets, parts: list[tuple[ndarray, ndarray]]) -> Fitted | None:
    return (fit_ridge if name == LINEAR else fit_trees)(targets, parts)


def method_of(
    name: str, fitted: Fitted, targets: Targets, columns: slice
) -> Callable[[ndarray], ndarray]:
    outputs = ridge_of(fitted, targets) if name == LINEAR else boosted(fitted, targets.width)
    none = np.empty((0, targets.width), np.float32)
    return lambda table: outputs(table[:, columns]) if len(table) else none
