"""Exact embeddings and scores for a saved model: every neighbour, a layer at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from transgnn.config.load import load_config
from transgnn.execution.executor import Executor
from transgnn.execution.group import Group
from transgnn.execution.shards import fill
from transgnn.graph.homophily import homophily
from transgnn.infer.attention import attention_entropy
from transgnn.infer.evaluate import scores
from transgnn.kernels.table import as_tensor
from transgnn.loader.arrays import rows_on
from transgnn.loader.devices import CPU, choose_device
from transgnn.loader.ids import IdEmbeddings
from transgnn.loader.loader import Loader
from transgnn.loader.planner import Budgets, plan_inference
from transgnn.models.encoder import Encoder
from transgnn.models.layerwise import Pass, passes, run_pass
from transgnn.models.learner import IDS, SavedModel
from transgnn.storage.artifact import SCRATCH, Facts
from transgnn.storage.folder import Folder

Value = TypeVar("Value")
Places = dict[str, Folder]  # the folder of each table

# What this process last loaded, so that each shard need not copy the graph to a GPU again.
_loaded: dict[str, tuple[object, Any]] = {}


def make_outputs(model: SavedModel, executor: Executor, folder: Folder) -> Facts:
    """Store the embeddings as the array `x`; return the scores and the attention's entropy.

    A graph that reads its held-out edges gets no scores.
    """
    places: Places = {}
    scratch, attention = folder / SCRATCH, []
    try:
        plan = executor.call("export", partial(_passes, model))
        for number, now in enumerate(plan):
            into = folder if now == plan[-1] else scratch / str(number)
            note = f"{number}.json"
            if not scratch.exists(note):
                work = partial(_shard, model, now, places)
                label = f"inference {number + 1}/{len(plan)}"
                fill(executor, "export", label, work, model.prepared.graph.num_nodes, into)
                entropy = None
                if now.does == "combine":
                    entropy = executor.call("export", partial(_entropy, model, now.layer, places))
                made = [name.removesuffix(".npy") for name in into.names() if name != SCRATCH]
                scratch.write_json(note, {"tables": made, "entropy": entropy})
            done = scratch.read_json(note)
            attention += [done["entropy"]] if done["entropy"] else []
            for name in places.keys() - now.following(places):
                places[name].remove(f"{name}.npy")
            places = {name: places[name] for name in now.following(places)}
            places |= dict.fromkeys(done["tables"], into)
    finally:
        _loaded.clear()
    found: Facts = {"val": {}, "test": {}}
    if not model.prepared.graph.facts.reads_held_out:
        found = executor.call("export", partial(scores, model, folder))
    agreement = executor.call("export", partial(homophily, model.prepared.graph))
    return found | {"attention": {"homophily": agreement, "layers": attention}}


def _kept(slot: str, identity: object, load: Callable[[], Value]) -> Value:
    if slot not in _loaded or _loaded[slot][0] != identity:
        _loaded.pop(slot, None)
        _loaded[slot] = identity, load()
    return _loaded[slot][1]


def _open(model: SavedModel) -> tuple[Encoder, Loader]:
    def load() -> tuple[Encoder, Loader]:
        device = choose_device("cpu" if model.config.train.device == "cpu" else "auto")
        # Every neighbour is read, so no sampler is needed, nor its library.
        config, prepared = load_config(model.config, "loader.backend=auto"), model.prepared
        plan = plan_inference(config, prepared.graph, Budgets.measure(config, device, Group()))
        loader = Loader(prepared, config, device, plan, Group())
        if config.model.id_embeddings:
            rows = as_tensor(model.folder.array(IDS))
            loader.ids = IdEmbeddings(rows, range(len(rows)))
        return model.load().encoder.to(device), loader

    return _kept("model", model, load)


def _tables(model: SavedModel, places: Places, on_host: bool = False) -> dict[str, Tensor]:
    loader = _open(model)[1]

    def put(array: np.ndarray) -> Tensor:
        if array.dtype != np.float32:
            return as_tensor(array).to(CPU if on_host else loader.arrays.device)
        rows = rows_on(loader.device if loader.plan.states_on_gpu and not on_host else CPU, array)
        assert isinstance(rows, Tensor)
        return rows

    def load() -> dict[str, Tensor]:
        return {name: put(folder.array(name)) for name, folder in places.items()}

    return _kept("tables", (model, places, on_host), load)


def _passes(model: SavedModel) -> list[Pass]:
    return passes(*_open(model))


def _shard(model: SavedModel, now: Pass, places: Places, shard: range) -> dict[str, np.ndarray]:
    encoder, loader = _open(model)
    tables = _tables(model, places, on_host=now.does == "update")
    made = run_pass(encoder, loader, now, tables, shard, exact=True)
    chunks = [{name: rows.cpu() for name, rows in chunk.items()} for chunk in made]
    joined = {name: torch.cat([chunk[name] for chunk in chunks]) for name in chunks[0]}
    return {name: (t.float() if t.is_floating_point() else t).numpy() for name, t in joined.items()}


def _entropy(model: SavedModel, layer: int, places: Places) -> dict[str, Any] | None:
    encoder, loader = _open(model)
    return attention_entropy(encoder, loader, layer, _tables(model, places))
