"""The whole config."""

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
        if model.id_embeddings and self.train.inductive:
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
