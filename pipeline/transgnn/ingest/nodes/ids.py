"""Read ids. They are matched as text, whatever their type."""

import numpy as np
import pyarrow as pa

from transgnn.errors import InputError
from transgnn.graph.store import MAX_NODES
from transgnn.ingest.read.cells import Cells, Faults, as_text, mask

FILL_IN = "Fill it in, or remove the row."


def read_ids(
    cells: Cells, faults: Faults, cure: str | None = FILL_IN
) -> tuple[pa.Array, pa.DataType]:
    """Return the ids as text, and the type in which they go back to the user.

    An empty cell is null, and a fault with this `cure` if there is one.
    """
    cells = cells.trimmed()
    kind = cells.values.type
    if pa.types.is_string(kind) and not cells.values.null_count:
        return cells.values, kind
    empty = mask(cells.values.is_null(nan_is_null=True))
    if cure:
        faults.note(cells, empty, "but an id is needed there", cure)
    if pa.types.is_floating(kind):
        # pandas turns a column of integers into floats once it has held an empty cell.
        numbers = cells.values.to_numpy(zero_copy_only=False)
        exact = (numbers == np.round(numbers)) & (
            np.abs(numbers) < 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
        )
        faults.note(
            cells, ~exact & ~empty, "which is not an exact id", "Store ids as text or integers."
        )
        whole = pa.array(np.where(exact, numbers, 0).astype(np.int64), mask=~exact)
        return whole.cast(pa.string()), pa.int64()
    return as_text(cells, "an id"), kind if pa.types.is_integer(kind) else pa.string()


def common_type(kinds: set[pa.DataType]) -> pa.DataType:
    if len(kinds) == 1:
        return next(iter(kinds))
    return pa.int64() if kinds and all(map(pa.types.is_integer, kinds)) else pa.string()


def check_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise InputError(f"the graph has more than {MAX_NODES:,} nodes.\nUse a part of it.")
