"""Read the files of an update, as ingest reads those of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from transgnn.config.data import Edges, Nodes
from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.graph.columns import TYPE
from transgnn.ingest.edges.files import find_edge_files, open_edges
from transgnn.ingest.nodes.columns import node_columns
from transgnn.ingest.read.cells import Cells, as_text
from transgnn.ingest.read.files import find_files
from transgnn.ingest.read.layout import fold
from transgnn.ingest.read.matrices import NAME, open_matrix
from transgnn.ingest.read.tables import Tables
from transgnn.ingest.read.text import TextTable
from transgnn.live.given import Forms, Given
from transgnn.live.names import Names


def node_files(config: Config, forms: Forms, at: int, nodes: Nodes) -> Iterator[Given]:
    """`config` is one that applies the model, so a table may lack its labels."""
    fitted = [x for x in forms.facts.columns if x.kind != TYPE]
    needed = {x.table for x in fitted if x.table.startswith(f"{at}.")}
    if len(needed) > 1 or bool(needed) != bool(nodes.feature_files):
        raise InputError(
            f"the model reads {len(needed)} files of features beside that table, and an update "
            "takes up to one.\nSet data.nodes.feature_files to suit, or use `transgnn predict`."
        )
    wanted = list(dict.fromkeys(x.name for x in fitted if x.table == str(at)))
    found = node_columns(find_files(nodes.path, "data.nodes.path"), nodes, config, wanted)
    tables, roles, ids = found.tables, list(found.roles), []
    if found.types:
        columns = [[*a, *b] for a, b in zip(found.types.columns, tables.columns, strict=True)]
        tables = replace(tables, columns=columns, names=[*found.types.names, *tables.names])
        roles.insert(0, "type")
    tables.mention_titles()
    for batch in tables.batches("reading nodes"):
        own = dict(zip(roles, map(Cells.trimmed, batch), strict=False))
        features = {fold(x.name): x.trimmed() for x in batch[len(roles) :]}
        ids.append(as_text(own["id"], "an id"))
        yield Given(at, own, dict(features), tables.place)
    for file in find_files(nodes.feature_files, "data.nodes.feature_files"):
        matrix = open_matrix(file, pa.concat_arrays(ids), None)
        for own_ids, values in (read := Tables([matrix], [[0, 1]], matrix.names)).batches(
            "reading"
        ):
            yield Given(at, {"id": own_ids}, {NAME: values}, read.place)


def edge_files(names: Names, at: int, edges: Edges) -> Iterator[Given]:
    files = open_edges(find_edge_files(edges), edges)
    roles, tables = [x.removesuffix("_column") for x in files.roles], files.tables
    for remark in files.remarks:
        remark()
    opened = [
        replace(x, has_header=False)
        if isinstance(x, TextTable) and _is_bare(x, own, edges, names)
        else x
        for x, own in zip(tables.tables, tables.columns, strict=True)
    ]
    tables = replace(tables, tables=opened)
    tables.mention_titles()
    for batch in tables.batches("reading edges"):
        yield Given(at, dict(zip(roles, map(Cells.trimmed, batch), strict=True)), {}, tables.place)


def _is_bare(table: TextTable, columns: Sequence[int], edges: Edges, names: Names) -> bool:
    """The first row is an edge if it names a node, or has a number for one."""
    if edges.header != "auto":
        return not edges.header
    firsts = [table.names[at] for at in columns[:2]]
    if firsts == ["0", "1"] and table.names[0] == "":  # as pandas names columns
        return False
    is_known = names.find(pa.array(firsts, pa.string()), None) != -1
    return bool(np.any(is_known) or any(map(str.isdecimal, firsts)))
