"""The first pass over the node table: everything but the features' values."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.errors import InputError
from transgnn.graph.split import Split
from transgnn.ingest.cells import Cells, Faults, as_text, mask
from transgnn.ingest.columns import NodeColumns
from transgnn.ingest.ids import check_count, read_ids
from transgnn.ingest.numbers import Census

SPLITS = {
    "": Split.NONE,
    "train": Split.TRAIN,
    "training": Split.TRAIN,
    "val": Split.VAL,
    "valid": Split.VAL,
    "validation": Split.VAL,
    "test": Split.TEST,
    "testing": Split.TEST,
}


@dataclass(frozen=True)
class NodeRows:
    """The node table's rows, in the user's order."""

    ids: Cells  # as text
    id_type: pa.DataType  # as given
    labels: list[Cells]
    split: np.ndarray | None
    censuses: dict[int, Census]  # for each column that may be a feature


def survey(columns: NodeColumns) -> NodeRows:
    tables = columns.tables
    faults = Faults(tables.place)
    ids, labels, splits, id_types, count = [], [], [], set(), 0
    censuses = {at: Census() for at in columns.candidates}
    for batch in tables.batches("reading nodes"):
        text, id_type = read_ids(batch[0], faults)
        ids.append(text.cast(pa.large_string()))
        id_types.add(id_type)
        labels.append(batch[1].trimmed())
        if columns.has_split:
            splits.append(_read_split(batch[2], faults))
        for at, census in censuses.items():
            census.add(batch[at])
        count += len(text)
        check_count(count)
    faults.refuse()
    if not ids:
        raise InputError(f"{tables} has a header but no rows.\nAdd a row for each node.")
    if len(id_types) > 1:
        id_types = {pa.int64() if all(map(pa.types.is_integer, id_types)) else pa.string()}
    places = np.concatenate([cells.places for cells in labels])
    return NodeRows(
        Cells(tables.names[0], pa.concat_arrays(ids), places),
        id_types.pop(),
        labels,
        np.concatenate(splits) if splits else None,
        censuses,
    )


def _read_split(cells: Cells, faults: Faults) -> np.ndarray:
    if pa.types.is_floating(cells.values.type):  # as pandas stores a column with nothing in it
        cells = replace(cells, values=pc.if_else(pc.is_nan(cells.values), None, cells.values))
    text = pc.utf8_lower(pc.utf8_trim_whitespace(as_text(cells, "a split"))).fill_null("")
    found = pc.index_in(text, pa.array(list(SPLITS)))
    faults.note(
        cells,
        mask(found.is_null()),
        "which is not train, val or test",
        "Write one of those, or leave the cell empty for a node that is in none.",
    )
    return np.array(list(SPLITS.values()), np.int8)[found.fill_null(0).to_numpy()]
