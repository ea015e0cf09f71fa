"""After a problem in the node tables, keep `check` from blaming the edges for it."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from transgnn.ingest.edges.files import ENDS, EdgeFiles
from transgnn.ingest.nodes.census import Census
from transgnn.ingest.nodes.headers import settle_header
from transgnn.ingest.nodes.table import NodeTable
from transgnn.ingest.nodes.types import ABSENT
from transgnn.ingest.read.json_lines import JsonTable
from transgnn.ingest.read.tables import Table
from transgnn.ingest.read.text import TextTable, line_batches


def lacks_ids(table: NodeTable) -> bool:
    """Tell whether most rows have only the stand-in that a faulty id gets."""
    return 2 * table.rows.lost > table.rows.count


def with_any_ids(edges: EdgeFiles) -> EdgeFiles:
    """For when a node table cannot be read: any id may be one of its own."""
    settings = edges.settings
    untyped = [x for x in ENDS if f"{x}_type_column" not in edges.roles]
    types = {f"{end}_type": getattr(settings, f"{end}_type") or "unread" for end in untyped}
    return replace(edges, settings=settings.model_copy(update=types | {"unknown": "add"}))


def add_lost_ids(tables: list[NodeTable], census: Census) -> None:
    """Make nodes of the rows that were passed over as malformed, or taken for a header."""
    types = census.types
    for table in {x.place: x for x in tables}.values():
        kind = types.number(table.type)
        for part, [at, *_] in zip(table.tables.tables, table.tables.columns, strict=True):
            for ids in _written_ids(part, at):
                anywhere = table.columns.types
                nodes = types.find_anywhere(ids)[1] if anywhere else types.find(kind, ids)
                census.add_some(kind, ids.filter(nodes == ABSENT))
        census.number()


def _written_ids(table: Table, at: int) -> Iterator[pa.Array]:
    """Yield what each line has in the place of the id, however broken the rest of it is."""
    header = None
    if isinstance(table, TextTable):
        header = table.names[at] if settle_header(table, "auto", []).has_header else None
        mark = re.escape(table.layout.separator)
        cell = re.compile(rf"^\s*(?:[^{mark}]*{mark}){{{at}}}([^{mark}]*)")
    elif isinstance(table, JsonTable) and table.unit == "line":
        cell = re.compile(rf'"{re.escape(table.names[at])}"\s*:\s*("[^"]*"|[^,}}]*)')
    else:
        return
    for _, lines, _ in line_batches(table.file, skip=0):
        found = (x[1].strip(' "\r\n') for x in map(cell.search, lines) if x)
        yield pa.array([x for x in found if x != header], pa.string())
