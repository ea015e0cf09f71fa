"""Build a mini-batch from its seeds, layer by layer towards the features."""

import time
from dataclasses import replace

import torch
from torch import Tensor

from transgnn.config.spec import LayerSpec, RunSpec
from transgnn.execution.group import Group
from transgnn.graph.prepared import Prepared
from transgnn.kernels.csr import Csr
from transgnn.kernels.sparse_linear import SparseRows
from transgnn.kernels.table import Table
from transgnn.loader.backends import PACKAGES, choose_sampler
from transgnn.loader.batch import Batch, BatchStats, Block, Rows
from transgnn.loader.devices import CPU, deliver, state_type
from transgnn.loader.features import features_of
from transgnn.loader.frontier import Deduplicator, disjoint
from transgnn.loader.ids import IdEmbeddings
from transgnn.loader.planner import Plan
from transgnn.loader.reach import GATHER_COST, reads_in_place
from transgnn.loader.sampler import Sampler
from transgnn.loader.seeds import Seeds
from transgnn.loader.sources import Held, ask_for, is_remote
from transgnn.loader.states import StateCache
from transgnn.loader.tensors import GraphTensors, rows_on
from transgnn.loader.tiers import feature_source

NEARLY_ALL = 0.9  # from this share of the nodes on, it is cheaper to compute them all
BLIND_EVERY = 8  # steps
FIT_NODES = 2**20  # enough to standardise the encodings


