"""Place each array from the memory budgets, and cut a batch that does not fit into pieces.

A placement changes the speed, and nothing else. Pieces change what dropout draws, as workers do.
"""

import socket
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import torch

from transgnn.config.spec import RunSpec
from transgnn.errors import InputError
from transgnn.execution.budget import host_budget, size_text
from transgnn.execution.group import Group
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.loader.backends import PACKAGES
from transgnn.loader.devices import state_type
from transgnn.loader.reach import reach, seeds_in_step
from transgnn.loader.sizes import Sizes
from transgnn.loader.step_sizes import NODE_BYTES

USABLE = 0.85  # of a GPU's budget; the allocator's rounding takes the rest
MIN_WORKING = 2**28  # on a GPU, for the chunks of a sweep
# A step over all nodes needs no wait, which is worth this many bytes, or this factor on a batch.
CHEAP_STEP, ALL_NODES_FACTOR = 2**29, 4
SMALLER_BATCH = "lower loader.fanout or model.hidden"
LIBRARY_BYTES = 400 * 2**20  # what a worker holds before its first batch
PIECE_SHARE = 0.5  # of the budget, that a piece aims at: the rest is better spent on caches

Place = Literal["gpu", "host", "disk"]


@dataclass(frozen=True)
class Budgets:
    """What one worker may use."""

    gpu: int | None  # None on a CPU
    host: int  # of the whole machine
    sharers: int = 1  # of that machine: workers, times the graphs that each holds
    workers: int = 1
    machines: int = 1
    value_bytes: int = 4

    @staticmethod
    def measure(spec: RunSpec, device: torch.device, group: Group, graphs: int = 1) -> "Budgets":
        """Return the least that any worker has, so that all make the same plan."""
        gpu = 0
        if device.type == "cuda":
            gpu = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
            gpu -= torch.cuda.memory_allocated(device)
            gpu = gpu if spec.memory.gpu == "auto" else min(gpu, spec.memory.gpu)
        own = (socket.gethostname(), gpu, host_budget(spec.memory))
        names, gpus, hosts = zip(*group.collect(own), strict=True)
        return Budgets(
            gpu=min(gpus) // graphs if device.type == "cuda" else None,
            host=min(hosts),
            sharers=max(map(names.count, names)) * graphs,
            workers=group.size,
            machines=len(set(names)),
            value_bytes=state_type(device).itemsize,
        )


@dataclass(frozen=True)
class Plan:
    """Whatever is neither on the GPU nor in a cache is read from a map of its file."""

    sizes: Sizes
    budgets: Budgets
    tables_on_gpu: bool = False
    states_on_gpu: bool = False
    ids: Place = "host"
    gpu_rows: int = 0  # of the features: the most often read, or all
    host_rows: int = 0  # the next, in this worker's own memory
    shard: bool = False
    working: int = 2**62  # bytes for a chunk of a sweep
    captures: bool = False  # a captured step can keep its memory while a sweep runs
    all_nodes: bool = False  # every step computes them all, so that its shapes never vary
    pieces: int = 1  # of a worker's batch, whose gradients are added up; `sizes` are for one

    @property
    def all_on_gpu(self) -> bool:
        return self.tables_on_gpu and self.states_on_gpu and self.gpu_rows == self.sizes.num_nodes

    def __str__(self) -> str:
        sizes, budgets = self.sizes, self.budgets
        count, tiers = sizes.num_nodes, []
        if self.gpu_rows:
            cached = size_text(sizes.gpu_features * self.gpu_rows / count)
            tiers.append("GPU" if self.gpu_rows == count else f"{cached} cached on the GPU")
        if self.shard:
            tiers.append(f"sharded over {budgets.workers} workers")
        if self.host_rows:
            tiers.append(f"{size_text(sizes.features * self.host_rows / count)} cached on the host")
        stored = "with their owners" if sizes.are_spread else "mapped"
        if self.gpu_rows < count:
            tiers.append(stored)
        places = {"gpu": "GPU", "host": "host", "disk": "mapped"}
        batch = "a batch" if self.pieces == 1 else f"1/{self.pieces} of a batch"
        rows = (
            (batch, sizes.batch, "host" if budgets.gpu is None else "GPU"),
            ("features", sizes.features, ", ".join(tiers)),
            ("edges and samples", sizes.tables, "GPU" if self.tables_on_gpu else stored),
            ("states", sizes.states, "GPU" if self.states_on_gpu else stored),
            ("id embeddings", sizes.ids, places[self.ids]),
        )
        on_gpu = "" if budgets.gpu is None else f"{size_text(budgets.gpu)} on the GPU, "
        lines = [f"  {name:18}{size_text(size):>11}  {place}" for name, size, place in rows if size]
        return "\n".join([f"memory: {on_gpu}{size_text(budgets.host)} on the host", *lines])


