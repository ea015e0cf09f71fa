"""Run a saved model on nodes and examples at times, a batch at a time."""

from dataclasses import replace

import numpy as np
import torch
from numpy import ndarray

from transgnn.execution.group import Group
from transgnn.execution.shards import ranges
from transgnn.loader.devices import choose_device, mixed_precision
from transgnn.loader.events import EventLoader, seeds_at
from transgnn.loader.planner import Budgets, plan_training
from transgnn.models.model import SavedModel

_last: list["Runner"] = []  # so that each shard need not copy the graph to a GPU again


class Runner:
    def __init__(self, saved: SavedModel) -> None:
        spec, graph, self.saved = saved.spec, saved.prepared.graph, saved
        self.device = device = choose_device("cpu" if spec.train.device == "cpu" else "auto")
        plan = plan_training(spec, graph, Budgets.measure(spec, device, Group()))
        self.loader = EventLoader(saved.prepared, spec, device, plan, Group())
        self.model = saved.load().to(device)
        self.size = max(spec.loader.batch_size // plan.pieces * spec.task.entry.level.ends // 2, 1)

    @staticmethod
    def of(saved: SavedModel) -> "Runner":
        if not _last or _last[0].saved != saved:
            _last.clear()
            _last.append(Runner(saved))
        return _last[0]

    @staticmethod
    def forget() -> None:
        _last.clear()

    def outputs(self, ends: ndarray, times: ndarray, rows: ndarray | None = None) -> ndarray:
        return self._run(ends, times, rows, self.model.node_task.outputs, through_head=True)

    def embeddings(self, nodes: ndarray, time: float) -> ndarray:
        times, width = np.full(len(nodes), time), self.saved.spec.model.hidden
        return self._run(nodes[:, None], times, None, width, through_head=False)

    @torch.no_grad()
    def _run(
        self, ends: ndarray, times: ndarray, rows: ndarray | None, width: int, through_head: bool
    ) -> ndarray:
        """Every batch has one size, so that no result depends on which others are asked for."""
        found = np.empty((len(ends), width), np.float32)
        for some in ranges(range(len(ends)), self.size):
            at = np.arange(some.start, some.start + self.size).clip(max=some.stop - 1)
            seeds = seeds_at(
                ends[at].astype(np.int32), times[at], None if rows is None else rows[at]
            )
            batch = self.loader.batch(seeds if through_head else replace(seeds, ends=None))
            with mixed_precision(self.device):
                made = self.model(batch) if through_head else self.model.encoder(batch)
            found[some.start : some.stop] = made[: len(some)].float().cpu().numpy()
        return found
