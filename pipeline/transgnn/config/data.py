"""Where the graph is, and how its tables are read."""

import re
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WrapSerializer, model_validator

from transgnn.config.registry import COLUMNS, one_of
from transgnn.config.section import Auto, IsPath, Listed, Location, Section

Paths = Annotated[list[str], Listed, BeforeValidator(lambda x: [] if x is None else x), IsPath]
Name = Annotated[str, Field(min_length=1)]
Format = Literal["graphml", "gml", "gexf", "pajek", "mtx", "npz", "planetoid", "ogb", "pyg"]
ColumnKind = Annotated[
    str, one_of(lambda: [*(kind for kind, entry in COLUMNS.items() if not entry.form_of), "skip"])
]
# One table or column is written as itself, so that `data.nodes.label=...` can change it.
OneOrList = WrapSerializer(lambda items, dump: dump(items)[0] if len(items) == 1 else dump(items))
Columns = Annotated[list[Name], Listed, Field(max_length=64), OneOrList]
DURATIONS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 7 * 86_400),
}


def seconds_in(duration: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*) *([a-zA-Z]+?)(?<![mM])[sS]?|(\d+\.?\d*) *(m)", duration)
    amount, unit = filter(None, found.groups()) if found else ("", "")
    if unit.lower() not in DURATIONS:
        raise ValueError("should be a duration such as 90min, 3h, 30d or 2w")
    return float(amount) * DURATIONS[unit.lower()]


def _check_duration(duration: str) -> str:
    seconds_in(duration)
    return duration


Delay = Annotated[
    Annotated[float, Field(ge=0)] | Annotated[str, AfterValidator(_check_duration)] | None,
    Field(union_mode="left_to_right"),
]


def seconds_at(moment: str) -> float:
    """Return those since 1970. A date without a zone counts as UTC."""
    try:
        found = datetime.fromisoformat(moment)
    except ValueError:
        raise ValueError("should be a date such as 2024-01-01") from None
    return found.replace(tzinfo=found.tzinfo or UTC).timestamp()


def _check_moment(moment: str) -> str:
    seconds_at(moment)
    return moment


Moment = Annotated[
    float | Annotated[str, AfterValidator(_check_moment)] | None,
    Field(union_mode="left_to_right"),
    BeforeValidator(lambda x: x.isoformat() if isinstance(x, date) else x),
]
Aggregate = Literal["none", "any", "count", "sum", "mean", "min", "max"]
OF_COLUMNS = ("sum", "mean", "min", "max")


class Table(Section):
    path: Paths = Field(default_factory=list)
    """A CSV, Parquet or JSON Lines file, a glob, a folder, or a list of them."""
    format: Literal["table", "lists"] | Auto = "auto"
    """With `lists`, a line of text is an id and then any number of labels or targets."""
    header: bool | Auto = "auto"
    """Whether the first row of a text file names the columns. By default its cells decide."""
    type: Name | None = None
    """The type of all the table's rows."""
    type_column: str | None = None
    """The column that gives each row's type. Any column is given by name, or by number from 1."""
    dates: Literal["day-first", "month-first"] | Auto = "auto"
    """How to read dates such as `01/02/2024`, where the column does not show it."""
    decimal: Literal["point", "comma"] | Auto = "auto"
    """The decimal mark of numbers written as text. It settles whether `1,234` is above 1000."""


class Nodes(Table):
    id: str | None = None
    """The column of ids. By default the first."""
    label: str | None = None
    """The column to predict. An empty cell means unlabelled."""
    split: str | None = None
    """A column of `train`, `val`, `test` or nothing. By default a stratified 60/20/20."""
    time: str | None = None
    """A column of numbers or dates. A node exists from [that time](time.md) on."""
    features: Annotated[list[str], Listed] | None = None
    """The feature columns. By default every other column that is not like an id."""
    kinds: dict[str, ColumnKind] = Field(default_factory=dict)
    """For a column: `number`, `vector`, `date`, `category`, `list`, `text` or `skip`."""
    feature_files: Paths = Field(default_factory=list)
    """More features: `.npy` or sparse `.npz` with a row for each of the table's, or JSON by id."""
    text_model: Name | None = None
    """A sentence-transformers model, by name or absolute path. By default words are counted."""
    text_width: int = Field(2048, ge=1, le=65536)
    """The features into which a text column's words are hashed, if it is given."""
    scaling: Literal["standard", "l1", "none"] = "standard"
    """`standard` fits a scaling, `l1` divides each vector by its sum, `none` keeps the values."""
    precision: Literal["float32", "float16"] = "float32"
    """How dense features are stored. `float16` halves their size and keeps three digits."""
    duplicates: Literal["error", "first"] = "error"
    """What to do about an id whose rows differ. Identical rows are always merged."""


