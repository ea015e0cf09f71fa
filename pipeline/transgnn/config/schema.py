"""The whole config."""

from typing import Any

from pydantic import Field, model_validator

from transgnn.config.cluster import Cluster
from transgnn.config.data import Data
from transgnn.config.learning import Encodings, Export, Loader, Model, Samples, Task, Train
from transgnn.config.memory import Memory
from transgnn.config.section import Location, Section
from transgnn.config.tune import Tune


class Config(Section):
    """Every setting of a run. `load_config` makes one from a file and overrides."""

    output: Location
    """The run's folder."""
    prepared: Location | None = None
    """Where the store, samples and encodings live. By default `prepared` inside `output`."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the split, the weights and the batches."""
    data: Data
    task: Task = Task()
    samples: Samples = Samples()
    encodings: Encodings = Encodings()
    model: Model = Model()
    loader: Loader = Loader()
    train: Train = Train()
    memory: Memory = Memory()
    cluster: Cluster = Cluster()
    export: Export = Export()
    tune: Tune = Tune()

    @model_validator(mode="before")
    @classmethod
    def _choose_task(cls, tree: Any) -> Any:
        task, data = tree.get("task", {}), tree.get("data")
        if isinstance(task, dict) and isinstance(data, dict) and task.get("kind", "auto") == "auto":
            nodes = data.get("nodes") or []
            tables = nodes if isinstance(nodes, list) else [nodes]
            labelled = any(isinstance(table, dict) and table.get("label") for table in tables)
            return tree | {"task": task | {"kind": "classification" if labelled else "embedding"}}
        return tree

    @model_validator(mode="after")
    def _suit_the_task(self) -> "Config":
        task, edges = self.task, self.data.edges
        if task.on_edges:
            unsuited = {
                "train.inductive": self.train.inductive,
                "train.consistency": self.train.consistency not in ("auto", 0),
                "task.class_weights": task.class_weights != "none",
                "data.directed": self.data.directed and task.kind == "recommendation",
            }
        else:
            names = ("val", "test", "split", "time")
            unsuited = {f"data.edges.{name}": bool(getattr(edges, name)) for name in names}
        for key in filter(unsuited.get, unsuited):
            raise ValueError(
                f"{key} does not apply to task.kind={task.kind}.\nRemove it, or change the task"
            )
        if edges.split and (edges.val or edges.test):
            raise ValueError(
                "data.edges.split and files of held-out edges are both given.\nKeep one of them"
            )
        if task.test_share != "auto" and task.val_share + task.test_share >= 1:
            raise ValueError("task.val_share and task.test_share leave no edge.\nLower them")
        types = [table.type for table in self.data.nodes]
        if task.kind == "recommendation" and (None in types or len(set(types)) < len(types)):
            raise ValueError(
                "recommendation takes at most one node table for users and one for items.\n"
                "Give each table in data.nodes its type, as in data.nodes.type=item"
            )
        if task.kind != "recommendation" and types not in ([], [None]):
            raise ValueError(
                "node types are only for task.kind=recommendation.\n"
                "Give one table without a type; its path may be a list of files"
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
        if model.id_embeddings is True and self.train.inductive:
            raise ValueError(
                "model.id_embeddings learns nothing for nodes that train.inductive hides.\n"
                "Set one of them to false"
            )
        if self.cluster.address == "none" and self.train.workers > 1:
            raise ValueError(
                f"train.workers={self.train.workers} needs Ray, but cluster.address is none.\n"
                "Set cluster.address=local, or train.workers=1"
            )
        return self
