"""Stack the sources of the features as a plan says, with the rows read most often on top."""

from collections.abc import Iterator

import numpy as np
import torch

from transgnn.config.spec import RunSpec
from transgnn.execution.exchange import Channel
from transgnn.execution.group import Group
from transgnn.execution.shards import MAX_SHARD, ranges
from transgnn.graph.prepared import Prepared
from transgnn.graph.split import Split
from transgnn.kernels.rows import chunks
from transgnn.kernels.smoothing import neighbour_sum
from transgnn.loader.devices import CPU, on_disk
from transgnn.loader.planner import Plan
from transgnn.loader.sources import Cached, Held, Sharded, Source
from transgnn.loader.tensors import rows_on


def feature_source(
    prepared: Prepared, spec: RunSpec, plan: Plan, device: torch.device, group: Group
) -> Source:
    """All workers must call this together."""
    count = prepared.graph.num_nodes
    if plan.gpu_rows == count:
        return Held(rows_on(device, prepared.features))
    source: Source = Held(rows_on(CPU, prepared.features))
    on_gpu = on_host = torch.empty(0)
    if plan.gpu_rows or plan.host_rows:
        wanted = plan.gpu_rows + plan.host_rows * (group.size if plan.shard else 1)
        order = torch.from_numpy(_most_read(prepared, spec, wanted))
        on_gpu, on_host = order[: plan.gpu_rows], order[plan.gpu_rows :]
        if plan.shard:
            on_host = on_host[on_host // group.stride(count) == group.rank]
        on_host = on_host[: plan.host_rows]
    if len(on_host):
        source = Cached("host", source, on_host, count, CPU)
    if plan.shard:
        source = Sharded(source, Channel(group, count))
    return Cached("gpu", source, on_gpu, count, device) if len(on_gpu) else source


def _most_read(prepared: Prepared, spec: RunSpec, count: int) -> np.ndarray:
    """Return up to `count` nodes, the most often read first. Among owners, the degree stands in."""
    graph, edges = prepared.graph, prepared.graph.outgoing
    reads = None if graph.is_spread or graph.facts.events else expected_reads(prepared, spec)
    nodes, amounts = np.empty(0, np.int32), np.empty(0, np.float32)
    for span in ranges(range(graph.num_nodes), max(count, MAX_SHARD)):
        part = slice(span.start, span.stop)
        own = np.diff(edges.ptr[span.start : span.stop + 1]) if reads is None else reads[part]
        nodes = np.concatenate([nodes, span.start + np.flatnonzero(own)], dtype=np.int32)
        amounts = np.concatenate([amounts, own[own > 0]], dtype=np.float32)
        order = np.argsort(-amounts, kind="stable")[:count]
        nodes, amounts = nodes[order], amounts[order]
    return nodes


def expected_reads(prepared: Prepared, spec: RunSpec) -> np.ndarray:
    """Return how often an epoch is expected to read each node's features, counting repeats."""
    graph, k = prepared.graph, spec.samples.k
    reads, sent = (on_disk((graph.num_nodes,), torch.float32).numpy() for _ in range(2))

    def with_degrees(width: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for nodes in chunks(range(graph.num_nodes), width):
            yield nodes, np.diff(graph.incoming.ptr[nodes[0] : nodes[-1] + 2])

    for part in (Split.TRAIN, Split.VAL):
        reads[graph.examples(part, spec.seed).items] = 1
    if spec.task.entry.level.ends > 1:  # each edge is an example, and each node may be a negative
        for nodes, degree in with_degrees(8):
            reads[nodes] += 1 + degree
    if spec.train.consistency:
        reads += reads.mean()
    for layer in reversed(spec.layers):
        drawn = layer.fanout if layer.fanout > 0 else graph.num_nodes
        if layer.reads == "everything":
            reads += 1
        elif layer.reads == "neighbours":
            for nodes, degree in with_degrees(8):
                sent[nodes] = reads[nodes] * (drawn / degree.clip(drawn))
            for nodes in chunks(range(graph.num_nodes), 8):
                reads[nodes] += neighbour_sum(graph.outgoing, sent[:, None], nodes)[:, 0]
        elif layer.reads == "samples" and k and not layer.stored:
            np.multiply(reads, min(drawn / k, 1), out=sent)
            samples = prepared.array("samples")
            for nodes in chunks(range(graph.num_nodes), 4 * k):
                nodes = nodes[sent[nodes] > 0]
                row, rank = (samples[nodes] >= 0).nonzero()
                np.add.at(reads, samples[nodes[row], rank], sent[nodes[row]])
    return reads
