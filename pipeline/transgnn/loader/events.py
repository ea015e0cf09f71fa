"""Batches in which each row is a node at a time, and reads only what came before that.

No row is shared, so shapes never vary, and each event can be added to the row of its other end.
"""

import math
import time
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from transgnn.config.spec import LayerSpec, RunSpec
from transgnn.graph.channels import Channels
from transgnn.graph.events import EventFacts, snapshot_times
from transgnn.graph.features import Features
from transgnn.graph.prepared import Prepared
from transgnn.kernels import summaries
from transgnn.kernels.hashing import mix
from transgnn.kernels.past import draw_past
from transgnn.kernels.sparse_linear import SparseRows
from transgnn.kernels.table import Table, putter
from transgnn.loader.batch import Batch, BatchStats, Block, EventRows, Rows
from transgnn.loader.devices import deliver
from transgnn.loader.frontier import disjoint
from transgnn.loader.history import Histories, node_width, pair_width
from transgnn.loader.loader import FIT_NODES, Loader
from transgnn.loader.seeds import Seeds
from transgnn.loader.sources import Held
from transgnn.loader.tensors import GraphTensors, rows_on
from transgnn.preprocess.windows import Aggregates

MAX_TYPES = 64  # that have a flag of their own; further ones share those
AGE_KNOTS = 8
PERIODS = (86_400, 7 * 86_400)  # in seconds


def _flags(facts: EventFacts) -> int:
    return min(len(facts.types), MAX_TYPES) * (len(facts.types) > 1)


def event_width(facts: EventFacts) -> int:
    return 1 + AGE_KNOTS + _flags(facts) + Channels.of(facts).of_edges


def example_width(facts: EventFacts) -> int:
    clock = 2 * len(PERIODS) * bool(facts.past.seconds and facts.are_timed)
    own = len(facts.windows.example_sources()) if facts.windows else _flags(facts) * facts.are_edges
    return facts.ends * node_width(facts) + (facts.ends - 1) * pair_width(facts) + clock + own


class EventTensors(GraphTensors):
    """It has no adjacency, which would hold the future."""

    def __init__(self, prepared: Prepared, spec: RunSpec, device: torch.device) -> None:
        self.prepared, self.device, self.lists, self.known = prepared, device, {}, None
        events, put = prepared.graph.events, putter(device)

        def of(kind: str, name: str) -> Tensor:
            return put(prepared.parts[kind].folder.array(name))

        self.samples, self.hops = (
            of(x, x) if x in spec.needs else None for x in ("samples", "hops")
        )
        self.encodings = [of(kind, "values") for kind in spec.encodings]
        self.histories, self.aggregates = Histories(prepared, device), None
        if events.facts.windows:
            self.aggregates = Aggregates(
                prepared.graph, prepared.parts["aggregates"].folder, device
            )
        self.rows, self.types = put(events.log("rows")), put(events.of_edges("types"))
        self.codes = of("histories", "codes") if self.histories.channels.of_edges else None
        self.features = rows_on(device, events.features) if events.facts.columns else None
        # Those of examples that are edges. `ask_about` replaces them.
        self.own_features, self.own_types = self.features, self.types
        self.snapshots = put(np.array(snapshot_times(events.facts)))
        self.knots = put(np.linspace(-2, 2, AGE_KNOTS, endpoint=False, dtype=np.float32))
        self.turns = put(2 * np.pi * (events.facts.past.seconds or 1) / np.array(PERIODS))


