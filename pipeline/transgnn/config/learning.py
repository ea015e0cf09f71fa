"""What is learned, and how. A setting left at `auto` follows the graph: see `defaults.py`."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from transgnn.config.registry import ENCODINGS, LAYERS, RELATED, REPEATS, TASKS, TaskEntry, one_of
from transgnn.config.section import Auto, Listed, Location, Section

Positive = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Amount = Annotated[float, Field(ge=0)]
ImportPath = Annotated[str, Field(pattern=r"^\w+(\.\w+)*[.:]\w+$")]
TaskKind = Annotated[str, one_of(lambda: [*TASKS, "auto"])]
ModelKind = Annotated[str, one_of(lambda: ["transgnn", *LAYERS])]
GnnKind = Annotated[str, one_of(lambda: [*LAYERS, "auto"])]
EncodingKind = Annotated[str, one_of(lambda: ["hops", *ENCODINGS])]

MAX_FANOUT = 1024
MAX_NEAR = 64
USUAL_K = 16


def _check_fanout(fanout: int) -> int:
    if fanout != -1 and not 1 <= fanout <= MAX_FANOUT:
        raise ValueError(f"each entry must be 1 to {MAX_FANOUT}, or -1 for all")
    return fanout


Fanout = Annotated[int, AfterValidator(_check_fanout)]


class Task(Section):
    kind: TaskKind = "auto"
    """From labels: `classification`, `multilabel`, `regression`. From edges: `link`,
    `temporal_link`, `recommendation`, `embedding`. `auto` is the first with a label column, else
    the last."""
    class_weights: Literal["none", "balanced"] = "none"
    """`balanced` makes each class count equally in the loss, however rare it is."""
    positive: str | None = None
    """Of two classes, the one that `probability` and `average_precision` are about. By default
    the rarer. Changing it trains nothing again."""
    baselines: bool = True
    """Whether the run is set beside [simple methods](baselines.md), and not only a trivial one."""
    blend: bool | Auto = "auto"
    """Whether those are blended into the predictions, as far as validation supports it. By default
    for TransGNN, unless `model.order` or `task.custom` is given."""
    calibrate: bool | Auto = "auto"
    """Whether validation calibrates the probabilities and chooses the threshold. By default unless
    `task.custom` is given."""
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The probability from which the positive class, or one of several labels, is predicted,
    instead of the chosen one. Changing these four trains nothing again."""
    log_scale: bool = False
    """Whether regression learns, and is scored on, log(1 + label). Predictions keep the unit."""
    val_share: Share = 0.05
    """The share of the edges that is held out for validation, where none is given."""
    test_share: Share | Auto = "auto"
    """The same for the test, where no split is given: 0.1, or none for `embedding`."""
    loss: Literal["softmax", "bpr"] = "softmax"
    """The loss that ranks an edge above the negatives."""
    negatives: int = Field(1024, ge=1, le=65536)
    """Random targets in a step, which all its edges share as negatives."""
    hard_negatives: Share = 0.0
    """The share of those that lie two steps from the step's sources instead."""
    score: Literal["cosine", "distmult", "rotate"] | Auto = "auto"
    """How `link` [scores a pair](recommend.md#directions-and-relations). `auto` is `rotate` on a
    directed graph, `distmult` on another with several edge types, and else `cosine`."""
    repeats: bool = False
    """Whether a timed `recommendation` may offer [what a user has had](time.md#buying-again)."""
    temperature: Annotated[float, Field(ge=0.02)] | Auto = "auto"
    """What the loss divides cosines by. `auto` follows the graph's density."""
    item_length: Annotated[float, Field(ge=0, le=1)] | Auto = "auto"
    """An item's cosine is multiplied by its length to this power. `auto` chooses on validation."""
    custom: ImportPath | None = None
    """Your own class with a `loss` or `metrics`, as `module:Class`. See [Python](python.md)."""
    k: int = Field(20, ge=1, le=1000)
    """The k of recall@k, ndcg@k and hits@k."""

    @property
    def entry(self) -> TaskEntry:
        """A data set's kind stays `auto` until it is read, and counts as having labels."""
        if self.repeats and self.kind == "recommendation":
            return REPEATS
        if self.score not in ("auto", "cosine") and self.kind == "link":
            return RELATED
        return TASKS["classification" if self.kind == "auto" else self.kind]


