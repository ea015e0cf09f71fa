"""Build a mini-batch from its seeds, layer by layer towards the features."""

from dataclasses import replace

import torch
from torch import Tensor

from transgnn.config.plan import steps
from transgnn.config.schema import Config
from transgnn.graph.prepared import Prepared
from transgnn.loader.arrays import Arrays, Lists
from transgnn.loader.batch import Batch, Block
from transgnn.loader.frontier import Deduplicator, side_by_side
from transgnn.loader.sampler import sample

NEARLY_ALL = 0.9  # from this share of the nodes on, it is cheaper to compute them all


class Loader:
    """A batch depends on its seeds and its key alone: not on threads, workers or earlier calls."""

    def __init__(self, prepared: Prepared, config: Config, device: torch.device) -> None:
        self.arrays = arrays = Arrays(prepared, config, device)
        self.config, self.device = config, device
        self.steps = steps(config, arrays.num_nodes)
        choices = {"neighbours": arrays.neighbours}
        if arrays.samples is not None:
            choices["samples"] = Lists.of_samples(arrays.samples, arrays.hops)
        # For each layer. A refresh replaces the lists of those that update, and fills `stored`.
        self.lists = [choices.get(step.reads) for step in self.steps]
        self.stored: dict[int, Tensor] = {}
        self.updated: set[int] = set()
        self._deduplicate = Deduplicator(arrays.num_nodes)
        # The attention kernel can read features where they lie, unless each needs work first.
        self._in_place = (
            isinstance(arrays.features, Tensor)
            and self.steps[0].reads in ("neighbours", "samples")
            and self.steps[0].kind != "agnn"
            and arrays.features.shape[1] <= 2 * int(config.model.hidden)
            and not config.model.input_dropout
        )

    @property
    def has_fixed_shapes(self) -> bool:
        """Whether all batches of one size have the same shapes, and none waits for the device."""
        ragged = any(step.reads == "neighbours" and step.fanout < 0 for step in self.steps)
        return self.device.type == "cuda" and not ragged

    def block(
        self, layer: int, nodes: Tensor, key: Tensor, exact: bool, lists: Lists | None = None
    ) -> Block:
        """Return what `nodes` read in one layer, as rows of a table of all nodes."""
        step = replace(self.steps[layer], fanout=-1) if exact else self.steps[layer]
        return sample(step, lists or self.lists[layer], nodes, key, layer)

    def batch(self, seeds: Tensor, key: Tensor, exact: bool = False) -> Batch:
        """Return the batch for int32 `seeds`; if `exact`, with every neighbour and sample."""
        blocks: list[Block] = []
        nodes, everyone = seeds, False
        for layer in reversed(range(len(self.steps))):
            block = self.block(layer, nodes, key, exact)
            table, reads = block.table, self.steps[layer].reads
            if layer in self.stored:
                sources, table = side_by_side(nodes, table)
                block = replace(block, stored=self.stored[layer][sources[len(nodes) :]])
            elif reads == "nothing":
                pass
            elif everyone or reads == "everything" or (layer == 0 and self._in_place):
                blocks.append(replace(block, targets_first=everyone))
                nodes, everyone = self._all_nodes() if layer else nodes, True
                continue
            else:
                fixed = self.device.type == "cuda" and table.width
                nodes, table = (side_by_side if fixed else self._deduplicate)(nodes, table)
                if len(nodes) >= NEARLY_ALL * self.arrays.num_nodes:
                    blocks.append(block)
                    nodes, everyone = self._all_nodes(), True
                    continue
            blocks.append(replace(block, table=table, targets_first=True))
        x = self.arrays.features if everyone else self.arrays.features[nodes]
        return Batch(x, blocks[::-1], self.arrays.encodings_of(blocks[-1].nodes))

    def _all_nodes(self) -> Tensor:
        return torch.arange(self.arrays.num_nodes, dtype=torch.int32, device=self.device)