def plan_training(spec: RunSpec, graph: Graph, budgets: Budgets) -> Plan:
    """Raise an `InputError` if not even one example fits."""
    sweeps = any(layer.is_refreshed for layer in spec.layers) or spec.task.entry.level.sweeps
    examples = min(spec.loader.batch_size, graph.count(Split.TRAIN, spec.seed))

    def sizes_for(all_nodes: bool = False, pieces: int = 1) -> Sizes:
        size = -(-examples // pieces) if pieces > 1 else spec.loader.batch_size
        piece = replace(spec, loader=replace(spec.loader, batch_size=size))
        sizes = _sizes(piece, graph, budgets, all_nodes)
        if pieces > 1 and spec.model.id_embeddings:  # their gradients wait for the last piece
            seeds = -(-seeds_in_step(piece, graph.num_nodes, examples) // budgets.workers)
            rows = pieces * list(reach(piece, graph.num_nodes, seeds))[-1][1].targets
            sizes = replace(sizes, batch=sizes.batch + 12 * rows * spec.model.hidden)
        return sizes if sweeps else replace(sizes, states=0)

    try:
        plan = place(sizes_for(), budgets, spec.memory.shard)
    except InputError:
        counts = (2**power for power in range((examples // budgets.workers or 1).bit_length()))
        plan = _in_pieces({x: sizes_for(pieces=x) for x in counts}, budgets, spec.memory.shard)
    if spec.loader.backend in PACKAGES:
        return replace(plan, tables_on_gpu=False)
    if plan.all_on_gpu and plan.pieces == 1 and any(x.is_ragged for x in spec.layers):
        assert budgets.gpu is not None
        whole = _on_gpu(Plan(sizes_for(True), budgets, all_nodes=True), budgets.gpu)
        is_cheap = whole.sizes.batch <= max(ALL_NODES_FACTOR * plan.sizes.batch, CHEAP_STEP)
        if is_cheap and whole.all_on_gpu and whole.ids == "gpu":
            return whole
    return plan


def _in_pieces(choices: dict[int, Sizes], budgets: Budgets, shard: bool | str) -> Plan:
    """Take the fewest pieces that leave room for caches, or else the fewest that fit."""
    plans = []
    for pieces, sizes in choices.items():
        with suppress(InputError):
            plans.append(replace(place(sizes, budgets, shard), pieces=pieces))
    if not plans:  # which says what the smallest piece needs
        return place(min(choices.values(), key=lambda sizes: sizes.batch), budgets, shard)
    room = PIECE_SHARE * (budgets.host / budgets.sharers if budgets.gpu is None else budgets.gpu)
    return next((plan for plan in plans if plan.sizes.batch <= room), plans[0])


def plan_inference(spec: RunSpec, graph: Graph, budgets: Budgets) -> Plan:
    """A sweep reads the features in order, so they need no cache."""
    sizes = replace(_sizes(spec, graph, budgets), batch=0, gathered=0, ids=0)
    plan = Plan(sizes, budgets)
    plan = plan if budgets.gpu is None else _on_gpu(plan, budgets.gpu)
    return plan if plan.all_on_gpu else replace(plan, gpu_rows=0)


def _sizes(spec: RunSpec, graph: Graph, budgets: Budgets, all_nodes: bool = False) -> Sizes:
    on_gpu = budgets.gpu is not None
    return Sizes.of(spec, graph, budgets.workers, on_gpu, budgets.value_bytes, all_nodes)


def place(sizes: Sizes, budgets: Budgets, shard: bool | str = "auto") -> Plan:
    plan, count = Plan(sizes, budgets), sizes.num_nodes
    if budgets.gpu is not None:
        _require("memory.gpu", budgets.gpu, int(sizes.batch / USABLE), SMALLER_BATCH)
        plan = _on_gpu(plan, budgets.gpu)
    all_on_gpu = plan.gpu_rows == count
    # For a GPU, the host holds a batch's features as gathered, and again in pinned memory.
    batch = sizes.batch if budgets.gpu is None else 4 * sizes.gathered * (not all_on_gpu)
    lists = budgets.sharers * sizes.listed * NODE_BYTES
    _require(
        "memory.host", budgets.host, lists, "run fewer train.workers on a machine", "the labels"
    )
    _require("memory.host", budgets.host, lists + budgets.sharers * batch, SMALLER_BATCH)
    room = budgets.host - lists - budgets.sharers * batch
    if plan.ids != "gpu":
        in_memory = 2 * sizes.ids * budgets.sharers <= room
        plan = replace(plan, ids="host" if in_memory else "disk")
        room -= sizes.ids * budgets.sharers * in_memory

    if sizes.are_spread:  # what is asked for often is kept as it comes
        return plan

    # A map is in memory once for a whole machine, so while there is room, it beats any copy.
    others = sizes.tables * (not plan.tables_on_gpu) + sizes.states * (not plan.states_on_gpu)
    room -= min(others, room // 2)
    fits = all_on_gpu or sizes.features <= room
    if shard == "auto":
        shard = not fits and budgets.machines > 1
    plan = replace(plan, shard=bool(shard) and budgets.workers > 1 and not all_on_gpu)
    if fits:
        return plan
    coming = sizes.gathered * (budgets.gpu is None)  # the next batch
    room = max(room - budgets.sharers * (sizes.if_cached + coming), 0)
    room -= min(budgets.sharers * LIBRARY_BYTES, room // 2)
    # Some room is left for the pages that the cache's misses bring in.
    return replace(plan, host_rows=int(0.75 * room / budgets.sharers / sizes.features * count))


def _on_gpu(plan: Plan, budget: int) -> Plan:
    """Unless all fits, each array may take half of what is left, and the features the rest."""
    sizes, usable = plan.sizes, int(budget * USABLE)
    working = max(sizes.batch, min(MIN_WORKING * 16, usable // 8), min(MIN_WORKING, usable // 2))
    room, taken = usable - working, []
    whole = (sizes.tables, sizes.states, sizes.ids)
    everything = sum(whole) + sizes.gpu_features <= room
    for size in whole:
        taken.append(everything or 2 * size <= room)
        room -= size * taken[-1]
    rows = sizes.num_nodes
    if sizes.gpu_features > room:
        rows = max(room, 0) * rows // (sizes.gpu_features + 4 * rows)  # 4 bytes name its node
    tables, states, ids = taken
    return replace(
        plan,
        tables_on_gpu=tables,
        states_on_gpu=states,
        ids="gpu" if ids else "host",
        gpu_rows=rows,
        working=working,
        captures=room - sizes.gpu_features >= sizes.batch,
    )


def _require(setting: str, budget: int, needed: int, cure: str, what: str = "one example") -> None:
    if needed > budget:
        raise InputError(
            f"training needs about {size_text(needed)} for {what}, but {setting} is "
            f"{size_text(budget)}.\nRaise {setting}, or {cure}."
        )
