"""What each task's `blend(job, executor, folder)` is given, and how it compares two methods.

It returns facts for metrics.json and, under `chosen`, all that validation settled.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from transgnn.graph.store import Graph
from transgnn.models.model import SavedModel
from transgnn.storage.artifact import Artifact, Facts

GROUPS = 20  # into which the scored examples are dealt, to see how far a lead varies


@dataclass(frozen=True)
class Job:
    saved: SavedModel
    outputs: Artifact
    seen: Graph  # the graph that trained
    baselines: bool
    blend: bool
    calibrate: bool
    threshold: float | None
    known: Artifact | None = None  # the labels that methods may read
    earlier: Artifact | None = None  # another run's blend, which is applied and not chosen anew


def best_baseline(baselines: Mapping[str, Any], score: str) -> tuple[str, str] | None:
    """Return the one with the best `score` in the last part that has it, and that part."""
    for part in ("test", "val"):
        scores = {name: x[part][score] for name, x in baselines.items() if score in x[part]}
        if scores:
            return max(scores, key=scores.__getitem__), part
    return None


def noise(leads: Any) -> float | None:
    """Return two standard errors of the mean of independent `leads`."""
    leads = np.asarray(leads, np.float64)
    leads = leads[~np.isnan(leads)]
    return float(2 * leads.std(ddof=1) / len(leads) ** 0.5) if len(leads) > 1 else None


def comparison(
    best: tuple[str, str], score: str, ours: float, theirs: float, leads: Any
) -> dict[str, Facts]:
    found = {"baseline": best[0], "part": best[1], "score": score, "ours": ours, "theirs": theirs}
    return {"comparison": found | {"noise": noise(leads)}}
