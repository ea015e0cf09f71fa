"""TransGNN (Zhang et al., arXiv 2308.14355): the method, and the order of its layers.

A GNN sees only the neighbourhood, and a Transformer over all nodes is quadratic. So each node gets
k samples from the whole graph, and the two kinds of layer take turns.

1. Attention sampling, offline (`preprocess/samples.py`).
       S = X X^T,  S <- S + alpha (A + I) S,  Smp(i) = the top k of row i
2. Positional encodings, offline (`preprocess/hops.py`, `preprocess/encodings/`), each through a
   small MLP (`models/encodings.py`) or, for hops, a table.
       h_i <- h_i + DE(degree_i) + PRE(PageRank_i),  z_j = h_j + SPE(hops(i, j))
3. T, a Transformer layer (`layers/transformer.py`), over i and Smp(i), with a residual path.
       h_i <- h_i + sum over j of softmax(q_i . k_j / sqrt(d)) v_j
4. G, a GNN layer (any of `registry.LAYERS`), over the neighbours.
       h_i <- Combine(h_i, Message(h_j for j in N(i)))
5. Sample update (`preprocess/update.py`), before each later T: the k best, under the present
   states, of the old samples and of a walk's nodes or the neighbours' samples.

`layers` turns an order such as TGTGT into what `Encoder` stacks. A plain GNN is the order without
any T. This file imports no torch, since a run's fingerprints depend on it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from transgnn.config.registry import LAYERS, LayerEntry, Needs
from transgnn.config.spec import LayerSpec, LoaderSpec, ModelSpec, SamplesSpec

MAX_GLOBAL_NODES = 50_000  # beyond this, global attention goes over the top-k samples

INPUT = LayerSpec("input", ".models.layers.layer:InputLayer", Needs("nothing"))
TYPED_INPUT = LayerSpec(
    "input", ".models.layers.tables:TypedInput", Needs("nothing", fixed_shapes=False)
)
TRANSFORMER = LayerSpec(
    "transformer", ".models.layers.transformer:Transformer", Needs("samples", ("hops",))
)
# Nothing says that a user's own code does the same at every step.
CUSTOM = LayerEntry(".models.layers.custom:CustomConv", Needs(in_place=False, fixed_shapes=False))


def order(model: ModelSpec, depth: int) -> str:
    """Return a letter for each layer: T for a Transformer layer, G for a GNN layer."""
    if model.kind != "transgnn":
        return "G" * depth
    named = {
        "alternate": "TG" * depth + "T",
        "ends": "T" + "G" * depth + "T",
        "first": "T" + "G" * depth,
        "last": "G" * depth + "T",
        "none": "G" * depth,
    }
    return named.get(model.order, model.order)


def layers(
    model: ModelSpec, loader: LoaderSpec, samples: SamplesSpec, num_nodes: int
) -> tuple[LayerSpec, ...]:
    """Return the layers from the input to the output."""
    letters, fanouts, gnn = (
        order(model, len(loader.fanout)),
        [*loader.fanout],
        _gnn(model, num_nodes),
    )
    is_wanted = model.input_layer or model.id_embeddings
    found = [INPUT] if is_wanted or letters[0] == "T" or gnn.needs.hidden_input else []
    found = [TYPED_INPUT] if model.encoders == "by_type" else found
    for at, letter in enumerate(letters):
        if letter == "G":
            fanout = fanouts.pop()
            found.append(gnn if gnn.reads == "nothing" else replace(gnn, fanout=fanout))
        else:  # a first T reads the offline samples, and computes their states
            updates = at > 0 and samples.update != "none"
            stored = at > 0 and model.sample_states == "stored"
            found.append(replace(TRANSFORMER, fanout=loader.draw, updates=updates, stored=stored))
    return tuple(found)


def on_events(stack: Sequence[LayerSpec]) -> tuple[LayerSpec, ...]:
    """An event's type and features reach a layer through its input, and not as edge values."""
    kept = (tuple(x for x in layer.needs.values if x in ("hops", "degree")) for layer in stack)
    return tuple(
        replace(x, needs=replace(x.needs, values=y)) for x, y in zip(stack, kept, strict=True)
    )


def _gnn(model: ModelSpec, num_nodes: int) -> LayerSpec:
    kind = "custom" if model.layer else model.gnn if model.kind == "transgnn" else model.kind
    entry = CUSTOM if model.layer else LAYERS[kind]
    if kind == "gat" and model.attention == "global":
        everything = num_nodes <= MAX_GLOBAL_NODES
        return LayerSpec(kind, entry.path, Needs("everything" if everything else "samples"))
    return LayerSpec(kind, entry.path, entry.needs)


def artifacts(
    model: ModelSpec,
    stack: Sequence[LayerSpec],
    encodings: Iterable[str],
    branch: LayerEntry | None,
) -> frozenset[str]:
    """Return what preprocessing must make for them."""
    values, wanted = {name for layer in stack for name in layer.needs.values}, set(encodings)
    if "hops" not in values:
        wanted.discard("hops")
    if any(layer.reads == "samples" for layer in stack):
        wanted.add("samples")
    if model.similarity_bias and "similarity" in values:
        wanted.add("similarity")
    return frozenset(wanted.union(branch.needs.values if branch else ()))
