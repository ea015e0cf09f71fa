"""The disk, memory and time that each stage will take, from a graph's extent and the config."""

from dataclasses import dataclass, replace
from typing import Any

from transgnn.config.schema import Config
from transgnn.config.spec import LayerSpec, RunSpec
from transgnn.defaults.resolve import resolve, spec_of
from transgnn.defaults.shared import GraphStats
from transgnn.execution.executor import Work
from transgnn.execution.sharing import num_threads
from transgnn.graph.store import GraphFacts
from transgnn.ingest.glance import Extent
from transgnn.loader.reach import Reach, seeds_in_step
from transgnn.loader.step_sizes import (
    NODE_BYTES,
    feature_copies,
    layers_of_step,
    state_tables,
    step_bytes,
    summing_cost,
)
from transgnn.monitor.progress import quietly
from transgnn.storage.artifact import Artifact
from transgnn.storage.space import has_plenty, size_text

MIB = 2**20
# The seconds of one core for each unit of work, from `scripts/bench scale`.
SECONDS = {
    "ingest, a value": 1.3e-7,
    "ingest, a node or an edge": 7.0e-7,
    "search, a node": 2.0e-5,
    "search, a value": 1.5e-7,
    "encodings, an edge and a value": 1.0e-7,
    "hops, a sample": 2.6e-6,
    "training, a product": 2.0e-10,
    "training, a value read": 1.5e-8,
    "inference, a product": 1.0e-10,
    "inference, a value read": 5.0e-9,
    "export, a value": 1.5e-7,
}
# What a process holds whatever the graph: its libraries and its chunks.
FIXED_BYTES = {
    "ingest": 700 * MIB,
    "preprocess": 600 * MIB,
    "train": 500 * MIB,
    "export": 700 * MIB,
}
ID_TABLE_BYTES, INDEX_BYTES = 48, 140  # of scratch for a node; the second at most
EVENT_BYTES = 170  # in the store and the histories, without features or labels
STRUCTURAL_WIDTH, COMMUNITY_WIDTH, LANDMARK_BYTES = 128, 32, 32


@dataclass(frozen=True)
class Cost:
    stage: str
    work: Work
    disk: float  # that stays: in `prepared` up to the hops, and then in `output`
    scratch: float  # beside it, until the stage ends
    memory: float  # without mapped files
    seconds: float  # of one core

    @property
    def folder(self) -> str:
        return "prepared" if self.work in ("ingest", "preprocess") else "output"

    def scratch_folder(self, is_local: bool) -> str:
        is_temporary = self.work == "train" or (self.work == "ingest" and is_local)
        return "TMPDIR" if is_temporary else self.folder


