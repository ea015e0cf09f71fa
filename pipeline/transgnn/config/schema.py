"""The whole config."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

from pydantic import Field, model_validator

from transgnn.config.cluster import Cluster
from transgnn.config.data import Data
from transgnn.config.features import Features
from transgnn.config.learning import Encodings, Export, Loader, Model, Samples, Task, Train
from transgnn.config.memory import Memory
from transgnn.config.registry import EDGE_ROWS, EVENTS, NODE_ROWS, TaskEntry
from transgnn.config.section import Location, Section
from transgnn.config.tune import Tune

# Each holds for one moment of the graph, so a run on events allows only these values.
WITH_EVENTS: dict[str, tuple[object, ...]] = {
    "features.labels": ("auto", False),
    "features.structural": ("auto", False),
    "samples.update": ("auto", "none"),
    "model.sample_states": ("auto", "fresh"),
    "model.bypass": ("auto", False),
    "model.attention": ("masked",),
    "model.similarity_bias": (False,),
    "model.input_layer": ("auto", True),
    "model.id_embeddings": ("auto", False),
    "model.gnn": ("auto", "gat", "agnn", "gcn", "sage", "mlp"),
    "model.kind": ("transgnn", "gat", "agnn", "gcn", "sage", "mlp"),
    "loader.backend": ("auto", "builtin"),
    "train.consistency": ("auto", 0),
    "train.detach_last": ("auto", False),
    "train.inductive": (False,),
}


class Config(Section):
    """Every setting of a run. `load_config` makes one from a file and overrides."""

    output: Location
    """The run's folder."""
    prepared: Location | None = None
    """Where the store, samples and encodings live. By default `prepared` inside `output`."""
    trained: Location | None = None
    """A run whose model is applied, instead of training one. `transgnn predict` sets it."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the split, the weights and the batches."""
    data: Data
    task: Task = Task()
    features: Features = Features()
    samples: Samples = Samples()
    encodings: Encodings = Encodings()
    model: Model = Model()
    loader: Loader = Loader()
    train: Train = Train()
    memory: Memory = Memory()
    cluster: Cluster = Cluster()
    export: Export = Export()
    tune: Tune = Tune()

    @property
    def entry(self) -> TaskEntry:
        """The task's, at the level that the place of the labels implies."""
        entry, data = self.task.entry, self.data
        if not (entry.labels and (data.labelled_edges or data.label_table)):
            return entry
        return replace(entry, level=EDGE_ROWS if data.labelled_edges else NODE_ROWS, blend=EVENTS)

    @model_validator(mode="before")
    @classmethod
    def _choose_task(cls, tree: Any) -> Any:
        task, data, tables = tree.get("task", {}), tree.get("data"), _tables(tree, "nodes")
        if not (isinstance(task, dict) and isinstance(data, dict)):
            return tree
        labels = [x.get("label") for x in (*tables, *_tables(tree, "edges", "labels"))]
        are_several = any(isinstance(x, list | tuple) and len(x) > 1 for x in labels)
        if task.get("kind") == "multilabel" and are_several:  # each column is a choice of its own
            return tree | {"task": task | {"kind": "classification"}}
        # Whether a data set has labels shows when it is read.
        if task.get("kind", "auto") != "auto" or data.get("path"):
            return tree
        kind = "classification" if any(labels) else "embedding"
        if made := next((x.get("aggregate") for x in _tables(tree, "labels")), None):
            kind = "classification" if made in ("none", "any") else "regression"
        if any(table.get("format") == "lists" for table in tables):
            kind = "multilabel"
        return tree | {"task": task | {"kind": kind}}

    @model_validator(mode="before")
    @classmethod
    def _choose_text(cls, tree: Any) -> Any:
        features = tree.get("features", {})
        if not isinstance(features, dict) or features.get("text", "auto") != "auto":
            return tree
        is_given = any("text_width" in table for table in _tables(tree, "nodes"))
        return tree | {"features": features | {"text": "hashed" if is_given else "words"}}

    @model_validator(mode="after")
    def _keep_labels_out_of_refreshes(self) -> "Config":
        is_refreshed = self.model.sample_states == "stored"
        is_refreshed |= self.samples.update in ("walk", "message")
        if self.features.labels is True and is_refreshed:
            raise ValueError(
                "features.labels would reach a node's own label through stored states or updated "
                "samples.\nSet it to false, or model.sample_states=fresh and samples.update=none"
            )
        return self

    @model_validator(mode="after")
    def _give_the_bypass_its_samples(self) -> "Config":
        model = self.model
        is_last = model.order in ("auto", "alternate", "ends", "last") or model.order[-1] == "T"
        has_them = model.kind == "transgnn" and is_last and model.sample_states != "stored"
        if model.bypass == "samples" and not has_them:
            raise ValueError(
                "model.bypass=samples needs a TransGNN that ends in a Transformer layer, and "
                "model.sample_states=fresh.\nSet those, or model.bypass=true"
            )
        return self

    @model_validator(mode="after")
    def _suit_the_task(self) -> "Config":
        task, data = self.task, self.data
        is_number = task.entry.labels == "number" or task.kind == "auto"
        unsuited = {
            "task.log_scale": task.log_scale and not is_number,
            "task.repeats": task.repeats and task.kind != "recommendation",
            "task.score": task.score not in ("auto", "cosine") and task.kind != "link",
            "train.monitor": self.train.monitor == "mae" and not is_number,
        }
        if not (self.entry.level.events or task.kind == "auto"):
            unsuited["data.nodes.time"] = any(x.time for x in data.nodes)
            unsuited["data.until"] = data.until is not None and not data.database
            unsuited["data.edges.features"] = any(x.features for x in data.edges)
        if not task.entry.labels:
            unsuited |= {
                "train.inductive": self.train.inductive,
                "train.consistency": self.train.consistency not in ("auto", 0),
                "samples.near": self.samples.near not in ("auto", 0),
                "model.bypass": self.model.bypass not in ("auto", False),
                "features.labels": self.features.labels is True,
                "task.threshold": task.threshold is not None,
                "task.class_weights": task.class_weights != "none",
                "data.directed": data.directed and task.entry.bipartite,
                "data.edges.label": bool(data.labelled_edges),
                "data.labels": data.labels.is_given,
                "data.database": bool(data.database) and task.kind != "embedding",
            }
        elif task.kind != "auto":
            others = [table for table in data.edges if not table.label]
            for name in ("val", "test", "split"):
                unsuited[f"data.edges.{name}"] = any(getattr(table, name) for table in others)
        for key in filter(unsuited.get, unsuited):
            raise ValueError(
                f"{key} does not apply to task.kind={task.kind}.\nRemove it, or change the task"
            )
        if task.test_share != "auto" and task.val_share + task.test_share >= 1:
            raise ValueError("task.val_share and task.test_share leave no edge.\nLower them")
        if self.loader.backend not in ("auto", "builtin") and any(x.weight for x in data.edges):
            raise ValueError(
                f"loader.backend={self.loader.backend} does not draw by data.edges.weight.\n"
                "Set loader.backend=auto"
            )
        return self

    @model_validator(mode="after")
    def _suit_events(self) -> "Config":
        if self.data.until is not None and not self.data.has_times:
            key = "data.tables.NAME.time" if self.data.database else "data.edges.time"
            raise ValueError(f"data.until needs times.\nSet {key} to their column")
        if not self.entry.level.events:
            return self
        if not (self.entry.labels or (self.data.edges and self.data.edges[0].time)):
            asked = "task.repeats" if self.task.repeats else f"task.kind={self.task.kind}"
            raise ValueError(
                f"{asked} needs the edges' times.\nSet data.edges.time to their column"
            )
        if any(table.weight for table in self.data.edges):
            raise ValueError(
                "data.edges.weight does not apply to events.\n"
                "Name that column in data.edges.features instead"
            )
        for key, allowed in WITH_EVENTS.items():
            if (value := attrgetter(key)(self)) not in allowed:
                raise ValueError(
                    f"{key}={str(value).lower()} does not apply to a run on events, where each "
                    "example has a graph of its own.\nRemove that setting"
                )
        if -1 in list(self.loader.fanout) or "community" in self.encodings.kinds:
            raise ValueError(
                "a run on events has no loader.fanout of -1, and no community in encodings.kinds."
                "\nRemove those settings"
            )
        return self

    @model_validator(mode="after")
    def _fit_together(self) -> "Config":
        model, fanout = self.model, self.loader.fanout
        has_heads = model.kind in ("transgnn", "gat")
        if has_heads and model.hidden != "auto" and model.hidden % model.heads:
            raise ValueError(
                f"model.heads={model.heads} does not divide model.hidden={model.hidden}.\n"
                "Make model.hidden a multiple of model.heads"
            )
        if model.kind == "transgnn" and model.order.isupper():
            wanted = model.order.count("G")
            if not wanted:
                raise ValueError("model.order has no G.\nTo ignore the edges, set model.gnn=mlp")
            if fanout != "auto" and len(fanout) != wanted:
                raise ValueError(
                    f"model.order={model.order} has {wanted} GNN layers, but loader.fanout has "
                    f"{len(fanout)} entries.\nGive one entry for each G"
                )
        if self.task.blend is True and not self.task.baselines:
            raise ValueError(
                "task.blend needs the baselines.\nSet task.baselines=true, or task.blend=false"
            )
        if self.samples.near != "auto" and self.samples.near > (k := self.samples.count):
            raise ValueError(
                f"samples.near={self.samples.near} is more than samples.k={k}, of "
                "which it is a part.\nLower samples.near, or raise samples.k"
            )
        if model.id_embeddings is True and self.train.inductive:
            raise ValueError(
                "model.id_embeddings learns nothing for nodes that train.inductive hides.\n"
                "Set one of them to false"
            )
        if "community" in self.encodings.kinds and self.train.inductive:
            raise ValueError(
                "the community encoding describes one graph, and train.inductive learns for "
                "others.\nLeave it out of encodings.kinds, or set train.inductive=false"
            )
        if self.cluster.address == "none" and self.train.workers > 1:
            raise ValueError(
                f"train.workers={self.train.workers} needs Ray, but cluster.address is none.\n"
                "Set cluster.address=local, or train.workers=1"
            )
        return self


def _tables(tree: dict[str, Any], *keys: str) -> list[dict[str, Any]]:
    """Return those of a config that is not checked yet."""
    given = map(data.get, keys) if isinstance(data := tree.get("data"), dict) else ()
    tables = (x for some in given for x in (some if isinstance(some, list) else [some]))
    return [x for x in tables if isinstance(x, dict)]
