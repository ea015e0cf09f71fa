"""Where the graph is, and how its tables are read."""

from typing import Annotated, Literal

from pydantic import Field

from transgnn.config.section import Auto, IsPath, Listed, Section


class Nodes(Section):
    path: Annotated[list[str], Listed, IsPath, Field(min_length=1)]
    """A CSV or Parquet file, a glob, a folder, or a list of them."""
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
    source: str | None = None
    """The column of sources. By default the first."""
    target: str | None = None
    """The column of targets. By default the second."""
    header: bool | Auto = "auto"
    """Whether the first row of a text file names the columns. By default the ids decide."""
    unknown: Literal["error", "drop", "add"] = "error"
    """What to do about an edge to an id that the node table lacks."""


class Data(Section):
    nodes: Nodes | None = None
    edges: Edges
    directed: bool = False
    """Whether messages go only from source to target."""
