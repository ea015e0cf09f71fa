"""How far a step and a refresh reach, at most. The spec says, without a graph and without torch."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from transgnn.config.spec import LayerSpec, RunSpec

GATHER_COST = 8  # of a multiplication in the attention kernel, beside one in a matrix product
FUSED_COST = 2  # the same in a fused layer, on many rows
MANY_ROWS = 2**17  # from here on, to gather rows costs a CPU more than to sum wide ones
NEVER_IN_PLACE = 512  # features; more are gathered anyway, so dropout on them costs little


class Reach(NamedTuple):
    targets: int
    entries: int
    sources: int


def reach(
    spec: RunSpec, num_nodes: int, seeds: int, degree: float = math.inf
) -> Iterator[tuple[LayerSpec, Reach]]:
    """Yield each layer of a batch, the last one first. `degree` stands in for a fanout of -1."""
    targets, most = seeds, _most_rows(spec, num_nodes)
    for layer in reversed(spec.layers):
        drawn = {"samples": spec.samples.k, "neighbours": degree}.get(layer.reads, 0)
        width = 1 + min(drawn, layer.fanout if layer.fanout > 0 else num_nodes)
        entries = math.ceil(targets * width)
        sources = targets if layer.stored else min(entries, most)
        if layer.reads == "everything":
            sources = num_nodes
        yield layer, Reach(targets, entries, sources)
        targets = sources


def seeds_in_step(spec: RunSpec, num_nodes: int, num_train: int) -> int:
    """Return how many nodes the loss of a step reads, over all workers."""
    examples = min(num_train, spec.loader.batch_size)
    return min(
        spec.task.entry.level.ends * examples + spec.task.negatives, _most_rows(spec, num_nodes)
    )


def _most_rows(spec: RunSpec, num_nodes: int) -> int:
    """With events, a node has a row for each time that it is read."""
    return 2**62 if spec.reads_events else num_nodes


def training_rows(spec: RunSpec, num_nodes: int, num_train: int) -> int:
    """Return the work of an epoch, in states computed; backward counts twice."""
    layers = reach(spec, num_nodes, seeds_in_step(spec, num_nodes, num_train))
    return 3 * -(-num_train // spec.loader.batch_size) * sum(x.targets for _, x in layers)


def refresh_rows(spec: RunSpec, num_nodes: int) -> int:
    """Return the work of a refresh, in states computed."""
    last = max((at for at, layer in enumerate(spec.layers) if layer.is_refreshed), default=0)
    return num_nodes * (last + sum(layer.updates for layer in spec.layers))


def reads_in_place(spec: RunSpec, shape: tuple[int, ...], on_cpu: bool) -> bool:
    """Whether the first layer can sum dense features where they lie, so that none is gathered."""
    first, (nodes, width), hidden = spec.layers[0], shape, spec.model.hidden
    sums = first.reads in ("neighbours", "samples") and first.needs.in_place
    pays = width <= 2 * hidden or (
        on_cpu and nodes > MANY_ROWS and width <= min(4 * hidden, NEVER_IN_PLACE)
    )
    return sums and pays and not spec.model.input_dropout