class Loader:
    """A batch depends on its seeds alone: not on threads, workers or the plan.

    Sampling runs on the device that holds `tensors`, and the model on `device`.
    """

    form = GraphTensors

    def __init__(
        self,
        prepared: Prepared,
        spec: RunSpec,
        device: torch.device,
        plan: Plan,
        group: Group,
        ids: IdEmbeddings | None = None,
    ) -> None:
        if spec.loader.backend not in PACKAGES:  # which read whole arrays
            prepared = prepared.by_rows
        self.spec, self.graph, self.device = spec, prepared.graph, device
        self.plan, self.ids = plan, ids
        self.tensors = self.form(prepared, spec, device if plan.tables_on_gpu else CPU)
        self.sampler = Sampler(choose_sampler(spec.loader.backend))
        self._features = {
            x: form(self.tensors) for x, form in features_of(spec, self.graph).items()
        }
        self._deduplicate = Deduplicator(self.graph.num_nodes)

        self._source = source = feature_source(prepared, spec, plan, device, group)
        # All the features, for sweeps, which read them in order and so gain nothing from a cache.
        self.x = source.rows if isinstance(source, Held) else rows_on(CPU, prepared.features)
        self._is_whole = isinstance(source, Held) and self.can_read(self.x)
        self._may_read_in_place = (
            isinstance(source, Held)
            and not isinstance(self.x, SparseRows)
            and self.has_form(self.x)
            and reads_in_place(spec, self.x.shape, device == CPU)
        )
        # Whether a GPU holds all that a batch reads, so that the host need not take part.
        self.is_resident = plan.tables_on_gpu and plan.states_on_gpu and self._is_whole
        self.cache = StateCache(in_place=self.is_resident)
        # Reading every neighbour of every node, a layer has one block for all steps.
        self._lasting: dict[LayerSpec, Block] = {}
        for depth, layer in enumerate(spec.layers):
            if plan.all_nodes and layer.is_ragged and layer not in self._lasting:
                self._lasting[layer] = self.block(depth, self.all_nodes())

    def has_form(self, rows: Rows) -> bool:
        """Whether `rows` have the model's precision and device."""
        is_typed = isinstance(rows, SparseRows) or rows.dtype == state_type(self.device)
        return rows.device.type == self.device.type and is_typed

    def can_read(self, rows: Rows) -> bool:
        """Whether the model can use `rows` as they are."""
        return self.has_form(rows) and not is_remote(rows)

    @property
    def has_fixed_shapes(self) -> bool:
        """Whether all batches of one size have the same shapes, and none waits for the device."""
        layers = all(
            layer.needs.fixed_shapes and (self.plan.all_nodes or not layer.is_ragged)
            for layer in self.spec.layers
        )
        padded = not isinstance(self.x, SparseRows) or self.x.padded > 0
        has_ids = self.ids is None or (self.ids.rows.is_cuda and self.plan.budgets.workers == 1)
        return self.is_resident and layers and padded and has_ids

    def block(
        self,
        depth: int,
        nodes: Tensor,
        key: Tensor | None = None,
        exact: bool = False,
        samples: Csr | None = None,
    ) -> Block:
        """Return what `nodes` read in one layer, as rows of a table of all nodes.

        `samples` stand in for those that the layer would read.
        """
        layer, nodes = self.spec.layers[depth], nodes.to(self.tensors.device)
        lists = samples or self.cache.samples.get(depth) or self.tensors.lists.get(layer.reads)
        if lists is None:
            return Block(nodes, Table.of(nodes[:, None]))
        key = nodes.new_zeros((), dtype=torch.int64) if key is None else key.to(nodes.device)
        layer = replace(layer, fanout=-1) if exact else layer
        block, edge_ids = self.sampler.sample(layer, depth, lists, nodes, key)
        asked = filter(self._features.__contains__, layer.needs.values)
        return replace(
            block, values={x: self._features[x].gather(block, lists, edge_ids) for x in asked}
        )

    def gathered(self, block: Block, rows: Rows) -> tuple[Rows, Block]:
        """Return what `block` reads of all nodes' `rows`, and the block for that, for the model."""
        sources, table = self._deduplicate(block.nodes, block.table)
        block = replace(block, table=table, targets_first=True)
        return deliver(Held(rows).gather(sources), self.device), block.to(self.device)

    def batch(self, seeds: Seeds, exact: bool = False, everyone: bool = False) -> Batch:
        """If `exact`, nothing is drawn. With `everyone`, the batch computes all nodes.

        If the features are sharded, all workers must call this together.
        """
        stats: BatchStats = {}
        started = time.perf_counter()
        blocks, nodes, stored = self._sample(seeds, exact, everyone)
        sampled = time.perf_counter()
        if nodes is None and self._is_whole:
            x = self.x
            if isinstance(x, Tensor):
                ask_for(x, blocks[0].table.index)
        else:
            nodes = self.all_nodes() if nodes is None else nodes
            x = deliver(self._source.gather(nodes, stats), self.device)
        for depth, read in stored.items():
            states = deliver(Held(self.cache.states[depth]).gather(read), self.device)
            assert isinstance(states, Tensor)
            blocks[depth] = replace(blocks[depth], stored=states)
        encodings, known = self.encodings_of(blocks[0].nodes), self.known_of(blocks[0].nodes, seeds)
        blocks = [block.to(self.device) for block in blocks]
        stats["sample_seconds"] = sampled - started
        stats["gather_seconds"] = time.perf_counter() - sampled
        return Batch(seeds, x, blocks, encodings, everyone, stats=stats, known=known)

    def known_of(self, nodes: Tensor, seeds: Seeds | None = None) -> Tensor | None:
        """Return the labels that the layers read: in a step, none of its own, wherever they occur.

        Some steps read none at all, so that the model also serves where no label is near.
        """
        if (labels := self.tensors.known) is None:
            return None
        labels = labels[nodes.to(labels.device)].to(self.device)
        if seeds is None or seeds.hidden is None:
            return labels
        hidden, nodes = seeds.hidden.to(self.device), nodes.to(self.device)
        is_hidden = hidden[torch.searchsorted(hidden, nodes).clamp_(max=len(hidden) - 1)] == nodes
        is_hidden |= seeds.key.to(self.device) % BLIND_EVERY == 0
        blank = torch.nan if labels.is_floating_point() else -1
        return labels.masked_fill(is_hidden.view(-1, *[1] * (labels.ndim - 1)), blank)

    def encodings_of(self, nodes: Tensor) -> Tensor | None:
        parts = [values[nodes.to(values.device)] for values in self.tensors.encodings]
        return torch.cat(parts, 1).to(self.device) if parts else None

    def typical_encodings(self) -> Tensor | None:
        count = self.graph.num_nodes
        return self.encodings_of(torch.arange(0, count, -(-count // FIT_NODES), device=self.device))

    def all_nodes(self) -> Tensor:
        return torch.arange(self.graph.num_nodes, dtype=torch.int32, device=self.tensors.device)

    def _in_place(self, block: Block) -> bool:
        """Whether the first layer is given all nodes' features.

        Owners send them only where a layer may project them all, as it would on one machine.
        """
        model, entries = self.spec.model, len(block.table.index)
        most = len(block.nodes) + GATHER_COST * entries * model.heads / model.hidden
        return self._may_read_in_place and (self._is_whole or self.graph.num_nodes <= most)

    def _sample(
        self, seeds: Seeds, exact: bool, everyone: bool
    ) -> tuple[list[Block], Tensor | None, dict[int, Tensor]]:
        """Return the blocks, and whose features and stored states they read. None is everyone."""
        blocks: list[Block] = []
        nodes = self.all_nodes() if everyone else seeds.nodes.to(self.tensors.device)
        stored, shared = {}, None
        for depth, layer in reversed(list(enumerate(self.spec.layers))):
            if layer == shared:
                blocks.append(blocks[-1])
                continue
            # Over all nodes and without a draw, the next layer of this kind has the same block.
            shared = layer if everyone and layer.is_ragged else None
            block = self._lasting.get(layer) if everyone else None
            block = block or self.block(depth, nodes, seeds.key, exact)
            if seeds.exclude is not None and layer.reads in ("neighbours", "samples"):
                block = block.excluding(seeds.exclude.to(nodes.device))
            table = block.table
            if depth in self.cache.states:
                sources, table = disjoint(nodes, table)
                stored[depth] = sources[len(nodes) :]
            elif layer.reads == "nothing":
                pass
            elif everyone or layer.reads == "everything" or (depth == 0 and self._in_place(block)):
                blocks.append(replace(block, targets_first=everyone))
                nodes, everyone = self.all_nodes() if depth else nodes, True
                continue
            else:
                if depth == 0 and self._may_read_in_place:
                    block = replace(block, stands_for=self.graph.num_nodes)
                fixed = self.is_resident and table.width
                nodes, table = (disjoint if fixed else self._deduplicate)(nodes, table)
                if len(nodes) >= NEARLY_ALL * self.graph.num_nodes:
                    blocks.append(block)
                    nodes, everyone = self.all_nodes(), True
                    continue
            blocks.append(replace(block, table=table, targets_first=True))
        return blocks[::-1], None if everyone else nodes, stored
