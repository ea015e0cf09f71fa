"""Where the graph is, and how its tables are read."""

from typing import Annotated, Literal

from pydantic import Field, WrapSerializer

from transgnn.config.section import Auto, IsPath, Listed, Section


class Nodes(Section):
    path: Annotated[list[str], Listed, IsPath, Field(min_length=1)]
    """A CSV or Parquet file, a glob, a folder, or a list of them."""
    type: Literal["user", "item"] | None = None
    """For recommendation, which nodes the table describes. `data.nodes` may list one of each."""
    id: str | None = None
    """The column of ids. By default the first."""
    label: str | None = None
    """The column to predict. An empty cell means unlabelled."""
    split: str | None = None
    """A column of `train`, `val`, `test` or nothing. By default a stratified 60/20/20."""
    features: Annotated[list[str], Listed] | None = None
    """The feature columns. By default every other column of numbers or vectors."""
    scaling: Literal["standard", "l1", "none"] = "standard"
    """`standard` fits a scaling, `l1` divides each vector by its sum, `none` keeps the values."""
    precision: Literal["float32", "float16"] = "float32"
    """How dense features are stored. `float16` halves their size and keeps three digits."""
    decimal: Literal["point", "comma"] | Auto = "auto"
    """The decimal mark of numbers written as text. It settles whether `1,234` is above 1000."""
    duplicates: Literal["error", "first"] = "error"
    """What to do about an id whose rows differ. Identical rows are always merged."""


class Edges(Section):
    path: Annotated[list[str], Listed, IsPath, Field(min_length=1)]
    """A CSV or Parquet file, a glob, a folder, or a list of them."""
    val: Annotated[list[str], Listed, IsPath] = Field(default_factory=list)
    """Files of edges that are held out for validation."""
    test: Annotated[list[str], Listed, IsPath] = Field(default_factory=list)
    """Files of edges that are held out for the test."""
    format: Literal["table", "lists"] | Auto = "auto"
    """Whether a line of text is one edge, or a source and all its targets."""
    source: str | None = None
    """The column of sources, by name or by number from 1. By default the first."""
    target: str | None = None
    """The column of targets. By default the second."""
    split: str | None = None
    """A column of `train`, `val` or `test`. An empty cell means `train`."""
    time: str | None = None
    """A column of numbers or dates. The latest edges are held out, instead of random ones."""
    header: bool | Auto = "auto"
    """Whether the first row of a text file names the columns. By default the ids decide."""
    unknown: Literal["error", "drop", "add"] = "error"
    """What to do about an edge to an id that the node table lacks."""


# One table is written as itself, so that `data.nodes.label=...` can change it.
OneOrList = WrapSerializer(
    lambda tables, dump: dump(tables)[0] if len(tables) == 1 else dump(tables)
)


class Data(Section):
    nodes: Annotated[list[Nodes], Listed, OneOrList] = Field(default_factory=list)
    edges: Edges
    directed: bool = False
    """Whether messages go only from source to target."""
