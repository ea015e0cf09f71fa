"""Find the settings that a run would not read."""

from collections.abc import Iterator

from transgnn.config.registry import ENCODINGS
from transgnn.config.schema import Config
from transgnn.config.spec import RunSpec

OF_NEGATIVES = ("loss", "negatives", "hard_negatives", "temperature")
OF_EDGE_TASKS = ("val_share", "test_share", "k", *OF_NEGATIVES)
OF_THE_SEARCH = ("k", "alpha", "smoothing", "index", "partition", "recall")


def unread(config: Config, spec: RunSpec) -> dict[str, str]:
    """Return why, for each key that changes no result. Of several reasons, the first is given."""
    found: dict[str, str] = {}
    for applies, reason, keys in _rules(config, spec):
        for key in keys.split() if applies else ():
            found.setdefault(key, reason)
    return found


def _rules(config: Config, spec: RunSpec) -> Iterator[tuple[object, str, str]]:
    task, model, data = config.task, config.model, config.data
    by_task, kinds = f"with task.kind={task.kind}", {layer.kind for layer in spec.layers}
    yield not data.path, "without data.path", _keys("data", "format", "dataset", "options", "split")
    yield task.entry.labels, by_task, _keys("task", *OF_EDGE_TASKS) + " export.all_edges"
    on_events = _keys("task", *(OF_NEGATIVES if task.repeats else OF_EDGE_TASKS), "item_length")
    yield spec.reads_events, "with events", f"{on_events} export.all_edges"
    yield not spec.reads_events, "without events", "loader.past"
    yield not task.entry.labels, by_task, "task.calibrate train.monitor"
    yield not task.entry.blend, by_task, _keys("task", "blend", "calibrate", "threshold")
    yield not task.entry.bipartite, by_task, "task.item_length"
    yield task.entry.labels == "number", by_task, "task.class_weights"
    yield any(x.val for x in data.edges), "beside data.edges.val", "task.val_share"
    is_split = any(x.split or x.val or x.test for x in data.edges)
    yield is_split, "where the edges' split is given", "task.test_share"

    of_transgnn = "model.gnn model.order model.start encodings.kinds"
    yield model.kind != "transgnn", f"with model.kind={model.kind}", of_transgnn
    yield model.layer, "beside model.layer", "model.gnn"
    no_t, without_t = "transformer" not in kinds, "without a Transformer layer"
    of_later = "model.sample_states samples.update"
    yield no_t, without_t, f"model.share train.detach_last loader.draw {of_later}"
    yield spec.layers[-1].kind != "transformer", "unless the last layer is T", "train.detach_last"
    first_only = "transformer" not in (layer.kind for layer in spec.layers[2:])
    first_only &= spec.layers[0].kind == "input"
    yield first_only, "unless a Transformer layer follows another layer", of_later
    yield model.start == "plain", "with model.start=plain", "model.share"
    yield "gat" not in kinds, "without a GAT layer", "model.attention model.last_heads"
    yield no_t and "gat" not in kinds, "without GAT or Transformer layers", "model.heads"
    by_layers = "with these layers"
    yield no_t and kinds & {"mlp", "lightgcn", "custom"}, by_layers, "model.attention_dropout"
    yield "lightgcn" in kinds, by_layers, "model.residual"
    is_scored = any("similarity" in layer.needs.values for layer in spec.layers)
    yield not is_scored, by_layers, "model.similarity_bias"
    yield not model.id_embeddings, "without model.id_embeddings", "train.id_lr"

    updates = any(layer.updates for layer in spec.layers)
    searches = "samples" in spec.needs or config.export.samples
    no_samples = "where no layer reads samples"
    yield not searches, no_samples, _keys("samples", *OF_THE_SEARCH)
    yield not (searches or "similarity" in spec.needs), no_samples, "samples.similarity"
    yield "samples" not in spec.needs, no_samples, "samples.near"
    walks = updates and config.samples.update == "walk"
    yield not walks, "without samples.update=walk", "samples.walk_length"
    is_refreshed = any(layer.is_refreshed for layer in spec.layers)
    yield not is_refreshed, "without updated samples or stored states", "train.refresh_share"
    has_hops = "hops" in spec.needs or config.export.samples
    yield not has_hops, "without the encoding hops", "encodings.max_hops"
    for kind, entry in ENCODINGS.items():
        keys = _keys("encodings", *entry.settings.values())
        yield kind not in spec.encodings, f"without the encoding {kind}", keys


def _keys(section: str, *names: str) -> str:
    return " ".join(f"{section}.{name}" for name in names)
