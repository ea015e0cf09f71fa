"""One of some values: a feature for each, one for the rare ones, and one for an empty cell."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.graph.columns import FeatureColumn
from transgnn.ingest.columns.tokens import Tokens, plain_tokens
from transgnn.ingest.columns.transform import LIKE_AN_ID, Bag, BagTransform
from transgnn.ingest.nodes.lots import Column
from transgnn.ingest.read.cells import Cells, Faults, as_text
from transgnn.kernels.strings import StringIndex

MAX_VALUES = 2**14  # rarer ones share a feature
ALL_KEPT = 64  # with more values than this, those that occur once count as rare


class Category(BagTransform):
    summary = "{kind} of {values}"
    is_one_hot = True

    @cached_property
    def _values(self) -> pa.Array:
        return pa.array(self.column.values, pa.string())

    def suits(self) -> bool:
        are_names = self.stats.may_be_id and not self.stats.has_fractions
        return self.stats.holds == "strings" or (self.stats.holds == "numbers" and are_names)

    def objection(self) -> str | None:
        if self.stats.holds == "numbers" and not self.stats.repeats:
            return LIKE_AN_ID
        is_unique = self.stats.distinct >= 0.9 * self.stats.present
        return LIKE_AN_ID if self.stats.holds == "strings" and is_unique else None

    def tokens(self, cells: Cells, faults: Faults) -> Tokens:
        return plain_tokens(np.arange(len(cells.values)), as_text(cells, "a category"))

    def _counted(self, cells: Cells) -> pa.StructArray:
        return self.tokens(cells, Faults())[1].value_counts()

    def commonest(self, column: Column, most: int) -> tuple[list[str], np.ndarray]:
        """Return those values in order, and how often each occurs."""
        index, counts = StringIndex(), np.zeros(0, np.int64)
        for found in column.each(self._counted):
            numbers = index.numbers(found.field("values"), add=True)
            if len(counts) < len(index):
                counts = np.pad(counts, (0, 2 * len(index) - len(counts)))
            counts[numbers] += found.field("counts").to_numpy()
        table = pa.table({"value": index.strings(), "count": counts[: len(index)]})
        table = table.filter(pc.field("count") > int(len(table) > ALL_KEPT))
        common = table.sort_by([("count", "descending"), ("value", "ascending")])[:most]
        common = common.sort_by("value")
        return common["value"].to_pylist(), common["count"].to_numpy()

    def fit(self, column: Column) -> FeatureColumn:
        values = self.commonest(column, MAX_VALUES)[0]
        width = len(values) + 1 + self.is_one_hot
        return self.column.model_copy(update={"values": values, "width": width})

    def apply(self, cells: Cells, faults: Faults) -> Bag:
        rows, found = self.tokens(cells, faults)
        indices = pc.index_in(found, self._values).fill_null(len(self._values)).to_numpy()
        if self.is_one_hot:
            named, indices = indices, np.full(len(cells.values), self.column.width - 1)
            indices[rows], rows = named, np.arange(len(indices))
        return self.marks(rows, indices, len(cells.values))
