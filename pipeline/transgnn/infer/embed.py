"""Exact embeddings and scores for a saved model: every neighbour, a layer at a time."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from torch import Tensor

from transgnn.errors import InputError
from transgnn.execution.executor import Executor
from transgnn.execution.group import Group
from transgnn.execution.heap import reusing_buffers
from transgnn.execution.shards import fill
from transgnn.graph.homophily import homophily
from transgnn.infer.attention import attention_entropy
from transgnn.infer.evaluate import scores
from transgnn.kernels.paths import merged, path_of, recording
from transgnn.loader.devices import CPU, choose_device, state_type
from transgnn.loader.ids import IdEmbeddings
from transgnn.loader.loader import Loader
from transgnn.loader.planner import Budgets, plan_inference
from transgnn.loader.remote import tensor_of
from transgnn.loader.tensors import rows_on
from transgnn.loader.updates import update_device
from transgnn.models.encoder import Encoder
from transgnn.models.layerwise import Pass, passes, run_pass, shard_rows
from transgnn.models.model import IDS, SavedModel
from transgnn.storage.artifact import SCRATCH, Facts
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread
from transgnn.train.refresh import sweep

Value = TypeVar("Value")
Places = dict[str, Folder]  # the folder of each table
OVERFLOWS = "overflows"  # the nodes whose embeddings do, until the end

# What this process last loaded, so that each shard need not copy the graph to a GPU again.
_loaded: dict[str, tuple[object, Any]] = {}


def states_folder(outputs: Folder, layer: int) -> Folder:
    """It has the layer's output `x`, unless it is the last, and any samples of its own."""
    return outputs / f"layer-{layer}"


def has_states(saved: SavedModel, outputs: Folder) -> bool:
    layers = range(len(saved.spec.layers) - 1)
    return all(states_folder(outputs, at).has_array("x") for at in layers)


def make_outputs(
    saved: SavedModel, executor: Executor, folder: Folder, keeps_states: bool = False
) -> Facts:
    """Store the embeddings as the array `x`; return the scores and the attention's entropy.

    A graph that reads its held-out edges gets no scores.
    """
    try:
        found = executor.call("export", partial(_at_once, saved, folder, keeps_states))
        with reusing_buffers():
            found = found or _by_shards(saved, executor, folder, keeps_states)
    finally:
        _loaded.clear()
    folder.remove_array(OVERFLOWS)
    for layer in range(len(saved.spec.layers) * keeps_states):
        states_folder(folder, layer).remove(SCRATCH)
    agreement = executor.call("export", partial(homophily, saved.prepared.graph))
    return found | {"attention": {"homophily": agreement, "layers": found["attention"]}}


def _at_once(saved: SavedModel, folder: Folder, keeps_states: bool) -> Facts | None:
    """On a GPU that holds the graph and its states, only what is kept ever leaves it."""
    encoder, loader = _open(saved)
    if not loader.is_resident:
        return None
    with recording() as forms:
        attention = []
        for layer, tables in enumerate(sweep(encoder, loader, Group(), exact=True)):
            if layer < len(loader.spec.layers):
                attention.append(attention_entropy(encoder, loader, layer, tables))
                own_samples = ["samples", "hops"] * loader.spec.layers[layer].updates
                for name in filter(tables.__contains__, ["x", *own_samples] * keeps_states):
                    into, work = (
                        states_folder(folder, layer - (name == "x")),
                        partial(_rows, tables, name),
                    )
                    fill(Executor(), "export", name, work, loader.graph.num_nodes, into)
        states = tables["x"]

        def own(shard: range) -> dict[str, np.ndarray]:
            x = states[shard.start : shard.stop].float().cpu().numpy()
            return {"x": x, OVERFLOWS: shard.start + _overflowing(x)}

        fill(Executor(), "export", "embeddings", own, len(states), folder, [OVERFLOWS])
        found = _scores(saved, folder, states)
    path = path_of(loader.device, state_type(loader.device), forms)
    return found | {"attention": list(filter(None, attention)), "path": path}


def _rows(tables: Mapping[str, Tensor], name: str, shard: range) -> dict[str, np.ndarray]:
    return shard_rows([{name: tables[name][shard.start : shard.stop]}])


