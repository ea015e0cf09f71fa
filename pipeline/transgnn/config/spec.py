"""A run's settings as the core reads them: frozen, and without `auto`.

`Config` is the public form, and the one that is hashed. A field here is the setting of its name.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from transgnn.config.memory import Memory
from transgnn.config.registry import LayerEntry, Needs, TaskEntry


@dataclass(frozen=True)
class TaskSpec:
    kind: str
    entry: TaskEntry
    custom: str | None
    class_weights: str
    positive: int  # of two classes
    log_scale: bool
    loss: str
    negatives: int  # 0 where the level has none
    hard_negatives: float
    score: str
    width: int  # `model.hidden`
    rate: float  # `train.lr`
    temperature: float
    item_length: float | None  # None until validation has chosen it
    k: int
    monitor: str  # `train.monitor`


@dataclass(frozen=True)
class SamplesSpec:
    k: int
    similarity: str
    update: str
    walk_length: int


@dataclass(frozen=True)
class ModelSpec:
    kind: str
    hidden: int
    heads: int
    gnn: str
    layer: str | None
    order: str
    start: str
    share: float
    sample_states: str
    attention: str
    last_heads: str
    similarity_bias: bool
    input_layer: bool
    encoders: str
    id_embeddings: bool
    residual: bool
    dropout: float
    input_dropout: float
    attention_dropout: float


@dataclass(frozen=True)
class LoaderSpec:
    fanout: tuple[int, ...]
    draw: int
    batch_size: int
    past: str
    backend: str


@dataclass(frozen=True)
class TrainSpec:
    epochs: int
    patience: int
    lr: float
    id_lr: float
    weight_decay: float
    average: int
    consistency: float
    detach_last: bool
    refresh_share: float
    workers: int
    device: str
    checkpoint_seconds: float


@dataclass(frozen=True)
class LayerSpec:
    kind: str
    path: str  # of its class
    needs: Needs
    fanout: int = -1
    updates: bool = False  # it has a sample table of its own, derived from the states
    stored: bool = False  # in training, its samples' states come from the last refresh

    @property
    def reads(self) -> str:
        return self.needs.reads

    @property
    def is_ragged(self) -> bool:
        """Whether its targets read lists of different lengths."""
        return self.reads == "neighbours" and self.fanout < 0

    @property
    def is_refreshed(self) -> bool:
        return self.updates or self.stored


@dataclass(frozen=True)
class RunSpec:
    seed: int
    task: TaskSpec
    samples: SamplesSpec
    model: ModelSpec
    loader: LoaderSpec
    train: TrainSpec
    memory: Memory  # its `auto` is settled on each worker
    layers: tuple[LayerSpec, ...]  # from the input to the output
    branch: LayerEntry | None  # the bypass
    encodings: Mapping[str, Mapping[str, int]]  # of nodes, in the weights' order, with settings
    hop_counts: int  # that the Transformer layers tell apart; 0 without that encoding
    max_hops: int
    needs: frozenset[str]  # the kinds of artifact that the model reads

    @property
    def reads_events(self) -> bool:
        return self.task.entry.level.events

    @property
    def reads_labels(self) -> bool:
        return "known" in self.needs
