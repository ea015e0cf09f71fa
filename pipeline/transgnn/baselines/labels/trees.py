"""LightGBM on a node's features, those of its neighbourhood, and the training labels there."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from transgnn.baselines.labels.boosting import boost, boosted, narrow_features, trees_per_round
from transgnn.baselines.labels.method import Fitted, Method
from transgnn.execution.shards import ranges
from transgnn.graph.examples import Examples

COMPONENTS, COMPONENT_ROWS = 24, 4096  # stand for the features that are not narrow
FEW_FEATURES = 32  # then the neighbours' sums are given too
WORK = 2e9  # rounds * outputs * columns * rows
TREE_ROWS = 3000  # what a tree costs however few the rows are
MIN_ROUNDS, MAX_ROUNDS = 12, 300
VALIDATED, AT_ONCE = 4000, 2**15


class Trees(Method):
    def fit(self, train: Examples, val: Examples) -> Fitted | None:
        fitted = self._reduction()
        if self.targets.kind == "class" and self.targets.width < 2:
            return None
        table_of = self._tables(fitted)
        per_row = trees_per_round(self.targets) * table_of(train.items[:1]).shape[1]
        if (rows := int(WORK / (MIN_ROUNDS * per_row)) - TREE_ROWS) < min(len(train), TREE_ROWS):
            return None
        train, val = _some(train, rows), _some(val, VALIDATED)
        rounds = int(min(WORK / (per_row * (len(train) + TREE_ROWS)), MAX_ROUNDS))
        parts = [(table_of(x.items), x.labels) for x in (train, val)[: 1 + bool(val)]]
        return fitted | boost(self.targets, parts, rounds)

    def outputs(self, fitted: Fitted, nodes: ndarray) -> ndarray:
        table_of, found = self._tables(fitted), np.zeros((len(nodes), self.targets.width), "f4")
        outputs = boosted(fitted, self.targets.width)
        for chunk in ranges(range(len(nodes)), AT_ONCE):
            found[chunk.start : chunk.stop] = outputs(table_of(nodes[chunk]))
        return found

    def _reduction(self) -> Fitted:
        """Return the plain features, and the main directions of the others."""
        plain, x = narrow_features(self.setting.facts.columns), self.part.x
        basis = np.zeros((x.shape[1], 0), np.float32)
        if len(plain) < x.shape[1]:
            some = x[:: -(-x.shape[0] // COMPONENT_ROWS)]
            basis = np.random.default_rng(0).standard_normal((x.shape[1], COMPONENTS), np.float32)
            for _ in range(4):
                basis[plain] = 0
                basis = some.T @ np.linalg.qr((along := some @ basis) - along.mean(0))[0]
            basis[plain] = 0
            basis = np.linalg.svd(basis, full_matrices=False)[0]
        return {"plain": plain, "basis": basis}

    def _tables(self, fitted: Fitted) -> Callable[[ndarray], ndarray]:
        part, mean = self.part, self.part.mean
        plain = part.x[:, fitted["plain"]]
        plain = plain if isinstance(plain, ndarray) else plain.toarray()
        own = np.column_stack([plain, part.x @ fitted["basis"], np.log1p(part.degrees)])
        labels = self.targets.with_mass(self.setting.known)
        near, near_labels = mean @ own, mean @ labels
        returning = mean.multiply(mean.T).sum(1)[:, None]  # the walks that would show a node's own

        def table(nodes: ndarray) -> ndarray:
            rows, degree = mean[nodes], part.degrees[nodes, :1]
            far_labels = rows @ near_labels - returning[nodes] * labels[nodes]
            columns = [own[nodes], near[nodes], rows @ near]
            columns += [near[nodes] * degree] * (own.shape[1] <= FEW_FEATURES)
            for sums in (near_labels[nodes], far_labels):
                # Rounding hides what the subtraction leaves of the node's own label.
                mass = np.where(sums[:, -1:] > 1e-4, sums[:, -1:], np.nan)
                columns += [(sums[:, :-1] / mass).round(2) + 0, (mass * degree).round(2)]
            return np.column_stack(columns)

        return table


def _some(examples: Examples, count: int) -> Examples:
    return examples[np.sort(np.random.default_rng(0).permutation(len(examples))[:count])]
