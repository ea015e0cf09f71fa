"""LightGBM on a table, for classes, flags or a number."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import ndarray

from transgnn.baselines.labels.method import Fitted
from transgnn.baselines.labels.targets import Targets
from transgnn.execution.sharing import num_threads
from transgnn.graph.columns import FeatureColumn

NARROW, MAX_PLAIN = 128, 256  # features of a column, and of all such, that trees read as they are
PATIENCE = 10
VALUES_PER_THREAD = 2**21  # with fewer, to wake a thread at each split costs more than it saves
OBJECTIVES = {"class": "multiclass", "flags": "binary", "number": "l2"}
SETTINGS = {"max_bin": 63, "lambda_l2": 2, "feature_fraction": 0.5, "max_delta_step": 3}
REPEATABLE = {"deterministic": True, "force_col_wise": True, "verbosity": -1, "seed": 0}


def trees_per_round(targets: Targets) -> int:
    return targets.width - (targets.kind == "class" and targets.width == 2)


def boost(
    targets: Targets,
    parts: Sequence[tuple[ndarray, ndarray]],
    rounds: int,
    patience: int = PATIENCE,
) -> Fitted:
    """`parts` are the table and labels of training, and of any validation."""
    import lightgbm

    kind, width, fitted = targets.kind, targets.width, {}
    objective = "binary" if kind == "class" and width == 2 else OBJECTIVES[kind]
    settings: dict[str, Any] = {
        **SETTINGS,
        **REPEATABLE,
        "objective": "l1" if targets.is_absolute else objective,
        "num_class": width if kind == "class" and width > 2 else 1,
        "learning_rate": float(np.clip(8 / rounds, 0.08, 0.35)),
        "num_leaves": int(np.clip(rounds // 2, 10, 31)),  # predicting costs too
        "min_data_in_leaf": int(np.clip(len(parts[0][0]) // 50, 2, 20)),
        "num_threads": _threads(parts[0][0]),
    }
    sets = [lightgbm.Dataset(parts[0][0], params=settings)]
    sets += [sets[0].create_valid(table) for table, _ in parts[1:]]
    answers = [labels if kind == "class" else targets.rows(labels) for _, labels in parts]
    for at in range(width if kind == "flags" else 1):
        for data, labels in zip(sets, answers, strict=True):
            data.set_label(labels if kind == "class" else labels[:, at].copy())
        stopping: Any = [lightgbm.early_stopping(patience, verbose=False)] if sets[1:] else []
        most = rounds if sets[1:] else min(rounds, 60)
        model = lightgbm.train(settings, sets[0], most, sets[1:], callbacks=stopping)
        fitted[f"model_{at}"] = np.frombuffer(model.model_to_string().encode(), np.uint8)
    return fitted


def boosted(fitted: Fitted, width: int) -> Callable[[ndarray], ndarray]:
    """Return the function from a table to its outputs."""
    texts = [fitted[f"model_{at}"] for at in range(sum("model_" in key for key in fitted))]
    models = _parsed(tuple(text.tobytes() for text in texts))

    def outputs(table: ndarray) -> ndarray:
        made = [x.predict(table, raw_score=True, num_threads=_threads(table)) for x in models]
        columns = np.column_stack(made).astype(np.float32)  # of two classes, the first stays 0
        return np.pad(columns, ((0, 0), (width - columns.shape[1], 0)))

    return outputs


@lru_cache(maxsize=2)
def _parsed(texts: tuple[bytes, ...]) -> list[Any]:
    import lightgbm

    return [lightgbm.Booster(model_str=text.decode()) for text in texts]


def _threads(table: ndarray) -> int:
    return min(num_threads(), table.size // VALUES_PER_THREAD + 1)


def narrow_features(columns: list[FeatureColumn], types: list[str] | None = None) -> ndarray:
    """Return the features of the narrowest columns, of all node types or of some."""
    widths = np.array([column.width for column in columns], int)
    is_other = np.array([bool(types and x.node_type not in types) for x in columns], bool)
    widths = np.where(is_other, NARROW + 1, widths).repeat(widths)
    return np.sort(widths.argsort(kind="stable")[: min((widths <= NARROW).sum(), MAX_PLAIN)])