class Edges(Table):
    val: Paths = Field(default_factory=list)
    """Files of edges that are held out for validation."""
    test: Paths = Field(default_factory=list)
    """Files of edges that are held out for the test."""
    source: str | None = None
    """The column of sources. By default the first."""
    target: str | None = None
    """The column of targets. By default the second."""
    source_type: Name | None = None
    """The sources' node type. By default the one that has the id."""
    target_type: Name | None = None
    """The targets' node type."""
    source_type_column: str | None = None
    """The column that gives each source's node type."""
    target_type_column: str | None = None
    """The column that gives each target's node type."""
    weight: str | None = None
    """A column of weights. A heavier edge is drawn more often, and counts for more."""
    split: str | None = None
    """A column of `train`, `val` or `test`. An empty cell means `train`."""
    time: str | None = None
    """A column of numbers or dates. The latest edges are held out, instead of random ones. With
    labels or `temporal_link`, an example sees [only earlier rows](time.md)."""
    unknown: Literal["error", "drop", "add"] = "error"
    """What to do about an edge to an id that the node table lacks."""
    features: Annotated[list[str], Listed] | None = None
    """The feature columns. By default none, or with a `label` all other usable ones."""
    kinds: dict[str, ColumnKind] = Field(default_factory=dict)
    """As `data.nodes.kinds`."""
    label: Columns | None = None
    """The column to predict for each row, or several."""
    label_delay: Delay = None
    """Labels older than this are inputs too: `30d`, or a number in the time's unit."""


class Labels(Table):
    """Labels of nodes at times. An id may come many times."""

    id: str | None = None
    """The column of ids. By default the first."""
    time: str | None = None
    """The column of the times at which the predictions are made. By default after all events."""
    label: Columns | None = None
    """The column to predict, or several. An empty cell means unlabelled."""
    split: str | None = None
    """A column of `train`, `val`, `test` or nothing. By default 70/15/15 by time."""
    label_delay: Delay = None
    """Labels older than this are inputs too: `30d`, or a number in the time's unit."""
    table: Name | None = None
    """A table of `data.database`, instead of `path`: the labels, or the rows to `aggregate`."""
    aggregate: Aggregate | None = None
    """[Makes labels](database.md#labels): whether `none` or `any` of those rows come, their
    `count`, or the `sum`, `mean`, `min` or `max` of the column `label`."""
    horizon: Delay = None
    """How far a made label looks ahead: `30d`, or a number in the time's unit."""
    active: Delay = None
    """Make labels only for those that have had a row within this time. By default for all."""
    where: dict[str, Annotated[list[str], Listed]] = Field(default_factory=dict)
    """Aggregate only the rows with these values, as in `{status: [paid, sent]}`."""

    @property
    def is_given(self) -> bool:
        return bool(self.path or self.table)


class DatabaseTable(Section):
    """What a database does not declare."""

    key: Columns | None = None
    """The column that tells its rows apart, or several. By default they are numbered from 0."""
    time: str | None = None
    """The column of the time from which a row exists."""
    references: dict[str, Name | None] = Field(default_factory=dict)
    """For a column, or several as `a, b`: the table whose key it holds, or `table.column`. `null`
    removes a declared one."""
    features: Annotated[list[str], Listed] | None = None
    """The feature columns. By default all but the keys, the time and those like an id."""
    kinds: dict[str, ColumnKind] = Field(default_factory=dict)
    """As `data.nodes.kinds`."""
    skip: bool = False
    """Whether the table is left out."""