class EventLoader(Loader):
    tensors: EventTensors
    form = EventTensors

    @property
    def facts(self) -> EventFacts:
        return self.graph.events.facts

    @property
    def histories(self) -> Histories:
        return self.tensors.histories

    @property
    def has_fixed_shapes(self) -> bool:
        features = self.tensors.features
        is_padded = not isinstance(features, SparseRows) or features.padded > 0
        return super().has_fixed_shapes and is_padded and not self.facts.windows

    def _read_at(self, times: Tensor) -> Tensor:
        return times if self.facts.frozen is None else times.clamp(max=self.facts.frozen)

    def ask_about(self, features: Features | None, types: np.ndarray) -> None:
        """Let the `rows` of seeds name these edges, and not the store's."""
        tensors = self.tensors
        tensors.own_features = None if features is None else rows_on(tensors.device, features)
        tensors.own_types = tensors.put(types)

    def typical_encodings(self) -> Tensor | None:
        """Those of the nodes in the last snapshot of the training period."""
        if not self.tensors.encodings:
            return None
        count, later = (
            self.graph.num_nodes,
            len(self.tensors.snapshots) - len(self.facts.past.snapshots),
        )
        values = torch.cat(
            [x[later * count : (later + 1) * count] for x in self.tensors.encodings], 1
        )
        values = values[values.any(1)] if values.any() else values[:1]
        return values[:: math.ceil(len(values) / FIT_NODES)].to(self.device)

    def batch(self, seeds: Seeds, exact: bool = False, everyone: bool = False) -> Batch:
        assert seeds.time is not None
        started, stats, blocks = time.perf_counter(), BatchStats(), []
        nodes, times, key = (
            x.to(self.tensors.device) for x in (seeds.nodes, seeds.time, seeds.key)
        )
        times = self._read_at(times)
        for depth, layer in reversed(list(enumerate(self.spec.layers))):
            if layer.reads == "nothing":
                own = torch.arange(len(nodes), dtype=torch.int32, device=nodes.device)
                blocks.append(Block(nodes, Table.of(own[:, None], True), True))
                continue
            read = self._samples if layer.reads == "samples" else self._events
            block = read(layer, depth, nodes, times, key)
            nodes, table = disjoint(nodes, block.table)
            times = torch.cat([times, times.repeat_interleave(table.width - 1)])
            blocks.append(replace(block, table=table, targets_first=True))
        history = self.histories.of_nodes(nodes, times)
        examples = None if seeds.ends is None else self.examples(seeds, history)
        encodings = self.encodings_of(self._in_snapshots(nodes, times))
        counted = self.tensors.aggregates.of_nodes(nodes, times) if self.tensors.aggregates else {}
        sampled = time.perf_counter()
        x = deliver(self._source.gather(nodes, stats), self.device)
        blocks = [block.to(self.device) for block in reversed(blocks)]
        stats |= {
            "sample_seconds": sampled - started,
            "gather_seconds": time.perf_counter() - sampled,
        }
        counted = {x: (at.to(self.device), y.to(self.device)) for x, (at, y) in counted.items()}
        history = history.to(self.device)
        batch = Batch(seeds, x, blocks, encodings, stats=stats)
        return replace(batch, history=history, examples=examples, aggregates=counted)

    def examples(self, seeds: Seeds, history: Tensor | None = None) -> EventRows:
        """`history` starts with that of the seeds' nodes."""
        assert seeds.time is not None and seeds.ends is not None
        nodes, times, ends = (
            x.to(self.tensors.device) for x in (seeds.nodes, seeds.time, seeds.ends)
        )
        asked_at, times = times[ends[:, 0]], self._read_at(times)
        history = self.histories.of_nodes(nodes, times) if history is None else history
        parts, times, own = [history[ends].flatten(1)], times[ends[:, 0]], None
        if aggregates := self.tensors.aggregates:
            parts.insert(0, aggregates.of_examples(nodes[ends[:, 0]], times, asked_at))
        if ends.shape[1] == 2:
            parts.insert(0, self.histories.of_pairs(nodes[ends[:, 0]], nodes[ends[:, 1]], times))
        if self.facts.past.seconds and self.facts.are_timed:
            angles = asked_at[:, None] * self.tensors.turns
            parts += [angles.sin().float(), angles.cos().float()]
        if self.facts.are_edges and seeds.rows is not None:
            rows = seeds.rows.to(self.tensors.device)
            parts += self._flags(self.tensors.own_types, rows)
            own = self._gathered(self.tensors.own_features, rows)
        return EventRows(torch.cat(parts, 1).to(self.device), own)

    def _events(
        self, layer: LayerSpec, depth: int, nodes: Tensor, times: Tensor, key: Tensor
    ) -> Block:
        log, recent, tensors = self.histories.log, self.spec.loader.past == "recent", self.tensors
        ids, places, counts = draw_past(log, nodes, times, layer.fanout, recent, key, depth)
        places, is_drawn = places[:, 1:].clamp(min=0), ids[:, 1:] >= 0
        rows, then = tensors.rows[places].view(-1), log.times[places]
        ages = summaries.ages(self.histories.clock, times, then, is_drawn).view(-1, 1)
        parts, rows = (
            [rows[:, None] >= 0, (2 * (ages - tensors.knots)).clamp(0, 1)],
            rows.maximum(~rows),
        )
        parts += self._flags(tensors.types, rows)
        if tensors.codes is not None:
            is_old = then < times[:, None] - self.histories.clock.delay
            parts.append(tensors.codes[rows] * is_old.view(-1, 1))
        values = (torch.cat(parts, 1) * is_drawn.reshape(-1, 1)).to(self.device)
        block = Block(
            nodes, Table.of(ids), events=EventRows(values, self._gathered(tensors.features, rows))
        )
        if "degree" in layer.needs.values:
            bounds = times.repeat_interleave(ids.shape[1])
            block.values["degree"] = draw_past(
                log, ids.clamp(min=0).view(-1), bounds, 1, True, key, 0
            ).counts
        if recent and "degree" not in layer.needs.values:
            return block
        correction = (counts / layer.fanout).clamp(min=1).log()[:, None].repeat(1, ids.shape[1])
        correction[:, 0] = 0
        return replace(block, log_correction=correction.view(-1, 1))

    def _samples(
        self, layer: LayerSpec, depth: int, nodes: Tensor, times: Tensor, key: Tensor
    ) -> Block:
        """A step draws evenly spaced ranks, the same for all its nodes."""
        samples, hops, k = self.tensors.samples, self.tensors.hops, self.spec.samples.k
        assert samples is not None
        drawn = k if layer.fanout < 0 else min(layer.fanout, k)
        ranks = (
            torch.arange(drawn, device=nodes.device) * k // max(drawn, 1) + mix(key) * (key > 0)
        ) % max(k, 1)
        rows = self._in_snapshots(nodes, times)[:, None]
        block = Block(nodes, Table.of(torch.cat([nodes[:, None], samples[rows, ranks]], 1)))
        if hops is not None:
            block.values["hops"] = torch.cat([torch.zeros_like(rows), hops[rows, ranks]], 1).view(
                -1
            )
        return block

    def _in_snapshots(self, nodes: Tensor, times: Tensor) -> Tensor:
        """Return each node's row in the last snapshot that is not after its time."""
        return (self.tensors.snapshots > times[:, None]).sum(1) * self.graph.num_nodes + nodes

    def _flags(self, types: Tensor, rows: Tensor) -> list[Tensor]:
        count = _flags(self.facts)
        kinds = torch.arange(count, device=rows.device)
        return [types[rows][:, None] % count == kinds] if count else []

    def _gathered(self, features: Rows | None, rows: Tensor) -> Rows | None:
        return None if features is None else deliver(Held(features).gather(rows), self.device)


def seeds_at(ends: np.ndarray, times: np.ndarray, rows: np.ndarray | None = None) -> Seeds:
    """Return them for examples that are only scored, whose draws are always the same."""
    nodes, places = torch.tensor(ends).view(-1), torch.arange(ends.size).view(ends.shape)
    return Seeds(
        nodes,
        torch.zeros((), dtype=torch.int64),
        time=torch.tensor(times.repeat(ends.shape[1])),
        ends=places,
        rows=None if rows is None else torch.tensor(rows),
    )
