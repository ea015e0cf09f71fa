"""Read the edge tables. They may add nodes, so this is also where the nodes get their numbers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.ingest.edges.ends import Ends
from transgnn.ingest.edges.files import (
    ENDS,
    EdgeFiles,
    find_edge_files,
    gephi_directions,
    open_edges,
)
from transgnn.ingest.edges.headers import settle_headers
from transgnn.ingest.edges.new_nodes import add_nodes, may_add_nodes
from transgnn.ingest.edges.records import Records, report_table
from transgnn.ingest.nodes.census import Census
from transgnn.ingest.problems import Postponed, attempt, is_collecting
from transgnn.ingest.read.cells import listed
from transgnn.ingest.read.layout import fold
from transgnn.ingest.read.lists import ListsTable
from transgnn.ingest.read.tables import matches
from transgnn.monitor.progress import say, warn


def open_edge_tables(config: Config) -> list[EdgeFiles]:
    """For recommendation, each table gets the same two node types."""
    tables = []
    for edges in config.data.edges:
        with attempt():
            tables.append(open_edges(find_edge_files(edges), edges))
    if not config.task.entry.bipartite:
        return tables
    ends = {(x.settings.source_type or "user", x.settings.target_type or "item") for x in tables}
    varies = any(f"{end}_type_column" in table.roles for table in tables for end in ENDS)
    if len(ends) > 1 or varies or any(source == target for source, target in ends):
        raise InputError(
            "for recommendation, all edges go from one node type to one other.\n"
            "Remove the other tables, or set task.kind=link."
        )
    named = [{"source_type": source, "target_type": target} for source, target in ends]
    return [replace(x, settings=x.settings.model_copy(update=named[0])) for x in tables]


def read_edges(
    config: Config, tables: list[EdgeFiles], census: Census, add_others: Callable[[], None]
) -> Records:
    """All nodes are found before any edge is read, but each table speaks in its turn.

    `add_others` adds those that only another table names.
    """
    types, records = census.types, Records(tables, census.workers)
    for name in filter(None, (getattr(x.settings, f"{end}_type") for x in tables for end in ENDS)):
        types.number(name)
    plans, known = [], []
    for files in tables:
        prepare = partial(_prepare, files, config, census)
        plans.append(Postponed.of(prepare, is_collecting(), shows_progress=True))
        if census.has_changed(list(types.tables)):
            census.number()
        known.append(types.copy())
        if plans[-1].error and not is_collecting():
            break
    else:
        add_others()
    census.number()
    for plan, then in zip(plans, known, strict=True):
        with attempt():
            files, ends = plan.told(set())
            ends = replace(ends, earlier=None if then.index is known[-1].index else then)
            read = records.read(files, ends)
            census.warn_of_rounded(read.rounded)
            report_table(files, ends, read)
    records.warn_of_mixed_times()
    reached = {kind for _, read in records.tables for kind in read.misses.reached}
    for kind in types.tables.keys() - reached if reached else ():
        warn(
            f'no edge has a node of type "{types.names[kind]}"; the types are {listed(types.names)}'
        )
    return records


def _prepare(files: EdgeFiles, config: Config, census: Census) -> tuple[EdgeFiles, Ends]:
    """Settle the table's headers, and add its nodes."""
    tables = settle_headers(files.tables, files.settings, census.types)
    _mention(files, config)
    columns = {
        (str(table.file), name)
        for table, at in zip(tables.tables, tables.columns, strict=True)
        for name in (*tables.names[:2], *(table.names[each] for each in at[:2]))
    }
    census.ends |= columns
    has_keys = any(file in census.files or fold(name) == "id" for file, name in columns)
    ends = Ends(files.settings, files.roles, has_keys, census.types, {})
    ends.types["source"] = ends.type_of("source")
    if may_add_nodes(ends):
        add_nodes(tables, ends, census)
    ends.types["target"] = ends.type_of("target")  # a column of the source's may have added types
    return replace(files, tables=tables), ends


def _mention(files: EdgeFiles, config: Config) -> None:
    tables, first = files.tables, files.tables.tables[0]
    tables.mention_titles()
    for remark in files.remarks:
        remark()
    if any(isinstance(table, ListsTable) for table in tables.tables):
        say(f"{tables}: each line is read as a source and its targets")
    if config.entry.level.events:
        return
    if "weight" not in files.roles and matches(first, "weight"):
        say(f"{tables}: the weights are not read, unless you set data.edges.weight=weight")
    if "directed" in gephi_directions(first) and not config.data.directed:
        say(f"{tables}: the edges carry messages both ways, unless you set data.directed=true")