class Data(Section):
    path: Location | None = None
    """A whole data set in a graph format, instead of tables."""
    format: Format | Auto = "auto"
    """The [format](input.md#whole-data-sets) of `data.path`. By default the names show it."""
    dataset: Name | None = None
    """The name of a PyG data set class. Its root is `data.path`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """That class's other arguments."""
    split: Name | None = None
    """Which of a data set's splits to use: a number from 0, or OGB's name. By default the first."""
    allow_pickle: bool = False
    """Whether to load formats that hold pickles, which can run any code."""
    directed: bool = False
    """Whether messages go only from source to target."""
    reverse: bool = False
    """Whether a directed graph passes messages against its edges too, as types of their own."""
    nodes: Annotated[list[Nodes], Listed, OneOrList] = Field(default_factory=list)
    edges: Annotated[list[Edges], Listed, OneOrList] = Field(default_factory=list)
    labels: Labels = Labels()
    database: Location | None = None
    """[A database](database.md), instead of tables of nodes and edges: a SQLite or DuckDB file, a
    folder of tables, or `postgresql://...`."""
    tables: dict[str, DatabaseTable] = Field(default_factory=dict)
    snapshot: str = Field("auto", pattern=r"^(auto|[0-9a-f]{16})$")
    """The stored copy of a PostgreSQL database that a run has read. `auto` reads it anew."""
    until: Moment = None
    """Rows after this date, or number, are seen by nothing."""

    @property
    def has_times(self) -> bool:
        times = [x.time for x in self.tables.values() if not x.skip]
        return any(times + [x.time for x in self.nodes] + [x.time for x in self.edges])

    @property
    def labelled_edges(self) -> Edges | None:
        return next((table for table in self.edges if table.label), None)

    @property
    def label_table(self) -> Labels | None:
        """Return the labels of nodes that read events. A node table's are such a table too."""
        labelled = (x for x in self.nodes if x.label and (x.path or self.database))
        if self.labels.is_given or not (nodes := next(labelled, None)):
            return self.labels if self.labels.is_given else None
        if not (self.has_times or any(x.features for x in self.edges)):
            return None
        shared = nodes.model_dump(include=set(Labels.model_fields))
        return Labels(**shared)

    @property
    def one_way(self) -> bool:
        return self.directed and not self.reverse

    @model_validator(mode="after")
    def _fit_together(self) -> "Data":
        tables: list[Table] = [*self.nodes, *self.edges]
        if self.path and any(table.path for table in tables):
            raise ValueError(
                "data.path and a table's path are both set.\n"
                "Keep one of them; data.edges.path=null or data.nodes.path=null removes a table's"
            )
        absent = {
            "data.edges.path": not self.edges or not all(table.path for table in self.edges),
            "data.nodes.path": not all(table.path or table.feature_files for table in self.nodes),
        }
        for key in filter(absent.get, () if self.path or self.database else absent):
            raise ValueError(f"{key} is not set.\nAdd it to the config, or pass {key}=..")
        if self.reverse and not self.directed:
            raise ValueError("data.reverse is for directed graphs.\nSet data.directed=true too")
        if sum(table.label is not None for table in self.nodes) > 1:
            raise ValueError(
                "several tables in data.nodes have a label, but a run predicts one column.\n"
                "Keep one, or list the files under one path"
            )
        for table in tables:
            key = "data.nodes" if isinstance(table, Nodes) else "data.edges"
            for name in ("type", "source_type", "target_type"):
                if getattr(table, name, None) and getattr(table, f"{name}_column"):
                    raise ValueError(f"{key} has {name} and {name}_column.\nKeep one of them")
        for table in self.edges:
            if table.split and (table.val or table.test):
                raise ValueError(
                    "data.edges.split and files of held-out edges are both given.\nKeep one of them"
                )
        if len({table.time is None for table in self.edges}) > 1:
            raise ValueError("only some tables in data.edges have a time.\nGive all one, or none")
        return self

    @model_validator(mode="after")
    def _have_one_place_for_labels(self) -> "Data":
        if self.labels != Labels() and not self.labels.is_given:
            raise ValueError("data.labels.path is not set.\nName the table of labels")
        timed: list[tuple[str, Edges | Labels]] = [("data.edges", x) for x in self.edges]
        timed += [("data.labels", self.labels)] * self.labels.is_given
        named = ["data.nodes.label" for x in self.nodes if x.label]
        named += [f"{key}.label" for key, x in timed if x.label or x is self.labels]
        if len(named) > 1:
            raise ValueError(
                f"{named[0]} and {named[1]} are both set, but a run has one table of labels.\n"
                "Keep one of them"
            )
        for key, table in timed:
            if table.label_delay is not None and not (table.time and table.label):
                raise ValueError(
                    f"{key}.label_delay needs {key}.label and {key}.time.\nSet those, or remove it"
                )
        if self.labels.is_given and not (self.labels.label or self.labels.aggregate):
            raise ValueError("data.labels.label is not set.\nName the column to predict")
        return self

    @model_validator(mode="after")
    def _suit_a_database(self) -> "Data":
        needed = {"data.tables": self.tables, "data.labels.table": self.labels.table}
        for key in filter(needed.get, () if self.database else needed):
            raise ValueError(f"{key} needs data.database.\nSet that, or remove it")
        others = {
            "data.path": self.path,
            "data.edges": self.edges,
            "data.directed": self.directed,
            "a list in data.nodes": self.nodes[1:],
        }
        for name in ("path", "feature_files", "type_column"):
            others[f"data.nodes.{name}"] = any(getattr(x, name) for x in self.nodes)
        for key in filter(others.get, others if self.database else ()):
            raise ValueError(
                f"{key} does not apply beside data.database, whose tables and keys are the graph."
                "\nRemove it, and describe a table in data.tables"
            )
        return self

    @model_validator(mode="after")
    def _can_make_labels(self) -> "Data":
        labels = self.labels
        if labels.path and labels.table:
            raise ValueError("data.labels has path and table.\nKeep one of them")
        needed = ("table", "horizon", *["label"] * (labels.aggregate in OF_COLUMNS))
        unsuited = {"time", "split", "label_delay", "label", "type_column"} - set(needed)
        if not labels.aggregate:
            needed, unsuited = (), {"horizon", "active", "where"}
        how = f"with data.labels.aggregate={labels.aggregate or 'null'}"
        for name in (name for name in needed if not getattr(labels, name)):
            raise ValueError(f"data.labels.{name} is needed {how}.\nSet it")
        for name in (x for x in sorted(unsuited) if getattr(labels, x) not in (None, {})):
            raise ValueError(f"data.labels.{name} does not apply {how}.\nRemove it")
        if labels.aggregate and len(labels.label or ()) > 1:
            raise ValueError(f"data.labels.label names several columns {how}.\nKeep one")
        return self
