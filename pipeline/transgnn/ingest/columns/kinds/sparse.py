"""A vector that is given as a map from indices to values."""

from functools import partial

import numpy as np
import pyarrow as pa

from transgnn.graph.columns import FeatureColumn
from transgnn.ingest.columns.bounds import WIDE_GAP
from transgnn.ingest.columns.extremes import Extremes
from transgnn.ingest.columns.numbers import LARGEST, note_infinite
from transgnn.ingest.columns.transform import Bag, BagTransform
from transgnn.ingest.nodes.lots import Column
from transgnn.ingest.read.cells import Cells, Faults, mask


class Sparse(BagTransform):
    summary, is_vector = "sparse vector of {width:,}", True

    def suits(self) -> bool:
        return self.stats.holds == "maps"

    def width(self) -> int:
        return self.stats.sparse_width

    def _by_row(self, cells: Cells) -> np.ndarray:
        """Return [3, rows]: each row's least entry, greatest entry and sum of squares."""
        rows, _, values = _entries(cells, self.column.width, Faults())
        found = np.zeros((3, len(cells.values)))
        np.minimum.at(found[0], rows, values)
        np.maximum.at(found[1], rows, values)
        np.add.at(found[2], rows, values**2)
        return found

    def _extremes(self, rows: int, cells: Cells) -> Extremes:
        lows, highs, _ = self._by_row(cells)
        return Extremes.of(lows[:, None], highs[:, None], rows)

    def _sums(self, low: float, high: float, cells: Cells) -> tuple[float, int]:
        lows, highs, squares = self._by_row(cells)
        return (usual := squares[(lows >= low) & (highs <= high)]).sum(), len(usual)

    def fit(self, column: Column) -> FeatureColumn:
        extremes = Extremes.joined(column.each(partial(self._extremes, len(column))))
        low, high = extremes.limits(0, WIDE_GAP) or extremes.range_with_zero(0)
        squares, rows = np.sum(list(column.each(partial(self._sums, low, high))), axis=0)
        # Rounded, so that the order of the rows, and so of the sum, does not show.
        norm = float(f"{np.sqrt(squares / max(rows, 1)):.6g}")
        scale = norm if norm and self.settings.scaling == "standard" else 1.0
        fitted = {"scale": [scale], "bounds": [float(low / scale), float(high / scale)]}
        return self.column.model_copy(update=fitted)

    def apply(self, cells: Cells, faults: Faults) -> Bag:
        from scipy import sparse

        rows, indices, values = _entries(cells, self.column.width, faults)
        shape = (len(cells.values), self.column.width)
        return sparse.csr_array((values / self.column.scale[0], (rows, indices)), shape=shape)


def _entries(cells: Cells, width: int, faults: Faults) -> tuple[np.ndarray, ...]:
    """Return the rows, indices and values of maps. A NaN counts as zero."""
    maps = cells.values
    if not pa.types.is_map(maps.type):
        cure = "Give the features in the form that the model was trained on."
        faults.note(cells, mask(maps.is_valid()), "which is not a sparse vector", cure)
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    offsets = maps.offsets.to_numpy()
    rows, own = np.arange(len(maps)).repeat(np.diff(offsets)), slice(offsets[0], offsets[-1])
    indices = maps.keys[own].to_numpy()
    values = maps.items[own].cast(pa.float64()).to_numpy(zero_copy_only=False)
    outside, infinite = (indices < 0) | (indices >= width), np.abs(values) > LARGEST
    everyone = np.arange(len(maps))
    problem, cure = f"whose indices are not all 0 to {width - 1:,}", "Remove the others."
    faults.note(cells, np.isin(everyone, rows[outside]), problem, cure)
    note_infinite(cells, np.isin(everyone, rows[infinite]), faults)
    kept = ~(outside | infinite | np.isnan(values))
    return rows[kept], indices[kept], values[kept]