def _by_shards(saved: SavedModel, executor: Executor, folder: Folder, keeps_states: bool) -> Facts:
    """Each pass is spread over the executor, and its tables go through storage."""
    places: Places = {}
    scratch, attention, paths = folder / SCRATCH, [], []
    plan = executor.call("export", partial(_passes, saved))
    if scratch.exists("0.json"):  # it goes on as it began
        keeps_states = scratch.read_json("0.json").get("keeps_states", False)
    for number, now in enumerate(plan):
        is_kept = keeps_states and now.does != "project"
        into = states_folder(folder, now.layer) if is_kept else scratch / str(number)
        into = folder if now == plan[-1] else into
        note = f"{number}.json"
        if not scratch.exists(note):
            work = partial(_shard, saved, now, places)
            label = f"inference {number + 1}/{len(plan)}"
            nodes = saved.prepared.graph.num_nodes
            made = list(fill(executor, "export", label, work, nodes, into, [OVERFLOWS]))
            seen: Facts = {"entropy": None}
            if now.does == "combine":
                seen = executor.call("export", partial(_look, saved, now, places))
            scratch.write_json(note, seen | {"tables": made, "keeps_states": keeps_states})
        done = scratch.read_json(note)
        attention += [done["entropy"]] if done["entropy"] else []
        paths.append(done.get("path", {}))
        for name in places.keys() - now.following(places):
            if name == "projected" or not keeps_states:
                places[name].remove_array(name)
        places = {name: places[name] for name in now.following(places)}
        places |= dict.fromkeys(done["tables"], into)
    _loaded.clear()
    found = executor.call("export", partial(_scores, saved, folder))
    return found | {"attention": attention, "path": merged(paths)}


def _scores(saved: SavedModel, folder: Folder, states: Tensor | None = None) -> Facts:
    graph = saved.prepared.graph
    if folder.has_array(OVERFLOWS) and len(broken := folder.array(OVERFLOWS)):
        raise InputError(
            f"the embeddings of {len(broken):,} of {graph.num_nodes:,} nodes overflow, first that "
            f'of "{graph.ids_of(broken[:1])[0]}", so nothing was published.\nLook for a huge '
            "feature or weight at that node and its neighbours, and correct it."
        )
    if graph.facts.reads_held_out:
        return {"val": {}, "test": {}}
    if saved.spec.task.entry.labels and not graph.folder.has_array("split"):
        folder.save(
            "split", graph.by_rows.split(saved.spec.seed)
        )  # so that shards need not draw it
    return scores(saved, folder, states)


def _overflowing(x: np.ndarray) -> np.ndarray:
    """Lengths are checked, since the index and the scores divide by them."""
    return np.flatnonzero(~np.isfinite(np.einsum("ij,ij->i", x, x)))


def _kept(slot: str, identity: object, load: Callable[[], Value]) -> Value:
    if slot not in _loaded or _loaded[slot][0] != identity:
        _loaded.pop(slot, None)
        _loaded[slot] = identity, load()
    return _loaded[slot][1]


def _open(saved: SavedModel) -> tuple[Encoder, Loader]:
    def load() -> tuple[Encoder, Loader]:
        device = choose_device("cpu" if saved.spec.train.device == "cpu" else "auto")
        # Every neighbour is read, so no sampler is needed, nor its library.
        spec = replace(saved.spec, loader=replace(saved.spec.loader, backend="auto"))
        plan = plan_inference(spec, saved.prepared.graph, Budgets.measure(spec, device, Group()))
        ids = None
        if spec.model.id_embeddings:
            rows = tensor_of(spread(saved.folder, IDS))
            ids = IdEmbeddings(rows, range(len(rows)))
        loader = Loader(saved.prepared, spec, device, plan, Group(), ids)
        return saved.load().encoder.to(device), loader

    return _kept("model", saved, load)


def _tables(saved: SavedModel, places: Places, on_host: bool = False) -> dict[str, Tensor]:
    loader = _open(saved)[1]

    def put(array: np.ndarray) -> Tensor:
        if array.dtype != np.float32:
            return tensor_of(array).to(CPU if on_host else loader.tensors.device)
        device = loader.device if loader.plan.states_on_gpu and not on_host else CPU
        return cast(Tensor, rows_on(device, array))

    def load() -> dict[str, Tensor]:
        return {name: put(spread(folder, name)) for name, folder in places.items()}

    return _kept("tables", (saved, places, on_host), load)


def _passes(saved: SavedModel) -> list[Pass]:
    return passes(*_open(saved))


def _shard(saved: SavedModel, now: Pass, places: Places, shard: range) -> dict[str, np.ndarray]:
    encoder, loader = _open(saved)
    tables = _tables(saved, places, on_host=now.does == "update" and update_device(loader) == CPU)
    made = shard_rows(run_pass(encoder, loader, now, tables, shard, exact=True))
    if now == passes(encoder, loader)[-1]:
        made[OVERFLOWS] = shard.start + _overflowing(made["x"])
    return made


def _look(saved: SavedModel, now: Pass, places: Places) -> Facts:
    """Return a layer's entropy, and the path that its pass takes on such a worker."""
    (encoder, loader), tables = _open(saved), _tables(saved, places)
    with recording() as forms:
        if loader.device != CPU:
            next(run_pass(encoder, loader, now, tables, range(loader.graph.num_nodes), True))
        entropy = attention_entropy(encoder, loader, now.layer, tables)
    return {"entropy": entropy, "path": path_of(loader.device, state_type(loader.device), forms)}
