"""The state of training, and the named things that happen to it in an epoch."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from transgnn.config.registry import load
from transgnn.config.spec import RunSpec
from transgnn.errors import InputError, RunError
from transgnn.execution.group import Group
from transgnn.execution.heap import reusing_buffers
from transgnn.graph.prepared import Prepared
from transgnn.graph.split import Split
from transgnn.kernels.table import as_tensor
from transgnn.loader.batch import summary
from transgnn.loader.devices import choose_device
from transgnn.loader.ids import IdEmbeddings
from transgnn.loader.loader import Loader
from transgnn.loader.planner import Budgets, plan_training
from transgnn.loader.reach import refresh_rows, training_rows
from transgnn.models.encodings import Encodings
from transgnn.models.model import IDS, WEIGHTS, Model
from transgnn.storage.folder import Folder
from transgnn.tasks.kinds import level_of
from transgnn.train import id_checkpoints
from transgnn.train.checkpoint import (
    Checkpoint,
    TrainState,
    Weights,
    read_checkpoint,
    write_checkpoint,
)
from transgnn.train.refresh import needs_refresh, refresh
from transgnn.train.shelf import Shelf
from transgnn.train.step import TrainStep
from transgnn.train.validation import Validation, selection_key


class Trainer:
    def __init__(self, spec: RunSpec, seen: Prepared, whole: Prepared, group: Group) -> None:
        """Training reads `seen` and validation reads `whole`. They differ if it is inductive."""
        self.spec, self.group = spec, group
        device, graph = choose_device(spec.train.device), seen.graph.by_rows
        budgets = Budgets.measure(spec, device, group, graphs=1 if whole == seen else 2)

        def loader_for(prepared: Prepared) -> Loader:
            plan = plan_training(spec, prepared.graph, budgets)
            ids = None
            if spec.model.id_embeddings:
                ids = IdEmbeddings.zeros(
                    graph.num_nodes, spec.model.hidden, plan.ids, device, group
                )
            return load(self.level.loader)(prepared, spec, device, plan, group, ids)

        self.level = level_of(spec, graph)
        self.loader, self.num_train = loader_for(seen), self.level.epoch_size
        validated = self.loader if whole == seen else loader_for(whole)

        torch.manual_seed(spec.seed)
        self.model = model = Model(spec, seen).to(device)
        self.level.fit(model.task)
        self.validate = Validation(model, validated, group)
        values = self.loader.typical_encodings()
        for module in model.modules():
            if isinstance(module, Encodings) and values is not None:
                module.fit(values)
        if model.encoder.known:
            model.encoder.known.fit(graph.examples(Split.TRAIN, spec.seed).labels)
        self.train_step = TrainStep(model, self.loader, group)

        work = training_rows(spec, graph.num_nodes, self.num_train)
        cost = refresh_rows(spec, graph.num_nodes)
        self.epochs_per_refresh = max(math.ceil(cost / (spec.train.refresh_share * work)), 1)
        self.steps_per_epoch = -(-self.num_train // spec.loader.batch_size)
        self.state = TrainState()
        self.best: Weights = {}
        self.refreshed: Weights = {}
        self._loss = torch.zeros((), dtype=torch.float64, device=device)  # not yet in `state`

    @property
    def finished(self) -> bool:
        epoch, train = self.state.epoch, self.spec.train
        return epoch >= train.epochs or epoch - self.state.best_epoch >= train.patience

    def start(self, folder: Folder, start: Folder | None = None) -> None:
        """Begin afresh or with the model in `start`; go on from any checkpoint in `folder`."""
        saved, ids = read_checkpoint(folder), self.loader.ids
        for at, loader in enumerate(dict.fromkeys([self.loader, self.validate.loader])):
            if loader.plan.sizes.are_spread and folder.is_remote and not loader.plan.states_on_gpu:
                loader.cache.shelf = Shelf(folder / f"sweeps-{at}", self.group)
        if start:
            self._adopt(start)
        if saved and saved.refreshed:
            self.model.load_state_dict(saved.refreshed)
            if ids and "refreshed" in saved.state.snapshots:
                id_checkpoints.read(folder / saved.state.snapshots["refreshed"], ids)
        self._refresh()
        if saved:
            self.state, self.best = saved.state, saved.best
            self.model.load_state_dict(saved.weights)
            self.train_step.optimizer.restore(saved.optimizer)
            if ids:
                id_checkpoints.read(folder / saved.state.snapshots["weights"], ids)

    def steps(self) -> Iterator[None]:
        """Take what is left of this epoch's steps, pausing after each."""
        state = self.state
        started = time.perf_counter()
        groups = self.group.pieces(self.loader.plan.pieces)
        pieces = [self.level.epoch(self.loader, state.epoch, group) for group in groups]
        with reusing_buffers():
            for loss, stats in self.train_step.run(pieces, state.step):
                self._loss += loss
                for name, amount in stats.items():
                    state.costs[name] = state.costs.get(name, 0.0) + amount
                state.step += 1
                if state.step == len(pieces[0]):
                    self._settle_loss()  # waits for the device, so the time is the steps' own
                state.seconds += time.perf_counter() - started
                yield
                started = time.perf_counter()

    def end_epoch(self) -> dict[str, Any]:
        """Refresh if it is due, validate, keep the best weights, and return the history's line."""
        state = self.state
        state.epoch += 1
        line = {"epoch": state.epoch, "loss": state.loss / state.step}
        line["train_seconds"] = state.seconds
        # On a GPU that holds everything, sampling and gathering are a part of the step itself.
        whole = {"sample_seconds": 0.0, "gather_seconds": 0.0, "compute_seconds": state.seconds}
        line |= summary(state.costs) or whole
        state.step, state.loss, state.seconds, state.costs = 0, 0.0, 0.0, {}
        if needs_refresh(self.loader) and state.epoch % self.epochs_per_refresh == 0:
            started = time.perf_counter()
            self._refresh()
            line["refresh_seconds"] = time.perf_counter() - started
        with self.train_step.optimizer.averaged():
            scores, weights = self.validate(), self._weights()
        if not np.isfinite([line["loss"], *scores.values()]).all():
            raise RunError(
                f"the loss is not finite in epoch {state.epoch}.\n"
                "Lower train.lr, or set data.nodes.scaling=standard."
            )
        score = selection_key(scores, self.model.task.monitor, state.epoch)
        if score > state.best_score:
            state.best_epoch, state.best_score = state.epoch, score
            self.best = weights
        line |= {f"val_{name}": value for name, value in scores.items()}
        state.history.append(line)
        return line

    def save(self, folder: Folder) -> None:
        """Write a checkpoint. All workers must call this together, and after every epoch."""
        self._settle_loss()
        state, group = self.state, self.group
        if self.loader.ids:
            name = id_checkpoints.write(folder, self.loader.ids, state, group)
            state.snapshots["weights"] = name
            if not state.step and state.best_epoch == state.epoch:
                state.snapshots["best"] = name
            if not state.step and "refresh_seconds" in state.history[-1]:
                state.snapshots["refreshed"] = name
        if group.leads:
            optimizer = self.train_step.optimizer.state
            weights = self.model.state_dict()
            saved = Checkpoint(state, weights, self.best, self.refreshed, optimizer)
            write_checkpoint(folder, saved)
            if self.loader.ids:
                id_checkpoints.remove_older(folder, state)

    def _adopt(self, start: Folder) -> None:
        weights, own, ids = (
            load_file(start.local(WEIGHTS)),
            self.model.state_dict(),
            self.loader.ids,
        )
        shapes = [{name: x.shape for name, x in side.items()} for side in (weights, own)]
        if shapes[0] != shapes[1] or bool(ids) != start.exists(f"{IDS}.npy"):
            raise InputError(
                "train.init_from: that run's model has other layers, widths or outputs.\n"
                "Leave task.kind, loader.fanout and the model's settings as they were there."
            )
        # The class weights belong to this run's labels.
        kept = {name: x for name, x in own.items() if name.endswith("weights") and "task." in name}
        self.model.load_state_dict(weights | kept)
        if ids:
            ids.rows.copy_(as_tensor(start.array(IDS))[ids.nodes.start : ids.nodes.stop])

    def _settle_loss(self) -> None:
        self.state.loss += float(self.group.sum(self._loss))
        self._loss.zero_()

    def _weights(self) -> Weights:
        return {name: tensor.clone() for name, tensor in self.model.state_dict().items()}

    def _refresh(self) -> None:
        if needs_refresh(self.loader):
            for loader in dict.fromkeys([self.loader, self.validate.loader]):
                refresh(self.model.encoder, loader, self.group)
            self.refreshed = self._weights()
            if self.loader.device.type == "cuda":
                torch.cuda.synchronize()