class Estimate:
    def __init__(self, config: Config, extent: Extent) -> None:
        self.extent, self.nodes, self.on_edges = extent, extent.nodes, not config.task.entry.labels
        self.edges = extent.edges * (1 if config.data.one_way else 2)  # as stored
        self.width = extent.width or STRUCTURAL_WIDTH
        self.features = extent.features or 4 * self.nodes * self.width
        examples = extent.edges if self.on_edges else round(self.nodes * extent.train_share)
        self.examples = max(examples, 1)
        stats = GraphStats(self.nodes, self.examples, extent.width)
        with quietly():  # the run says it again
            self.config = resolve(config, replace(stats, homophily=0.5 if stats.is_small else None))
        self.spec: RunSpec = spec_of(self.config, self.nodes)

    def costs(self) -> list[Cost]:
        needs = self.spec.needs | ({"samples", "hops"} if self.config.export.samples else set())
        stages = {
            self._ingest: True,
            self._encodings: self.spec.encodings
            or not (self.extent.width or self.spec.reads_events),
            self._search: "samples" in needs,
            self._hops: "hops" in needs,
            self._training: not self.config.trained,
            self._inference: True,
            self._export: True,
        }
        return [cost() for cost, is_needed in stages.items() if is_needed]

    @property
    def draws_split(self) -> bool:
        """Whether a training worker lists all nodes, and not only its examples."""
        return not (self.on_edges or self.extent.has_split)

    def least_for_step(self) -> int:
        """Return a floor to what the planner counts for a step on one example."""
        layers = self._step(seeds_in_step(self.spec, self.nodes, 1), degree=0)
        return step_bytes(self.spec, layers, [(0, 1)] * len(layers))

    def _step(self, seeds: int, degree: float) -> list[tuple[LayerSpec, int, Reach]]:
        return layers_of_step(self.spec, self.nodes, self.edges, self.width, seeds, degree)

    def _ingest(self) -> Cost:
        extent, data = self.extent, self.config.data
        copies = (1 + data.one_way) * (1 + self.on_edges)
        per_edge = 4 * copies + 8 * any(table.weight for table in data.edges)
        per_node = 8 * copies + 13 + extent.id_bytes / 2  # Parquet compresses the ids
        disk = extent.features + self.nodes * per_node + self.edges * per_edge
        disk += extent.edges * EVENT_BYTES * self.spec.reads_events
        seconds = extent.dense * SECONDS["ingest, a value"]
        seconds += (self.nodes + extent.edges) * SECONDS["ingest, a node or an edge"]
        scratch = 4 * extent.dense + 16 * self.edges + ID_TABLE_BYTES * self.nodes
        return Cost("ingest", "ingest", disk, scratch, FIXED_BYTES["ingest"], seconds)

    def _encodings(self) -> Cost:
        widths = [x.get("count", 1) for x in self.spec.encodings.values()]
        smoothed = COMMUNITY_WIDTH * ("community" in self.spec.encodings)
        smoothed += STRUCTURAL_WIDTH * (not self.extent.width)
        disk, scratch = 4 * self.nodes * (sum(widths) + smoothed), 16 * self.nodes * smoothed
        seconds = (
            self.edges * (sum(widths) + smoothed / 8) * SECONDS["encodings, an edge and a value"]
        )
        return Cost("encodings", "preprocess", disk, scratch, FIXED_BYTES["preprocess"], seconds)

    def _search(self) -> Cost:
        disk = self.nodes * self.spec.samples.k * (8 + 4 * bool(self.config.samples.near))
        values = min(self.nodes * self.width, self.features // 2)  # fewer where they are sparse
        seconds = self.nodes * SECONDS["search, a node"] + values * SECONDS["search, a value"]
        scratch = self.nodes * min(4 * self.width + 8, INDEX_BYTES)
        return Cost("search", "preprocess", disk, scratch, FIXED_BYTES["preprocess"], seconds)

    def _hops(self) -> Cost:
        samples = self.nodes * self.spec.samples.k
        disk, seconds = samples + self.nodes * (LANDMARK_BYTES + 2), SECONDS["hops, a sample"]
        return Cost("hops", "preprocess", disk, 0, FIXED_BYTES["preprocess"], samples * seconds)

    def _training(self) -> Cost:
        spec, model = self.spec, self.spec.model
        seeds = seeds_in_step(spec, self.nodes, self.examples)
        layers = self._step(seeds, 2 * self.edges / self.nodes)
        costs = [summing_cost(model, width, size, model.heads) for _, width, size in layers]
        batch = step_bytes(spec, layers, costs)
        batch += feature_copies(spec, layers[-1][2].sources * self.features // self.nodes)
        if spec.memory.host != "auto":  # a batch is cut into pieces that fit
            batch = min(batch, spec.memory.host // 2)
        ids = 4 * self.nodes * (model.hidden + 1) * model.id_embeddings
        sweeps = any(layer.is_refreshed for layer in spec.layers) or spec.task.entry.level.sweeps
        step = sum(self._seconds("training", width, size) for _, width, size in layers)
        epoch = step * -(-self.examples // spec.loader.batch_size) + sweeps * self._sweep_seconds()
        listed = self.nodes if self.draws_split else self.examples * (not self.on_edges)
        memory = FIXED_BYTES["train"] + NODE_BYTES * listed + batch + ids
        scratch = 3 * ids + sweeps * self._states()
        return Cost("training", "train", ids, scratch, memory, epoch * spec.train.epochs)

    def _inference(self) -> Cost:
        disk = 4 * self.nodes * self.spec.model.hidden
        scratch, seconds = self._states() - disk, self._sweep_seconds()
        if keeps_states(self.config, self.spec, self.nodes):
            disk, scratch = disk * len(self.spec.layers), max(scratch - disk, 0)
        return Cost("inference", "export", disk, scratch, FIXED_BYTES["export"], seconds)

    def _export(self) -> Cost:
        export, values = self.config.export, self.nodes * self.spec.model.hidden
        copies = (
            1 + export.index + sum({"word2vec": 2.5}.get(x, x == "npy") for x in export.formats)
        )
        per_node = self.extent.id_bytes * (1 + export.index) / 2 + 12 * (not self.on_edges)
        disk = 4 * values * copies + self.nodes * (
            per_node + 9 * self.spec.samples.k * export.samples
        )
        seconds = values * SECONDS["export, a value"]
        return Cost("export", "export", disk, 0, FIXED_BYTES["export"], seconds)

    def _states(self) -> int:
        return 4 * self.nodes * self.spec.model.hidden * state_tables(self.spec)

    def _sweep_seconds(self) -> float:
        read = {"neighbours": self.edges, "samples": self.nodes * self.spec.samples.k}
        hidden, seconds = self.spec.model.hidden, 0.0
        for at, layer in enumerate(self.spec.layers):
            size = Reach(self.nodes, self.nodes + read.get(layer.reads, 0), self.nodes)
            seconds += self._seconds("inference", hidden if at else self.width, size)
        return seconds

    def _seconds(self, stage: str, width: int, size: Reach) -> float:
        hidden = self.spec.model.hidden
        products = size.sources * width * hidden * SECONDS[f"{stage}, a product"]
        return products + size.entries * hidden * SECONDS[f"{stage}, a value read"]


def keeps_states(config: Config, spec: RunSpec, nodes: int) -> bool:
    size = 4 * nodes * spec.model.hidden * (len(spec.layers) - 1)
    return config.export.states and not spec.reads_events and has_plenty(config.output, size)


def extent_of(store: Artifact, num_train: int) -> Extent:
    facts, folder = GraphFacts(**store.facts), store.folder
    nodes, width = facts.num_nodes, facts.num_features
    names = ["feature_indices", "feature_values"] if facts.sparse else ["features"] * bool(width)
    edges = facts.num_edges // (2 - facts.directed) + sum((facts.held_out or {}).values())
    edges = facts.events.count if facts.events else edges
    features = sum(map(folder.nbytes, names))
    dense = features // 8 if facts.sparse else nodes * width
    found = Extent(nodes, edges, width, dense, features, train_share=num_train / nodes)
    return replace(found, has_split=folder.has_array("split"))


def peak_disk(costs: list[Cost]) -> float:
    """Return the most that the stages hold at once."""
    kept = peak = 0.0
    for cost in costs:
        kept += cost.disk
        peak = max(peak, kept + cost.scratch)
    return peak


def as_facts(estimate: Estimate) -> dict[str, Any]:
    costs, threads = estimate.costs(), num_threads()
    stages = [
        {"stage": x.stage, "disk": int(x.disk), "scratch": int(x.scratch), "memory": int(x.memory)}
        | {"seconds": round(x.seconds / threads, 1)}
        for x in costs
    ]
    epochs = estimate.spec.train.epochs
    return {"stages": stages, "disk": int(peak_disk(costs)), "threads": threads, "epochs": epochs}


def as_lines(facts: dict[str, Any]) -> str:
    def row(stage: str, *cells: str) -> str:
        return f"  {stage:10}" + "".join(f"{cell:>12}" for cell in cells)

    lines = [
        f"estimate: {size_text(facts['disk'])} of disk at the peak; the times are rough, for "
        f"{facts['threads']} CPU thread(s) and all of train.epochs={facts['epochs']}",
        row("stage", "disk", "scratch", "memory", "time"),
    ]
    for stage in facts["stages"]:
        sizes = (
            size_text(x) if (x := stage[key]) else "-" for key in ("disk", "scratch", "memory")
        )
        minutes, seconds = divmod(round(stage["seconds"]), 60)
        lines.append(row(stage["stage"], *sizes, f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"))
    return "\n".join(lines)
