"""What a kind of column says for itself. Each kind is a file in `kinds/` and a line in `COLUMNS`.

Numbers and the like are dense: their scaling is fitted over all such columns of a table together.
Categories and the like are bags: each is fitted alone, and is never held dense.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from transgnn.config.data import Nodes
from transgnn.graph.columns import FeatureColumn
from transgnn.ingest.columns.numbers import Notation
from transgnn.ingest.columns.stats import ColumnStats
from transgnn.ingest.nodes.lots import Column
from transgnn.ingest.read.cells import Cells, Faults

if TYPE_CHECKING:
    from scipy import sparse

Bag: TypeAlias = "sparse.csr_array"  # SciPy is imported only for tables that have one
LIKE_AN_ID = "like an id"
CURE = "Correct it, leave the cell empty, or give the column another kind in data.nodes.kinds."


@dataclass
class ColumnTransform:
    """Turns one column into features. All that a fit learns is kept in `column`."""

    column: FeatureColumn
    stats: ColumnStats  # of the cells at hand, also where the column was fitted on others
    settings: Nodes

    summary = "{kind}"  # for users; it may also show `width` and `values`
    listed_as: str | None = None  # the kind that `check` gives programs, if not its own
    is_number = False  # it shares the table's decimal mark, and a heavy tail is tamed
    is_plain = False  # a cell that is a plain number is its feature, so `apply` may be spared it
    is_vector = False  # its features are the entries of one vector of the user's
    is_embedded = False  # its cells go through `text_model` first, which settles its width
    is_ordered = False  # its first feature orders the rows, so it is checked for leaks
    is_one_hot = False  # likewise checked; its last feature stands for an empty cell

    def suits(self) -> bool:
        """Tell whether a column is of this kind, where the user names none."""
        return False

    def objection(self) -> str | None:
        """Return why a column that suits is left out, unless the user asks for it."""
        return None

    def width(self) -> int:
        """Return the number of features, as far as it is known before a fit."""
        return 1


@dataclass(frozen=True)
class Reading:
    """What a batch of dense cells is read with."""

    faults: Faults
    notation: Notation
    embeddings: Mapping[str, np.ndarray]  # by column, for some rows of the table
    rows: slice  # of those: the cells'

    def of(self, rows: slice) -> "Reading":
        return replace(self, rows=rows)


class DenseTransform(ColumnTransform):
    plausible = (-np.inf, np.inf)  # a first feature beyond these is a placeholder, and not fitted

    def prepare(self, column: Column) -> None:
        """Look at the whole column, if no batch of it can be read alone."""

    def apply(self, cells: Cells, reading: Reading) -> np.ndarray:
        """Return the values before scaling: [rows, width], NaN where a cell is empty."""
        raise NotImplementedError

    def shown(self, values: np.ndarray) -> pa.Array:
        """Return values that `apply` gave, as a message shows them."""
        return pa.array(values).cast(pa.string())

    def fit_scale(self, scale: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Return each feature's divisor. `scale` is what the table's scaling proposes."""
        return scale


class BagTransform(ColumnTransform):
    def fit(self, column: Column) -> FeatureColumn:
        """Return the fitted column, which a new transform then applies.

        `column` has the cells that the fit may see. Their faults are reported by `apply`.
        """
        return self.column

    def apply(self, cells: Cells, faults: Faults) -> Bag:
        """Return the features: [rows, width]."""
        raise NotImplementedError

    def marks(self, rows: np.ndarray, indices: np.ndarray, count: int) -> Bag:
        """Return `count` rows with these entries. Standard scaling gives each a length of 1."""
        from scipy import sparse

        shape = (count, self.column.width)
        matrix = sparse.csr_array((np.ones(len(rows)), (rows, indices)), shape=shape)
        lengths, power = np.diff(matrix.indptr), -0.5 * (self.settings.scaling == "standard")
        matrix.data = lengths.repeat(lengths) ** power
        return matrix
