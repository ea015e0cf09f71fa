"""One optimizer step: the gradient, its sum over all workers, and the update."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial, reduce
from itertools import islice

import torch
from torch import Tensor

from transgnn.execution.ahead import ahead
from transgnn.execution.group import Group
from transgnn.kernels.draw import draw
from transgnn.kernels.paths import note
from transgnn.kernels.proof import is_allowed
from transgnn.loader.batch import Batch, BatchStats
from transgnn.loader.loader import Loader
from transgnn.loader.seeds import Seeds
from transgnn.models.layers.transformer import Transformer
from transgnn.models.model import Model
from transgnn.tasks.levels.level import Epoch
from transgnn.train.adam import Adam
from transgnn.train.capture import Captured
from transgnn.train.losses import Objective

Turn = tuple[Epoch, int]  # a piece of an epoch, and a step
Taken = tuple[Sequence[Tensor], BatchStats]  # what `_gradients` returns, and its costs


class TrainStep:
    """Runs steps. With fixed shapes on a GPU, all up to the gradient replays as one CUDA graph."""

    def __init__(self, model: Model, loader: Loader, group: Group) -> None:
        spec = loader.spec
        self.model, self.loader, self.group, self.device = model, loader, group, loader.device
        self.id_rate = spec.train.id_lr
        last, detach_last = model.encoder.layers[-1], False
        if spec.train.detach_last and isinstance(last, Transformer):
            detach_last = True
            if last.share is not None:
                # The layers below fit the training nodes so well that the share would fall to
                # zero, and W_v would only amplify them. So it learns whom to attend to.
                last.share.requires_grad_(False)
                last.value.requires_grad_(False)
        self.objective = Objective(model, spec.train.consistency, detach_last)
        # Nothing says that a user's own loss does the same at every step.
        is_fixed = loader.has_fixed_shapes and not spec.task.custom
        captures = is_allowed() and is_fixed and loader.plan.captures and loader.plan.pieces == 1
        self.captured = Captured(self.device) if captures else None
        parameters = list(model.parameters())
        self.learned = [parameter for parameter in parameters if parameter.requires_grad]
        self.optimizer = Adam(
            parameters, spec.train.lr, spec.train.weight_decay, spec.train.average
        )
        self._agree(parameters)

    def run(self, pieces: Sequence[Epoch], first: int = 0) -> Iterator[tuple[Tensor, BatchStats]]:
        """Take the epoch's steps from `first` on; yield this worker's loss and costs for each.

        A step takes a batch from each of `pieces`, and adds up their gradients.
        """
        self.model.train()
        if self.device.type == "cuda" and self.captured is None:
            note("step", "eager")
        steps = range(first, len(pieces[0]))
        take = self._on_gpu if self.loader.is_resident else self._overlapping
        with closing(take([(epoch, step) for step in steps for epoch in pieces])) as taken:
            for _ in steps:
                yield self._update(*reduce(_added, islice(taken, len(pieces))))
        self._agree(list(self.model.buffers()))

    def _agree(self, tensors: Sequence[Tensor]) -> None:
        """Take the first worker's values. A custom layer's, such as a BatchNorm's, may differ."""
        if self.loader.spec.model.layer:
            for tensor in tensors:
                self.group.share(tensor.data, 0)

    def _on_gpu(self, turns: Sequence[Turn]) -> Generator[Taken, None, None]:
        for epoch, step in turns:
            work = partial(self._from_inputs, epoch)
            inputs, seed = epoch.inputs(step), epoch.dropout_seeds[step]
            if self.captured is None:
                torch.cuda.manual_seed(seed)
                yield work(*inputs), {}
            else:
                yield self.captured(work, inputs, seed), {}

    def _from_inputs(self, epoch: Epoch, *inputs: Tensor) -> Sequence[Tensor]:
        return self._gradients(self._batch(epoch.seeds(*inputs)))

    def _overlapping(self, turns: Sequence[Turn]) -> Generator[Taken, None, None]:
        on_gpu = self.device.type == "cuda"
        # On a stream of their own, the next batch's copies overlap with this step.
        stream = torch.cuda.Stream(self.device) if on_gpu else None
        seed = torch.cuda.manual_seed if on_gpu else torch.default_generator.manual_seed
        self._wait()
        batches = (self._prepare(stream, *turn) for turn in turns)
        # A library's sampler shares its random generator with dropout, so the two take turns.
        overlaps = self.loader.sampler.draw_neighbours is draw and len(turns) > 1
        for dropout_seed, batch in ahead(batches) if overlaps else batches:
            seed(dropout_seed)
            yield self._timed(batch)

    def _timed(self, batch: Batch) -> Taken:
        started = time.perf_counter()
        found = self._gradients(batch)
        self._wait()  # before the other stream may reuse the batch's memory
        return found, batch.stats | {"compute_seconds": time.perf_counter() - started}

    def _wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()

    def _prepare(
        self, stream: torch.cuda.Stream | None, epoch: Epoch, step: int
    ) -> tuple[int, Batch]:
        if stream is not None:
            torch.cuda.set_device(self.device)  # each thread starts on GPU 0
        with nullcontext() if stream is None else torch.cuda.stream(stream):
            batch = self._batch(epoch.seeds(*epoch.inputs(step)))
            self._wait()
        return epoch.dropout_seeds[step], batch

    def _batch(self, seeds: Seeds) -> Batch:
        return self.loader.batch(seeds, everyone=self.loader.plan.all_nodes)

    def _gradients(self, batch: Batch) -> Sequence[Tensor]:
        """Return the loss, the weights' gradients end to end, and any nodes with their ids'."""
        batch = self.loader.ids.attach(batch) if self.loader.ids else batch
        self.optimizer.zero_grad()
        loss = self.objective(batch)
        loss.backward()
        grads = [torch.zeros_like(x) if x.grad is None else x.grad for x in self.learned]
        found = [loss.detach(), torch.cat([grad.reshape(-1) for grad in grads])]
        if batch.ids is not None and batch.ids.grad is not None:
            found += [batch.blocks[0].nodes.clone(), batch.ids.grad]  # they outlast the batch
        return found

    def _update(self, found: Sequence[Tensor], stats: BatchStats) -> tuple[Tensor, BatchStats]:
        started, (loss, grads, *of_ids) = time.perf_counter(), found
        parts = self.group.sum(grads).split([parameter.numel() for parameter in self.learned])
        for parameter, grad in zip(self.learned, parts, strict=True):
            parameter.grad = grad.view_as(parameter).to(parameter.dtype)
        self.optimizer.step()
        if self.loader.ids and of_ids:
            self.loader.ids.update(of_ids[0], of_ids[1], self.id_rate)
        if stats:
            stats["compute_seconds"] += time.perf_counter() - started
        return loss.clone(), stats  # a captured step would write over it


def _added(one: Taken, other: Taken) -> Taken:
    pairs = list(zip(one[0], other[0], strict=True))
    found = [a + b for a, b in pairs[:2]] + [torch.cat(pair) for pair in pairs[2:]]
    return found, {name: one[1].get(name, 0) + other[1].get(name, 0) for name in one[1] | other[1]}
