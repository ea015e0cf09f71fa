"""Store the edges. They may add nodes, so this is also where the nodes are numbered."""

import pyarrow as pa

from transgnn.config.schema import Config
from transgnn.execution.budget import host_budget
from transgnn.ingest.adjacency import number_edges, write_adjacency
from transgnn.ingest.cells import counted
from transgnn.ingest.edge_files import EdgeFiles
from transgnn.ingest.edges import database, load_edges, report_dangling, unknown_ids
from transgnn.ingest.headers import settle_headers
from transgnn.ingest.holdout import TRAINING, hold_out
from transgnn.ingest.ids import Numbering, check_count, common_type, number_nodes
from transgnn.ingest.lists import ListsTable
from transgnn.ingest.node_table import NodeTable, listed_ids
from transgnn.progress import say, warn
from transgnn.storage.folder import Folder

ENDS = ["source", "target"]


def write_structure(
    config: Config, files: EdgeFiles, types: list[NodeTable | None], folder: Folder, scratch: Folder
) -> tuple[list[Numbering], dict[str, int] | None]:
    """Return each node type's numbering, and how many edges are held out.

    `types` has each type's table. With two types, sources are of the first.
    """
    settings, directed = config.data.edges, config.data.directed
    known = pa.concat_arrays([listed_ids(table) for table in types])
    adds = settings.unknown == "add" or None in types
    tables = settle_headers(files.tables, settings, known, adds)
    del known
    if any(isinstance(table, ListsTable) for table in tables.tables):
        say(f"{tables}: each line is read as a source and its targets")
    with database(scratch, host_budget(config.memory)) as db:
        given, kinds = load_edges(db, EdgeFiles(tables, files.roles, files.parts))
        numberings = []
        for at, table in enumerate(types):
            ids, ends = listed_ids(table), slice(at, at + 1 if len(types) > 1 else 2)
            is_open = table is None or settings.unknown == "add"
            added = unknown_ids(db, ids, ENDS[ends]) if is_open else ids[:0]
            if table and len(added):
                say(f"added {counted(len(added), 'node')} that only edges name, without labels")
            kind = table.rows.id_type if table else common_type(set().union(*kinds[ends]))
            numberings.append(number_nodes(ids, added, kind))
        num_nodes = sum(len(numbering.ids) for numbering in numberings)
        check_count(num_nodes)
        pairs, loops = number_edges(db, [numbering.ids for numbering in numberings])
        if pairs < given:
            sides = [table.tables if table else None for table in (types[0], types[-1])]
            report_dangling(db, tables, sides, given - pairs, settings.unknown)
        db.execute("DROP TABLE given; DROP TABLE sources")
        held_out, whole = None, "all_" if config.task.on_edges else ""
        if config.task.on_edges:
            held_out = hold_out(db, config, folder)
            write_adjacency(db, TRAINING, num_nodes, directed, folder, scratch)
        write_adjacency(db, "pairs", num_nodes, directed, folder, scratch, whole)
    kept = len(folder.array(f"{whole}indices")) // (1 if directed else 2)
    if kept < pairs:
        repeats = counted(pairs - loops - kept, "repeated edge")
        say(f"dropped {repeats} and {counted(loops, 'self-loop')}")
    if not kept:
        warn(f"{tables} holds no edge between two nodes, so each node stands alone")
    return numberings, held_out