class Samples(Section):
    k: Annotated[int, Field(ge=0, le=1024)] | Auto = "auto"
    """Semantic samples for each node. With 0, a Transformer layer sees the node alone. `auto` is
    16, or no search where a [trial](models.md#skipping-the-search) shows that it would not pay."""
    near: Annotated[int, Field(ge=0, le=MAX_NEAR)] | Auto = "auto"
    """How many of the k that the model reads are the graph's nearest nodes instead. By default
    half, for TransGNN on labels and up to 50,000 nodes, unless `model.order` is given."""
    alpha: Amount = 2.0
    """How much the neighbours' similarities count."""
    similarity: Literal["cosine", "dot"] = "cosine"
    """`cosine` compares the scaled features; `dot` takes vector columns as given."""
    smoothing: Literal["mean", "sum"] = "mean"
    """Whether a node and its neighbours are averaged or summed."""
    index: str = "auto"
    """`auto`, `exact`, or a FAISS factory string such as `IVF4096,SQ8`."""
    partition: Literal["cells", "nodes"] | Auto = "auto"
    """How a large graph's `index=auto` is cut. `cells` is much faster; `auto` takes `nodes` only
    where `prepared` already holds that search."""
    recall: float = Field(0.9, gt=0, le=1)
    """The share of the true top k that an approximate search must find."""
    update: Literal["none", "walk", "message"] | Auto = "auto"
    """How later Transformer layers choose new samples from the learned states."""
    walk_length: int = Field(8, ge=1, le=256)
    """Steps of the `walk` update."""

    @property
    def count(self) -> int:
        """`k`, where there is a search."""
        return USUAL_K if self.k == "auto" else self.k


class Encodings(Section):
    kinds: Annotated[list[EncodingKind], Listed] | Auto = "auto"
    """TransGNN's positional encodings: `hops`, `degree`, `pagerank`, `betweenness`, `laplacian`,
    `community`."""
    max_hops: int = Field(4, ge=1, le=32)
    """Samples farther than this count as `max_hops + 1`."""
    eigenvectors: int = Field(8, ge=1, le=128)
    """Width of the `laplacian` encoding."""
    pivots: int = Field(64, ge=1, le=65536)
    """Source nodes from which `betweenness` is estimated."""


class Model(Section):
    kind: ModelKind = "transgnn"
    """`transgnn`, `gat`, `agnn`, `gcn`, `sage`, `lightgcn` or `mlp`."""
    hidden: Annotated[int, Field(ge=1, le=8192)] | Auto = "auto"
    """Width of the states and of the embeddings."""
    heads: int = Field(4, ge=1, le=32)
    """Attention heads. They share `hidden`, so they must divide it."""
    gnn: GnnKind = "auto"
    """The GNN layer inside TransGNN. `mlp` ignores the edges."""
    layer: ImportPath | None = None
    """Your own GNN layer or one of PyG's, as `module:Class`, instead of those."""
    order: str = Field("auto", pattern=r"^(auto|alternate|ends|first|last|none|[TG]+)$")
    """Where Transformer layers go: `alternate`, `ends`, `first`, `last`, `none`, or as `TGGT`."""
    start: Literal["gentle", "plain"] = "gentle"
    """`gentle` starts Transformer layers as an average and encodings as zero."""
    share: Annotated[float, Field(ge=0, le=1)] | Auto = "auto"
    """How much of a gentle Transformer layer's output is its attention, before training."""
    sample_states: Literal["fresh", "stored"] | Auto = "auto"
    """Whether later Transformer layers compute their samples' states or read the last refresh."""
    attention: Literal["masked", "global"] = "masked"
    """Whether GAT layers attend to the neighbours or to every node."""
    last_heads: Literal["concat", "mean"] = "concat"
    """How the last GAT layer joins its heads."""
    similarity_bias: bool = False
    """Whether the GNN layers weigh a neighbour by its semantic similarity too."""
    input_layer: bool | Auto = "auto"
    """Whether a linear layer comes before the first GNN layer."""
    encoders: Literal["linear", "by_type"] | Auto = "auto"
    """With `by_type`, as for a database, the input layer is an MLP for each node type."""
    id_embeddings: bool | Auto = "auto"
    """Whether each node has a learned vector of its own, which is added to its input state."""
    bypass: bool | Literal["samples", "auto"] = "auto"
    """What is mixed into a node's embedding, as far as validation supports it: with `true` an MLP
    on its own features, with `samples` one layer on its samples'. By default TransGNN on labels
    has one of them, unless `model.order` is given."""
    residual: bool | Auto = "auto"
    """Whether GNN layers have a skip connection and LayerNorm."""
    dropout: Share | Auto = "auto"
    """Dropout on the states."""
    input_dropout: Share | Auto = "auto"
    """Dropout on the features."""
    attention_dropout: Share | Auto = "auto"
    """Dropout on the attention weights."""


