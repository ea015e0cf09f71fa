"""Text, as a feature for each of its words, which weighs more the rarer it is."""

from functools import cached_property

import numpy as np

from transgnn.graph.columns import FeatureColumn
from transgnn.ingest.columns.kinds.category import Category
from transgnn.ingest.columns.tokens import Tokens, item_tokens, words
from transgnn.ingest.columns.transform import Bag
from transgnn.ingest.nodes.lots import Column
from transgnn.ingest.read.cells import Cells, Faults, as_text

UNHASHED = 0  # as a table's `text_width`, which no user can give
MAX_WORDS = 30_000


class Words(Category):
    summary, listed_as, is_one_hot = "text, in {width:,} words", "text", False

    def suits(self) -> bool:
        return self.settings.text_width == UNHASHED and self.settings.text_model is None

    def objection(self) -> None:
        return None

    def tokens(self, cells: Cells, faults: Faults) -> Tokens:
        return item_tokens(cells.name, words(as_text(cells, "text")))

    def fit(self, column: Column) -> FeatureColumn:
        """The last feature, for all other words, weighs as little as the commonest."""
        values, counts = self.commonest(column, MAX_WORDS)
        rarity = np.log1p(len(column) / np.append(counts, counts.max(initial=1))).round(2)
        fitted = {"values": values, "width": len(rarity), "rarity": rarity.clip(0.01).tolist()}
        return self.column.model_copy(update=fitted)

    @cached_property
    def _rarity(self) -> np.ndarray:
        return np.array(self.column.rarity)

    def apply(self, cells: Cells, faults: Faults) -> Bag:
        matrix = super().apply(cells, faults)
        if self.settings.scaling == "standard":
            matrix.data = self._rarity[matrix.indices]
            matrix.data /= np.sqrt(matrix.power(2).sum(1)).repeat(np.diff(matrix.indptr))
        return matrix
