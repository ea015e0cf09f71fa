"""Events as examples, each beside targets that its source did not choose then."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from transgnn.execution.group import Group
from transgnn.graph.events import EDGE_ROWS, HAPPENED, RANDOM, rows_in
from transgnn.graph.split import Split
from transgnn.kernels.negatives import other_targets
from transgnn.loader.loader import Loader
from transgnn.tasks.levels.nodes import plan_epoch
from transgnn.tasks.levels.rows import RowEpoch, Rows


class Forecasts(Rows):
    unit = "event"

    @cached_property
    def _events(self) -> tuple[np.ndarray, np.ndarray]:
        """The training rows, and their distinct targets."""
        rows = rows_in(self.graph.folder / EDGE_ROWS, Split.TRAIN)
        return rows, np.unique(self.graph.events.of_edges("ends")[rows, 1])

    def epoch(self, loader: Loader, number: int, group: Group) -> RowEpoch:
        (rows, pool), negatives = self._events, self.spec.task.entry.level.ends - 2
        rows = rows[self.drawn(number, len(rows))]
        ends, times = (self.graph.events.of_edges(name)[rows] for name in ("ends", "times"))
        chances = np.random.default_rng([self.spec.seed, number, 0, 1]).random(
            (len(rows), negatives)
        )
        others = other_targets(pool, self.graph.facts.spans, ends[:, 1], chances)
        labels = np.broadcast_to([HAPPENED, *[RANDOM] * negatives], (len(rows), 1 + negatives))
        dealt = plan_epoch(self.spec, number, np.arange(len(rows)), labels, group, loader.device)
        # The negatives together count as much as the event, as they do where it is scored.
        shares = torch.tensor([0.5, *[0.5 / negatives] * negatives], device=loader.device)
        weights = (dealt.weights[:, :, None] * shares).flatten(1)
        dealt = replace(dealt, labels=dealt.labels.flatten(1), weights=weights)
        examples = [[0, 1 + at] for at in range(1 + negatives)]
        return RowEpoch.of(dealt, examples, np.column_stack([ends, others]), times, rows)
