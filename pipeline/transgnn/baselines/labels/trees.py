"""LightGBM on a node's features, those of its neighbourhood, and the training labels there."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from transgnn.baselines.labels.method import Fitted, Method
from transgnn.execution.shards import ranges
from transgnn.execution.sharing import num_threads
from transgnn.graph.examples import Examples
from transgnn.graph.store import GraphFacts

NARROW, MAX_PLAIN = 128, 256  # features of a column, and of all such, that trees read as they are
COMPONENTS, COMPONENT_ROWS = 24, 4096  # stand for the others
FEW_FEATURES = 32  # then the neighbours' sums are given too
WORK = 2e9  # rounds * outputs * columns * rows
TREE_ROWS = 3000  # what a tree costs however few the rows are
MIN_ROUNDS, MAX_ROUNDS, PATIENCE = 12, 300, 10
VALIDATED, AT_ONCE = 4000, 2**15
OBJECTIVES = {"class": "multiclass", "flags": "binary", "number": "l2"}
SETTINGS = {"max_bin": 63, "lambda_l2": 2, "feature_fraction": 0.5, "max_delta_step": 3}
REPEATABLE = {"deterministic": True, "force_col_wise": True, "verbosity": -1, "seed": 0}


class Trees(Method):
    def fit(self, train: Examples, val: Examples) -> Fitted | None:
        import lightgbm

        fitted, kind, width = self._reduction(), self.targets.kind, self.targets.width
        if kind == "class" and width < 2:
            return None
        is_binary = kind == "class" and width == 2
        table_of = self._tables(fitted)
        per_row = (width - is_binary) * table_of(train.items[:1]).shape[1]
        if (rows := int(WORK / (MIN_ROUNDS * per_row)) - TREE_ROWS) < min(len(train), TREE_ROWS):
            return None
        train, val = _some(train, rows), _some(val, VALIDATED)
        rounds = int(min(WORK / (per_row * (len(train) + TREE_ROWS)), MAX_ROUNDS))
        settings: dict[str, Any] = (
            SETTINGS
            | REPEATABLE
            | {
                "objective": "binary" if is_binary else OBJECTIVES[kind],
                "num_class": width if kind == "class" and width > 2 else 1,
                "learning_rate": float(np.clip(8 / rounds, 0.08, 0.35)),
                "num_leaves": int(np.clip(rounds // 2, 10, 31)),  # predicting costs too
                "min_data_in_leaf": int(np.clip(len(train) // 50, 2, 20)),
                "num_threads": num_threads(),
            }
        )
        sets = [lightgbm.Dataset(table_of(train.items), params=settings)]
        sets += [sets[0].create_valid(table_of(val.items))] if val else []
        answers = [
            x.labels if kind == "class" else self.targets.rows(x.labels) for x in (train, val)
        ]
        for at in range(width if kind == "flags" else 1):
            for data, labels in zip(sets, answers, strict=False):
                data.set_label(labels if kind == "class" else labels[:, at].copy())
            stopping: Any = [lightgbm.early_stopping(PATIENCE, verbose=False)] if val else []
            most = rounds if val else min(rounds, 60)
            model = lightgbm.train(settings, sets[0], most, sets[1:], callbacks=stopping)
            fitted[f"model_{at}"] = np.frombuffer(model.model_to_string().encode(), np.uint8)
        return fitted

    def outputs(self, fitted: Fitted, nodes: ndarray) -> ndarray:
        import lightgbm

        texts = [fitted[f"model_{at}"] for at in range(sum("model_" in key for key in fitted))]
        models = [lightgbm.Booster(model_str=text.tobytes().decode()) for text in texts]
        table_of, found = self._tables(fitted), np.zeros((len(nodes), self.targets.width), "f4")
        for chunk in ranges(range(len(nodes)), AT_ONCE):
            table = table_of(nodes[chunk])
            made = [x.predict(table, raw_score=True, num_threads=num_threads()) for x in models]
            columns = np.column_stack(made)  # of two classes, the first stays 0
            found[chunk.start : chunk.stop, -columns.shape[1] :] = columns
        return found

    def _reduction(self) -> Fitted:
        """Return the plain features, and the main directions of the others."""
        plain, x = _plain(self.setting.facts), self.part.x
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


def _plain(facts: GraphFacts) -> ndarray:
    """Return the features of the narrowest columns."""
    widths = np.array([column.width for column in facts.columns], int)
    widths = widths.repeat(widths)
    return np.sort(widths.argsort(kind="stable")[: min((widths <= NARROW).sum(), MAX_PLAIN)])


def _some(examples: Examples, count: int) -> Examples:
    return examples[np.sort(np.random.default_rng(0).permutation(len(examples))[:count])]
