"""Run a saved model on nodes and examples at times, a batch at a time."""

from dataclasses import replace

import numpy as np
import torch
from numpy import ndarray

from transgnn.execution.group import Group
from transgnn.execution.shards import ranges
from transgnn.loader.devices import choose_device, mixed_precision
from transgnn.loader.events import EventLoader, seeds_at
from transgnn.loader.ids import IdEmbeddings
from transgnn.loader.loader import Loader
from transgnn.loader.planner import Budgets, plan_training
from transgnn.loader.remote import tensor_of
from transgnn.models.model import IDS, SavedModel
from transgnn.storage.spread import spread

LARGE_BATCH = 256
_last: list["Runner"] = []  # so that each shard need not copy the graph to a GPU again


def batch_loader(saved: SavedModel) -> Loader:
    """Return one for batches as large as training's, on a GPU if there is one."""
    spec = replace(saved.spec, loader=replace(saved.spec.loader, backend="auto"))
    device, ids = choose_device("cpu" if spec.train.device == "cpu" else "auto"), None
    plan = plan_training(spec, saved.prepared.graph, Budgets.measure(spec, device, Group()))
    if spec.model.id_embeddings:
        rows = tensor_of(spread(saved.folder, IDS))
        ids = IdEmbeddings(rows, range(len(rows)))
    form = EventLoader if spec.reads_events else Loader
    return form(saved.prepared, spec, device, plan, Group(), ids)


class Runner:
    def __init__(self, saved: SavedModel) -> None:
        spec, loader, self.saved = saved.spec, batch_loader(saved), saved
        assert isinstance(loader, EventLoader)
        self.loader, self.device, pieces = loader, loader.device, loader.plan.pieces
        self.model = saved.load().to(self.device)
        self.size = max(spec.loader.batch_size // pieces * spec.task.entry.level.ends // 2, 1)
        if self.loader.facts.windows and pieces == 1:  # each table costs a batch some calls
            self.size = max(self.size, min(LARGE_BATCH, 4 * spec.loader.batch_size))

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
