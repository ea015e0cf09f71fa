"""One optimizer step: the loss, its gradient over all workers, and the update."""

import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from transgnn.config.schema import Config
from transgnn.execution.ahead import ahead
from transgnn.execution.group import Group
from transgnn.kernels.draw import draw
from transgnn.kernels.switch import fused_on_gpu
from transgnn.loader.batch import Batch, Tally
from transgnn.loader.devices import mixed_precision
from transgnn.loader.loader import Loader
from transgnn.models.bypass import SampleBypass
from transgnn.models.learner import Learner
from transgnn.models.transformer import Transformer
from transgnn.tasks.task import NodeTask
from transgnn.train.lesson import Epoch, Lesson

WARM_UP = 2  # eager steps before a capture, which compile kernels and make the optimizer's state
BYPASS_CONSISTENCY = 4 / 3  # times the layers', for a bypass that has two passes of its own


class Objective(nn.Module):
    """A module, so that DistributedDataParallel sees one forward pass however many views it has."""

    def __init__(self, learner: Learner, consistency: float, detach_last: bool) -> None:
        super().__init__()
        self.learner, self.consistency, self.detach_last = learner, consistency, detach_last

    def forward(self, batch: Batch, lesson: Lesson) -> Tensor:
        task, count = self.learner.task, len(lesson.answers)
        bypass = self.learner.encoder.bypass
        with mixed_precision(lesson.answers.device):
            passes = [
                self.learner.detached(batch) if self.detach_last else (self.learner(batch),)
                for _ in range(2 if self.consistency else 1)
            ]
            times = len(passes) if isinstance(bypass, SampleBypass) else int(bypass is not None)
            own = [self.learner.bypassed(batch) for _ in range(times)]
        read = [
            outputs[:count] if lesson.rows is None else outputs.index_select(0, lesson.rows)
            for made in passes
            for outputs in made
        ]
        losses = torch.stack([task.loss(x, lesson.answers) for x in read]).sum(0) / len(passes)
        for outputs in own:
            losses = losses + task.loss(outputs[:count], lesson.answers) / len(own)
        if self.consistency and isinstance(task, NodeTask):
            views = [made[0][count:] for made in passes]
            apart = task.disagreement(*views)
            if isinstance(bypass, SampleBypass):
                apart = apart + BYPASS_CONSISTENCY * task.disagreement(*(x[count:] for x in own))
            elif own:
                apart = apart + task.imitation(own[0][count:], torch.stack(views).detach())
            losses = torch.cat([losses, self.consistency * apart])
        return (losses * lesson.weights).sum()


class Stepper:
    """Runs steps. With fixed shapes on one GPU, a whole step can replay as one CUDA graph."""

    def __init__(self, config: Config, learner: Learner, loader: Loader, group: Group) -> None:
        self.loader, self.group, self.device = loader, group, loader.device
        self.id_rate = float(config.train.id_lr)
        last, detach_last = learner.encoder.layers[-1], False
        if config.train.detach_last and isinstance(last, Transformer):
            detach_last = True
            if last.share is not None:
                # The layers below fit the training nodes so well that the share would fall to
                # zero, and W_v would only amplify them. So it learns whom to attend to.
                last.share.requires_grad_(False)
                last.value.requires_grad_(False)
        self.objective: nn.Module = Objective(learner, float(config.train.consistency), detach_last)
        if group.size > 1:
            self.objective = DistributedDataParallel(self.objective)
        self.captures = fused_on_gpu() and loader.has_fixed_shapes and group.size == 1
        parameters = list(learner.parameters())
        matrices = [parameter for parameter in parameters if parameter.ndim > 1]
        others = [parameter for parameter in parameters if parameter.ndim <= 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": config.train.weight_decay},
            {"params": others},
        ]
        rate = float(config.train.lr)
        self.optimizer = torch.optim.Adam(groups, rate, fused=True, capturable=self.captures)
        self._eager_steps = 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._static: Lesson | None = None  # what the captured step reads
        self._loss = torch.zeros(())

    def run(self, epoch: Epoch, first: int = 0) -> Iterator[tuple[Tensor, Tally]]:
        """Take the epoch's steps from `first` on; yield this worker's loss and costs for each."""
        self.objective.train()
        steps = range(first, len(epoch))
        if self.loader.is_resident:
            for lesson in map(epoch.__getitem__, steps):
                torch.cuda.manual_seed(lesson.dropout_seed)
                yield (self._replay if self.captures else self._whole)(lesson), {}
            return
        on_gpu = self.device.type == "cuda"
        # On a stream of their own, the next batch's copies overlap with this step.
        stream = torch.cuda.Stream(self.device) if on_gpu else None
        seed = torch.cuda.manual_seed if on_gpu else torch.default_generator.manual_seed
        self._wait()
        make = partial(self._prepare, epoch, stream)
        # A library's sampler shares its random generator with dropout, so the two take turns.
        overlaps, batches = self.loader.sampler is draw and len(steps) > 1, map(make, steps)
        for lesson, batch in ahead(batches) if overlaps else batches:
            started = time.perf_counter()
            seed(lesson.dropout_seed)
            loss = self._learn(batch, lesson)
            self._wait()  # before the other stream may reuse the batch's memory
            batch.tally["compute_seconds"] = time.perf_counter() - started
            yield loss, batch.tally

    def _wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()

    def _prepare(
        self, epoch: Epoch, stream: torch.cuda.Stream | None, step: int
    ) -> tuple[Lesson, Batch]:
        with nullcontext() if stream is None else torch.cuda.stream(stream):
            lesson = epoch[step]
            batch = self._batch(lesson)
            self._wait()
        return lesson, batch

    def _batch(self, lesson: Lesson) -> Batch:
        return self.loader.batch(lesson.seeds, lesson.key, hidden=lesson.hidden)

    def _whole(self, lesson: Lesson) -> Tensor:
        return self._learn(self._batch(lesson), lesson)

    def _learn(self, batch: Batch, lesson: Lesson) -> Tensor:
        ids, workers = self.loader.ids, self.group.size
        batch = ids.attach(batch) if ids else batch
        self.optimizer.zero_grad()
        loss = self.objective(batch, lesson)
        (loss * workers).backward()  # the workers' gradients are averaged, not added
        self.optimizer.step()
        if ids and batch.ids is not None and batch.ids.grad is not None:
            ids.update(batch.blocks[0].nodes, batch.ids.grad / workers, self.id_rate)
        return loss.detach()

    def _replay(self, lesson: Lesson) -> Tensor:
        tensors = {name: x for name, x in vars(lesson).items() if isinstance(x, Tensor)}
        if self._graph is None:
            if self._eager_steps < WARM_UP:
                self._eager_steps += 1
                return self._whole(lesson)
            self._static = replace(lesson, **{name: x.clone() for name, x in tensors.items()})  # type: ignore[arg-type]
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._loss = self._whole(self._static)
        for name, tensor in tensors.items():
            getattr(self._static, name).copy_(tensor)
        self._graph.replay()
        return self._loss.clone()
