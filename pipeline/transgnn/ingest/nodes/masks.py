"""Read a split that is given as a column of flags for each part, as DGL and PyG name them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.config.data import Nodes
from transgnn.graph.split import Split
from transgnn.ingest.read.cells import Cells, Faults, as_text, mask
from transgnn.ingest.read.layout import fold
from transgnn.ingest.read.tables import Table, matches

MASKS = {"train_mask": Split.TRAIN, "val_mask": Split.VAL, "test_mask": Split.TEST}
SPELLINGS = {"val_mask": ("valid_mask", "validation_mask")}
YES, NO = ("true", "t", "yes", "1", "1.0"), ("false", "f", "no", "0", "0.0", "", "nan")


def find_masks(table: Table, nodes: Nodes) -> dict[str, int]:
    """Return the masks' positions, unless the config has another split or another use for one."""
    found = {
        role: at
        for role in MASKS
        for name in (*SPELLINGS.get(role, ()), role)
        for at in matches(table, name)
    }
    names = {fold(table.names[at]) for at in found.values()}
    others = filter(None, (nodes.id, nodes.label, *(nodes.features or ()), *nodes.kinds))
    if names & set(map(fold, others)) or (nodes.split and fold(nodes.split) not in names):
        return {}
    return found if "train_mask" in found and len(found) > 1 else {}


def read_masks(columns: dict[str, Cells], faults: Faults) -> np.ndarray:
    """`columns` are by role."""
    split = np.full(len(columns["train_mask"].places), Split.NONE, np.int8)
    for role in filter(columns.get, MASKS):
        cells = columns[role].trimmed()
        text = pc.utf8_lower(as_text(cells, "a mask")).fill_null("")
        is_set = mask(pc.is_in(text, pa.array(YES)))
        cure = "Correct it, or set data.nodes.kinds.train_mask=skip to have a split drawn."
        unclear = ~is_set & ~mask(pc.is_in(text, pa.array(NO)))
        faults.note(cells, unclear, "which is not true or false", cure)
        faults.note(cells, is_set & (split != Split.NONE), "as another mask does", cure)
        split[is_set] = MASKS[role]
    return split
