"""What a config can choose from. A new task, layer, encoding or input is a file and a line here.

The tables hold import paths and plain values, so that checking a config, or finding a run up to
date, imports none of the code that they name.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal

from pydantic import AfterValidator


def load(path: str) -> Any:
    """Return what `module:name` names. A leading dot stands for this package."""
    return resolve_name("transgnn" * path.startswith(".") + path)


def one_of(choices: Callable[[], Iterable[str]]) -> AfterValidator:
    """Check a setting against a table as it is at that time."""

    def check(value: str) -> str:
        if value not in (known := list(choices())):
            *others, last = map(repr, known)
            raise ValueError(f"should be {', '.join(others)} or {last}")
        return value

    return AfterValidator(check)


@dataclass(frozen=True)
class LevelEntry:
    """What an example is. Any number of tasks share a level."""

    path: str  # a `Level`
    defaults: str  # the module whose `measure` and `values` replace `auto`
    ends: int  # nodes in an example
    negatives: bool = False  # a step's examples share `task.negatives` more nodes
    sweeps: bool = False  # validation computes every node
    events: bool = False  # an example has a time, and reads the events before it


NODES = LevelEntry(".tasks.levels.nodes:Nodes", ".defaults.nodes", ends=1)
LINKS = LevelEntry(".tasks.levels.links:Links", ".defaults.links", 2, negatives=True, sweeps=True)
ROWS = ".tasks.levels.rows:Rows"  # of `data.labels`, or of a table of edges
NODE_ROWS, EDGE_ROWS = (LevelEntry(ROWS, ".defaults.events", ends, events=True) for ends in (1, 2))
FORECASTS = LevelEntry(".tasks.levels.forecasts:Forecasts", ".defaults.events", 5, events=True)
BASKETS = LevelEntry(".tasks.levels.baskets:Baskets", ".defaults.events", 2, events=True)


@dataclass(frozen=True)
class TaskEntry:
    path: str  # a `Task`
    level: LevelEntry
    # How ingest reads the label column. Without one, it holds edges out instead.
    labels: Literal["class", "flags", "number"] | None = None
    bipartite: bool = False  # sources and targets are nodes of two types
    test_share: float = 0.1  # of the edges, by default
    blend: str | None = None  # the function that sets it beside simple methods: `baselines.job`


LABELS, PAIRS = ".baselines.labels.stage:blend", ".baselines.edges.links:blend"
ITEMS, EVENTS = ".baselines.edges.items:blend", ".baselines.events.stage:blend"

TASKS = {
    "classification": TaskEntry(
        ".tasks.classification:Classification", NODES, "class", blend=LABELS
    ),
    "multilabel": TaskEntry(".tasks.multilabel:Multilabel", NODES, "flags", blend=LABELS),
    "regression": TaskEntry(".tasks.regression:Regression", NODES, "number", blend=LABELS),
    "link": TaskEntry(".tasks.link:Link", LINKS, blend=PAIRS),
    "recommendation": TaskEntry(
        ".tasks.recommendation:Recommendation", LINKS, bipartite=True, blend=ITEMS
    ),
    "embedding": TaskEntry(".tasks.link:Link", LINKS, test_share=0.0, blend=PAIRS),
    "temporal_link": TaskEntry(".tasks.forecast:Forecast", FORECASTS, blend=EVENTS),
}
# Links with a `task.score` other than the cosine.
RELATED = TaskEntry(".tasks.relations:RelatedLink", LINKS, blend=PAIRS)
# Recommendation with `task.repeats`.
REPEATS = TaskEntry(".tasks.forecast:Basket", BASKETS, bipartite=True, blend=EVENTS)


@dataclass(frozen=True)
class Needs:
    """What a layer asks of the loader."""

    reads: Literal["nothing", "neighbours", "samples", "everything"] = "neighbours"
    values: tuple[str, ...] = ()  # of `FEATURES`, for each entry; it gets those that the run has
    in_place: bool = True  # it can sum the features where they lie, with no work on each first
    fixed_shapes: bool = True  # a step may be captured
    hidden_input: bool = False  # it has no weights, so an input layer must come first
    tables: int = 0  # of states, that a sweep holds for it beyond the usual ones


@dataclass(frozen=True)
class LayerEntry:
    path: str  # a `Layer` or a `Conv`
    needs: Needs


SCORED = ("similarity", "relations", "weight")  # what a `Conv` adds to its scores

LAYERS = {
    "gat": LayerEntry(".models.layers.gat:Gat", Needs(values=SCORED)),
    "agnn": LayerEntry(".models.layers.agnn:Agnn", Needs(values=SCORED, in_place=False)),
    "gcn": LayerEntry(".models.layers.gcn:Gcn", Needs(values=(*SCORED, "degree"))),
    "sage": LayerEntry(".models.layers.sage:Sage", Needs(values=SCORED)),
    "lightgcn": LayerEntry(
        ".models.layers.lightgcn:LightGcn", Needs(values=("degree",), hidden_input=True, tables=1)
    ),
    "mlp": LayerEntry(".models.layers.layer:GnnLayer", Needs("nothing")),
}


@dataclass(frozen=True)
class EncodingEntry:
    path: str  # an `Encoding`
    # What its artifact depends on: keys of `encodings`, each under its name in the fingerprint,
    settings: Mapping[str, str] = field(default_factory=dict)
    digests: tuple[str, ...] = ()  # and those of the graph, beside that of its edges


# The order is that of the model's weights, so a new one goes last.
ENCODINGS = {
    "degree": EncodingEntry(".preprocess.encodings.degree:Degree"),
    "pagerank": EncodingEntry(".preprocess.encodings.pagerank:PageRank"),
    "betweenness": EncodingEntry(
        ".preprocess.encodings.betweenness:Betweenness", {"pivots": "pivots"}
    ),
    "laplacian": EncodingEntry(
        ".preprocess.encodings.laplacian:Laplacian", {"count": "eigenvectors"}
    ),
    "community": EncodingEntry(".preprocess.encodings.community:Community", digests=("ids",)),
}

# Each a `Feature`: a value that the loader gathers for the entries of a block.
FEATURES = {
    "hops": ".loader.features:Hops",
    "similarity": ".loader.features:Similarity",
    "relations": ".loader.features:Relations",
    "weight": ".loader.features:Weight",
    "degree": ".loader.features:Degree",
}

# By `model.bypass`.
BRANCHES: dict[bool | str, LayerEntry] = {
    True: LayerEntry(".models.branches.own:OwnBypass", Needs("nothing")),
    "samples": LayerEntry(".models.branches.samples:SampleBypass", Needs("samples", ("hops",))),
}


@dataclass(frozen=True)
class ColumnEntry:
    path: str  # a `ColumnTransform`
    form_of: str | None = None  # a config names that kind, and gets this one where it suits


# Of the kinds that suit a column the last one wins, so a new one goes last.
COLUMNS = {
    "number": ColumnEntry(".ingest.columns.kinds.number:Number"),
    "vector": ColumnEntry(".ingest.columns.kinds.vector:Vector"),
    "date": ColumnEntry(".ingest.columns.kinds.date:Date"),
    "category": ColumnEntry(".ingest.columns.kinds.category:Category"),
    "list": ColumnEntry(".ingest.columns.kinds.list:List"),
    "text": ColumnEntry(".ingest.columns.kinds.text:Text"),
    "sentence": ColumnEntry(".ingest.columns.kinds.sentence:Sentence", form_of="text"),
    "sparse": ColumnEntry(".ingest.columns.kinds.sparse:Sparse", form_of="vector"),
    "words": ColumnEntry(".ingest.columns.kinds.words:Words", form_of="text"),
}
