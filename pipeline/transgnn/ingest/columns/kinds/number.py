"""A number: one feature."""

import numpy as np

from transgnn.ingest.columns.numbers import read_numbers
from transgnn.ingest.columns.transform import CURE, LIKE_AN_ID, DenseTransform, Reading
from transgnn.ingest.read.cells import Cells

MIN_ROWS_COUNTED = 50  # from here on, 0, 1, 2, ... is a row number and no coincidence


class Number(DenseTransform):
    is_number = is_plain = is_ordered = True

    def suits(self) -> bool:
        return self.stats.holds == "numbers"

    def objection(self) -> str | None:
        counts_rows = self.stats.is_count and self.stats.first in (0, 1)
        return LIKE_AN_ID if counts_rows and self.stats.numbers >= MIN_ROWS_COUNTED else None

    def apply(self, cells: Cells, reading: Reading) -> np.ndarray:
        return read_numbers(cells, reading.notation, reading.faults, CURE)[:, None]
