"""Trees on histories, and the rules that need no training, as functions of one table."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse

from transgnn.baselines.labels.boosting import boost, boosted, narrow_features, trees_per_round
from transgnn.baselines.labels.method import Fitted
from transgnn.baselines.labels.targets import Targets
from transgnn.execution.shards import ranges
from transgnn.graph.features import Features, SparseFeatures
from transgnn.loader.events import EventLoader, example_width, seeds_at
from transgnn.loader.history import node_width, pair_width

AT_ONCE = 2**13
WORK = 1e10  # rounds * trees * columns * rows
MIN_ROUNDS, MAX_ROUNDS, PATIENCE = 20, 400, 25
TREES, OWN_COLUMNS = "trees", "trees_on_own_columns"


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
        self._of_nodes = narrow_features(self.graph.facts.columns)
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
                parts.append(_taken(features, x.rows, self._own))
            if len(self._of_nodes):
                parts += [_taken(self.graph.features, end, self._of_nodes) for end in x.ends.T]
            table[start : (start := start + len(x))] = np.column_stack(parts)
        return table

    def columns(self) -> dict[str, slice]:
        """Return what each kind of trees reads."""
        has_own = self.facts.labels and self.width > self.first_own
        return {TREES: slice(None)} | (
            {OWN_COLUMNS: slice(self.first_own, None)} if has_own else {}
        )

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


def _taken(features: Features, rows: ndarray, columns: ndarray) -> ndarray:
    if not isinstance(x := features[rows], SparseFeatures):
        return x[:, columns]
    return sparse.csr_array((x.values, x.indices, x.ptr), x.shape)[:, columns].toarray()


def fit_trees(targets: Targets, parts: list[tuple[ndarray, ndarray]]) -> Fitted | None:
    """Where they would take too long, they learn from the latest rows, or not at all."""
    (table, labels), *val = parts
    per_row = trees_per_round(targets) * table.shape[1]
    if (rows := min(int(WORK / (MIN_ROUNDS * per_row)), len(table))) < max(
        min(len(table), 3000), 2
    ):
        return None
    rounds = int(min(WORK / (per_row * rows), MAX_ROUNDS))
    parts = [(table[-rows:], labels[-rows:]), *(x for x in val if len(x[0]))]
    return boost(targets, parts, rounds, PATIENCE)


def trees_of(fitted: Fitted, width: int, columns: slice) -> Callable[[ndarray], ndarray]:
    outputs = boosted(fitted, width)
    return lambda table: outputs(table[:, columns]) if len(table) else np.empty((0, width), "f4")