class Loader(Section):
    fanout: Annotated[list[Fanout], Listed, Field(min_length=1, max_length=32)] | Auto = "auto"
    """Neighbours drawn for each GNN layer, from the seeds outwards; -1 takes all."""
    draw: Fanout | Auto = "auto"
    """How many of its k samples a node draws at each step; -1 takes all."""
    batch_size: Positive | Auto = "auto"
    """Labelled nodes or edges in a step, over all workers."""
    past: Literal["recent", "uniform"] | Auto = "auto"
    """Which of a node's earlier [events](time.md) are drawn. `auto` is `recent`, given times."""
    backend: Literal["auto", "builtin", "pyg-lib", "torch-sparse"] = "auto"
    """The neighbour sampler. `auto` is the built-in one, which is the fastest."""


class Train(Section):
    epochs: Positive | Auto = "auto"
    """The most passes over the training nodes or edges."""
    patience: Positive | Auto = "auto"
    """Training stops after this many epochs without a better validation score."""
    monitor: Literal["usual", "average_precision", "mae"] | Auto = "auto"
    """What picks the epoch for two classes: the `usual` ROC AUC, or the rarer class's
    `average_precision`. `auto` takes that where the class is under a tenth. With `mae`, regression
    learns the median instead of the mean, as it does by default [with events](time.md)."""
    lr: Annotated[float, Field(gt=0)] | Auto = "auto"
    """Adam's learning rate."""
    id_lr: Annotated[float, Field(gt=0)] | Auto = "auto"
    """The learning rate of the id embeddings' Adagrad."""
    weight_decay: Amount | Auto = "auto"
    """The L2 penalty."""
    average: Positive | Auto = "auto"
    """The steps over which the weights that are validated and kept are a moving average."""
    consistency: Amount | Auto = "auto"
    """Weight of the loss that makes two noisy predictions for an unlabelled node agree."""
    detach_last: bool | Auto = "auto"
    """Whether a final Transformer layer learns apart from those below it, with its share and
    value weights fixed."""
    init_from: Location | None = None
    """A run whose weights, transforms and id embeddings training starts from."""
    inductive: bool = False
    """Whether training is kept from seeing any validation or test node."""
    refresh_share: float = Field(0.5, gt=0)
    """The work of refreshing samples and stored states, as a share of the training work."""
    workers: int = Field(1, ge=1, le=1024)
    """Training processes. Each takes one GPU, if GPUs are used."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU where there is one."""
    checkpoint_seconds: Amount = 300
    """Time between checkpoints within an epoch."""


class Export(Section):
    samples: bool = False
    """Whether to write the offline top k too."""
    index: bool = True
    """Whether to write the FAISS index that `similar` and `recommend` read."""
    states: bool = True
    """Whether to keep each layer's states, where they take under a tenth of the free disk.
    Without them, [`serve`, `update` and `explain`](serving.md) first compute them."""
    formats: Annotated[list[Literal["npy", "word2vec"]], Listed] = Field(default_factory=list)
    """Other forms of the embeddings, beside Parquet: `npy`, `word2vec`."""
    all_edges: bool | Auto = "auto"
    """Whether the exported embeddings read the held-out edges too. By default for `embedding`."""
