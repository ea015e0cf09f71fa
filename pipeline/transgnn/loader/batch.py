"""What a model is given."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from transgnn.kernels.exclude import exclude_edges
from transgnn.kernels.sparse_linear import SparseRows
from transgnn.kernels.table import Table
from transgnn.loader.seeds import Seeds

Rows = Tensor | SparseRows
SomeRows = TypeVar("SomeRows", bound=Rows)


# What batches cost: `NAME_seconds`, and for each tier of the features `NAME_hits` of `NAME_asked`.
BatchStats = dict[str, float]


def count_hits(stats: BatchStats, tier: str, hits: int, asked: int) -> None:
    stats |= {f"{tier}_hits": hits, f"{tier}_asked": asked}


def summary(stats: BatchStats) -> dict[str, float]:
    """Return the seconds, and the share of the rows asked of each tier that it held."""
    found = {name: amount for name, amount in stats.items() if name.endswith("_seconds")}
    for tier in (name.removesuffix("_hits") for name in stats if name.endswith("_hits")):
        found[f"{tier}_hit_rate"] = stats[f"{tier}_hits"] / max(stats[f"{tier}_asked"], 1)
    return found


class EventRows(NamedTuple):
    """Of some events or examples: what their times and histories say, and their own features."""

    values: Tensor
    features: Rows | None


@dataclass(frozen=True)
class Block:
    """Which rows of a layer's input each of its targets reads."""

    nodes: Tensor  # int32 [targets]: the targets, as numbered in the store
    table: Table  # one entry for each target, where the layer reads nothing else or everything
    targets_first: bool = False  # the input starts with the targets' own rows, in order
    # log(degree / drawn) for a drawn entry and 0 for the centre. Added to the scores, it makes
    # a softmax over a draw estimate the softmax over all. On a weighted graph it is the log of the
    # weight that an entry stands for.
    log_correction: Tensor | None = None  # [entries, 1]
    values: dict[str, Tensor] = field(default_factory=dict)  # those of `Needs.values`, by entry
    stored: Tensor | None = None  # states from the last refresh, which follow the input's rows
    # If not 0, the rows of the table that one machine would read in place of the gathered ones.
    # A layer chooses its arithmetic by that, and so rounds alike on any number of machines.
    stands_for: int = 0
    events: EventRows | None = None  # of the input's rows after the targets', which each have one

    def to(self, device: torch.device) -> "Block":
        parts = {name: x for name, x in vars(self).items() if isinstance(x, Tensor | Table)}
        moved: dict[str, Any] = {name: x.to(device) for name, x in parts.items()}
        return replace(
            self, **moved, values={name: x.to(device) for name, x in self.values.items()}
        )

    def excluding(self, pairs: Tensor) -> "Block":
        """Mask each entry whose target and node make one of the sorted `pair_keys`."""
        index = exclude_edges(self.nodes, self.table, pairs)
        return replace(self, table=replace(self.table, index=index))

    def centres(self, x: SomeRows) -> SomeRows:
        """Return the targets' own rows of the input."""
        if not self.targets_first:
            own = self.table.centres()
            return x.index_select(0, own) if isinstance(x, Tensor) else x[own]  # type: ignore[return-value]
        return x if len(x) == len(self.nodes) else x[: len(self.nodes)]  # type: ignore[return-value]


@dataclass(frozen=True)
class Batch:
    seeds: Seeds
    x: Rows  # the features that the first block's table points into
    blocks: list[Block]  # from the input to the output; the last one's targets are the seeds
    encodings: Tensor | None  # [targets of the first block, width]
    everyone: bool = False  # the last block's targets are all nodes instead
    ids: Tensor | None = None  # the first one's id embeddings, which `IdEmbeddings.attach` adds
    stats: BatchStats = field(default_factory=dict)
    known: Tensor | None = None  # the first one's labels, as the store has them
    history: Tensor | None = None  # the first one's, with events
    examples: EventRows | None = None
    # For each table of a database: its rows among the first one's targets, and their windows.
    aggregates: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def at_seeds(self, rows: Tensor) -> Tensor:
        """Take a row for each target of the last block, and return the seeds'."""
        return rows.index_select(0, self.seeds.nodes) if self.everyone else rows

    def of_targets(self) -> tuple[Rows, Tensor | None]:
        """Return the last block's targets' own features and encodings."""
        rows = targets = torch.arange(len(self.blocks[-1].nodes), device=self.x.device)
        for block in reversed(self.blocks):
            targets, rows = rows, rows if block.targets_first else block.table.centres()[rows]
        return self.x[rows], None if self.encodings is None else self.encodings[targets]
