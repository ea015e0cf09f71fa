"""A value for each setting that never changes, so that its default can.

Fingerprints leave out what equals the baseline, and a run's config.yaml gets the baseline for any
setting that it lacks. So never change a line. A new setting's line holds the value that means
"as before it existed", whatever its default is.
"""

import copy
from typing import Any

from transgnn.config.section import Section, dump

BASELINE: dict[str, Any] = {
    "prepared": None,
    "trained": None,
    "seed": 0,
    "data.path": None,
    "data.format": "auto",
    "data.dataset": None,
    "data.options": {},
    "data.split": None,
    "data.allow_pickle": False,
    "data.directed": False,
    "data.reverse": False,
    "data.nodes.path": [],
    "data.nodes.format": "auto",
    "data.nodes.header": "auto",
    "data.nodes.type": None,
    "data.nodes.type_column": None,
    "data.nodes.dates": "auto",
    "data.nodes.decimal": "auto",
    "data.nodes.id": None,
    "data.nodes.label": None,
    "data.nodes.split": None,
    "data.nodes.features": None,
    "data.nodes.kinds": {},
    "data.nodes.feature_files": [],
    "data.nodes.text_model": None,
    "data.nodes.text_width": 2048,
    "data.nodes.scaling": "standard",
    "data.nodes.precision": "float32",
    "data.nodes.duplicates": "error",
    "data.edges.path": [],
    "data.edges.format": "auto",
    "data.edges.header": "auto",
    "data.edges.type": None,
    "data.edges.type_column": None,
    "data.edges.dates": "auto",
    "data.edges.decimal": "auto",
    "data.edges.val": [],
    "data.edges.test": [],
    "data.edges.source": None,
    "data.edges.target": None,
    "data.edges.source_type": None,
    "data.edges.target_type": None,
    "data.edges.source_type_column": None,
    "data.edges.target_type_column": None,
    "data.edges.weight": None,
    "data.edges.split": None,
    "data.edges.time": None,
    "data.edges.unknown": "error",
    "task.kind": "auto",
    "task.class_weights": "none",
    "task.positive": None,
    "task.log_scale": False,
    "task.val_share": 0.05,
    "task.test_share": "auto",
    "task.loss": "softmax",
    "task.negatives": 1024,
    "task.temperature": "auto",
    "task.item_length": "auto",
    "task.custom": None,
    "task.k": 20,
    "samples.k": 16,
    "samples.near": 0,
    "samples.alpha": 2.0,
    "samples.similarity": "cosine",
    "samples.smoothing": "mean",
    "samples.index": "auto",
    "samples.partition": "nodes",
    "samples.recall": 0.9,
    "samples.update": "auto",
    "samples.walk_length": 8,
    "encodings.kinds": "auto",
    "encodings.max_hops": 4,
    "encodings.eigenvectors": 8,
    "encodings.pivots": 64,
    "model.kind": "transgnn",
    "model.hidden": "auto",
    "model.heads": 4,
    "model.gnn": "auto",
    "model.layer": None,
    "model.order": "auto",
    "model.start": "gentle",
    "model.share": "auto",
    "model.sample_states": "auto",
    "model.attention": "masked",
    "model.last_heads": "concat",
    "model.similarity_bias": False,
    "model.input_layer": "auto",
    "model.id_embeddings": "auto",
    "model.bypass": False,
    "model.residual": "auto",
    "model.dropout": "auto",
    "model.input_dropout": "auto",
    "model.attention_dropout": "auto",
    "loader.fanout": "auto",
    "loader.draw": "auto",
    "loader.batch_size": "auto",
    "loader.backend": "auto",
    "train.epochs": "auto",
    "train.patience": "auto",
    "train.lr": "auto",
    "train.id_lr": "auto",
    "train.weight_decay": "auto",
    "train.consistency": "auto",
    "train.detach_last": "auto",
    "train.init_from": None,
    "train.inductive": False,
    "train.refresh_share": 0.5,
    "train.workers": 1,
    "train.device": "auto",
    "train.checkpoint_seconds": 300,
    "memory.gpu": "auto",
    "memory.host": "auto",
    "memory.shard": "auto",
    "cluster.address": "auto",
    "cluster.autoscaling": "auto",
    "cluster.wait_seconds": 600,
    "cluster.restarts": 5,
    "cluster.ingest.cpus": "auto",
    "cluster.ingest.memory": 0,
    "cluster.ingest.resources": {},
    "cluster.preprocess.cpus": "auto",
    "cluster.preprocess.memory": 0,
    "cluster.preprocess.resources": {},
    "cluster.preprocess.gpus": "auto",
    "cluster.train.cpus": "auto",
    "cluster.train.memory": 0,
    "cluster.train.resources": {},
    "cluster.export.cpus": "auto",
    "cluster.export.memory": 0,
    "cluster.export.resources": {},
    "cluster.export.gpus": "auto",
    "cluster.cache.path": None,
    "cluster.cache.size": 50 * 2**30,
    "export.samples": False,
    "export.index": True,
    "export.formats": [],
    "export.all_edges": "auto",
    "tune.space": {},
    "tune.trials": 16,
    "tune.grace_epochs": 10,
}


def off_baseline(section: Section, key: str, **options: Any) -> dict[str, Any]:
    """Return what differs from the baseline in `section`, whose place in the config is `key`.

    A fingerprint of that outlasts any new setting, and any new default.
    """
    values = dump(section, **options)
    return {name: value for name, value in values.items() if value != BASELINE[f"{key}.{name}"]}


def add_baseline(tree: dict[str, Any]) -> None:
    """Give a stored config the settings that it lacks."""
    for key, value in BASELINE.items():
        *parents, name = key.split(".")
        if parents[:1] == ["data"]:  # it has any number of tables, and its defaults never change
            continue
        section: Any = tree
        for parent in parents:
            section = section.setdefault(parent, {}) if isinstance(section, dict) else None
        if isinstance(section, dict):  # anything else is for the schema to refuse
            section.setdefault(name, copy.copy(value))
