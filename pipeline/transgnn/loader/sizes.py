"""How many bytes training needs. The store and the spec say, before any preprocessing."""

from dataclasses import dataclass

import numpy as np

from transgnn.config.registry import load
from transgnn.config.spec import RunSpec
from transgnn.execution.shards import shards
from transgnn.graph.channels import bytes_per_event
from transgnn.graph.events import EDGE_ROWS, snapshot_times
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.kernels.attend_chunks import CHUNK_BYTES
from transgnn.kernels.sparse_linear import padded_length
from transgnn.loader.backends import PACKAGES
from transgnn.loader.features import features_of
from transgnn.loader.history import node_width
from transgnn.loader.reach import reads_in_place, seeds_in_step
from transgnn.loader.step_sizes import feature_copies, layers_of_step, state_tables, step_bytes
from transgnn.preprocess.encodings.encoding import encoding_of
from transgnn.preprocess.landmarks import LANDMARKS
from transgnn.preprocess.structural import WIDTH


@dataclass(frozen=True)
class Sizes:
    num_nodes: int
    tables: int  # adjacency, samples, hops and encodings
    features: int  # as stored
    gpu_features: int  # in the GPU's precision
    states: int  # of a sweep over the graph, and those stored for training
    ids: int  # this worker's id embeddings, with their optimizer's state
    batch: int  # an estimate of a step's peak, with the weights and their optimizer's state
    gathered: int  # the features of a batch
    if_cached: int = 0  # what a batch takes beyond `batch` where the features do not fit
    listed: int = 0  # nodes that a worker lists: its examples, or all to draw their split
    are_spread: bool = False  # the store's arrays stay with their owners

    @staticmethod
    def of(
        spec: RunSpec, graph: Graph, workers: int, on_gpu: bool, value_bytes: int, all_nodes: bool
    ) -> "Sizes":
        """`value_bytes` is the size of a number in the model's precision."""
        count, hidden = graph.num_nodes, spec.model.hidden
        num_train = graph.count(Split.TRAIN, spec.seed)
        width = _width(spec, graph)
        features, on_device = count * width * 4, count * width * value_bytes
        is_stored = width == graph.facts.num_features  # and not made by preprocessing
        if is_sparse := is_stored and graph.facts.sparse:
            parts = ("feature_ptr", "feature_indices", "feature_values")
            features = on_device = sum(map(graph.folder.nbytes, parts))
        elif is_stored:
            features = graph.folder.nbytes("features")
        seeds = seeds_in_step(spec, count, num_train)
        if spec.train.consistency:
            seeds += min(spec.loader.batch_size, count)
        seeds = count if all_nodes else -(-seeds // workers)
        batch, rows = _batch(spec, graph, seeds, on_gpu, value_bytes)
        examples = -(-min(spec.loader.batch_size, num_train) // workers)
        batch += 17 * examples * min(spec.task.negatives, count)  # their scores, and their mask
        gathered = rows * on_device // count
        if on_gpu and is_sparse:
            gathered = max(gathered, rows * 8 * padded_length(graph.by_rows.array("feature_ptr")))
        copies = feature_copies(spec, gathered)
        # On a CPU, a map of float32 is read as it is, unless a cache or shards come between.
        is_mapped = not (on_gpu or is_sparse) and features == on_device
        in_place = (
            is_mapped
            and spec.memory.shard is not True
            and reads_in_place(spec, (count, width), True)
        )
        return Sizes(
            num_nodes=count,
            tables=_tables(spec, graph),
            features=features,
            gpu_features=on_device,
            states=state_tables(spec) * count * hidden * value_bytes,
            ids=-(-count // workers) * (hidden + 1) * 4 * spec.model.id_embeddings,
            batch=batch + copies * (not in_place),
            gathered=gathered,
            if_cached=copies * in_place,
            listed=_listed(spec, graph),
            are_spread=graph.is_spread and spec.loader.backend not in PACKAGES,
        )


def _width(spec: RunSpec, graph: Graph) -> int:
    own = graph.facts.num_features
    if spec.reads_events:
        return own or 1
    return own + WIDTH * (not own or "structural" in spec.needs)


def _listed(spec: RunSpec, graph: Graph) -> int:
    if graph.facts.held_out is not None:
        return 0
    if not (graph.facts.events or graph.folder.has_array("split")):
        return graph.num_nodes
    return sum(graph.count(part, spec.seed) for part in (Split.TRAIN, Split.VAL))


def _tables(spec: RunSpec, graph: Graph) -> int:
    count, edges, k = graph.num_nodes, graph.facts.num_edges, spec.samples.k
    copies = 1 + 2 * sum(layer.updates for layer in spec.layers)
    counts_hops = copies > 1 and "hops" in spec.needs
    per_node = (4 * k * copies + 8) * ("samples" in spec.needs) + k * copies * (
        "hops" in spec.needs
    )
    per_node += counts_hops * 2 * LANDMARKS
    per_node += sum(4 * encoding_of(kind, graph, x).width for kind, x in spec.encodings.items())
    if events := graph.facts.events:
        lists = 8 * count + events.count * bytes_per_event(events)
        rows = graph.folder.size(EDGE_ROWS)
        return lists + rows + count * per_node * (len(snapshot_times(events)) + 1)
    per_node += spec.reads_labels * graph.folder.nbytes("labels") // count
    per_edge = sum(form.bytes_per_edge for form in features_of(spec, graph).values())
    per_edge += 8 * bool(graph.facts.mean_weights)
    sides = 1 + (graph.facts.directed and (counts_hops or spec.task.negatives > 0))
    adjacency = 8 * (count + 1) + 4 * edges
    return sides * adjacency + count * per_node + edges * per_edge


def _batch(
    spec: RunSpec, graph: Graph, seeds: int, on_gpu: bool, value_bytes: int
) -> tuple[int, int]:
    """Return a step's bytes apart from the features, and its rows of features."""
    model, count = spec.model, graph.num_nodes
    hidden, width = model.hidden, _width(spec, graph)
    typical: float = count
    if -1 in spec.loader.fanout:  # a neighbour is reached in proportion to its own degree
        ptr = graph.by_rows.incoming.ptr
        degrees = (np.diff(ptr[x.start : x.stop + 1]).astype("f8") for x in shards(count))
        typical = sum(degree @ degree for degree in degrees) / max(graph.facts.num_edges, 1)
    layers = layers_of_step(spec, count, graph.facts.num_edges, width, seeds, typical)
    costs = [load(layer.path).cost(model, *size) for layer, *size in layers]
    of_branch = load(spec.branch.path).cost(layers[0][2]) if spec.branch else 0
    # A GPU may have to fall back to the plain form of the attention at any time.
    chunk = max(
        min(size.entries * heads * max(width_in, hidden) * 16, CHUNK_BYTES)
        for (_, width_in, size), (_, heads) in zip(layers, costs, strict=True)
    )
    step = step_bytes(spec, layers, costs, of_branch, value_bytes)
    if events := graph.facts.events:  # a history in float64 and float32, and the event's part
        own = 8 * 64 if events.sparse else 8 * events.num_features
        windows = events.windows
        widest = (
            max((len(windows.sources(x.parent)) for x in windows.links), default=0)
            if windows
            else 0
        )
        step += layers[-1][2].sources * (
            24 * node_width(events) + 12 * widest + own + 4 * hidden * value_bytes
        )
    return step + on_gpu * chunk, layers[-1][2].sources
