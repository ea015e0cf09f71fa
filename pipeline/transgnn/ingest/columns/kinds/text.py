"""Text, as its words hashed into a fixed number of features."""

import numpy as np

from transgnn.ingest.columns.tokens import item_tokens, words
from transgnn.ingest.columns.transform import Bag, BagTransform
from transgnn.ingest.read.cells import Cells, Faults, as_text
from transgnn.kernels.strings import hashes

FEW_VALUES = 100  # a column with no more is a category, however long its values are


class Text(BagTransform):
    summary = "text, hashed into {width:,}"

    def suits(self) -> bool:
        stats, length = self.stats, self.stats.words / max(self.stats.texts, 1)
        are_names = stats.repeats and (length <= 4 or stats.distinct <= FEW_VALUES)
        return stats.holds == "strings" and length >= 1.25 and not are_names

    def width(self) -> int:
        return self.settings.text_width

    def apply(self, cells: Cells, faults: Faults) -> Bag:
        rows, found = item_tokens(cells.name, words(as_text(cells, "text")))
        return self.marks(rows, hashes(found) % np.uint64(self.column.width), len(cells.values))
