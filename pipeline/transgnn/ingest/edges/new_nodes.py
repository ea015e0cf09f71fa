"""Find the nodes and the node types that a table of edges adds, in a pass of its own."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from transgnn.ingest.edges.ends import Ends, afresh
from transgnn.ingest.edges.files import ENDS
from transgnn.ingest.nodes.census import Census
from transgnn.ingest.nodes.id_index import IdIndex, Numbered, index_ids
from transgnn.ingest.nodes.spelling import are_null, are_plain
from transgnn.ingest.nodes.spills import Spill, spill_ids
from transgnn.ingest.nodes.types import ABSENT, FLOATS
from transgnn.ingest.read.cells import Faults
from transgnn.ingest.read.lists import ListsTable
from transgnn.ingest.read.pieces import Piece, pieces, read_pieces
from transgnn.ingest.read.stretches import NeedsWhole
from transgnn.ingest.read.tables import Tables
from transgnn.kernels.strings import StringIndex
from transgnn.monitor.progress import holding_back
from transgnn.storage.folder import Folder

LABEL = "finding nodes"
FIRST_WAVE, GROWTH = 2, 4  # in pieces
MOST_HELD = 2**21  # new ids in a task


@dataclass
class _Found:
    """Of one piece. Its kinds are places in its own `names`."""

    names: list[str]
    spills: list[tuple[int, Spill]] = field(default_factory=list)
    id_types: set[tuple[int, pa.DataType]] = field(default_factory=set)
    nulls: dict[tuple[int, str], None] = field(default_factory=dict)
    with_digits: set[int] = field(default_factory=set)


def may_add_nodes(ends: Ends) -> bool:
    if FLOATS in ends.nodes.spellings.values():  # which one id in digits would change
        return True
    if any(f"{end}_type_column" in ends.roles for end in ENDS):
        return True
    nodes = ends.nodes.copy()
    return any(ends.adds(nodes.number(name)) for end in ENDS if (name := ends.type_of(end)))


def add_nodes(tables: Tables, ends: Ends, census: Census) -> None:
    """Faults and messages are left to the pass that reads the edges."""
    with holding_back(shows_progress=True):
        try:
            found = _in_waves(tables, ends, census)
        except NeedsWhole:
            work = partial(_read, ends, None, census.new_folder())
            found = read_pieces(census.workers, LABEL, work, tables)
    for piece in found:
        kinds = list(map(census.types.number, piece.names))
        for kind, id_type in piece.id_types:
            census.ids[kinds[kind]].id_types.add(id_type)
        for kind, word in piece.nulls:
            # Such a word adds no node, unless it may be one among the graph's other words.
            if not (ends.has_keys or kinds[kind] in census.types.tables or word == r"\N"):
                census.ids[kinds[kind]].if_words[word] = None
        for kind in piece.with_digits:
            census.note_digits(kinds[kind])
    by_kind = defaultdict(list)
    for piece in found:
        for kind, spill in piece.spills:
            by_kind[census.types.number(piece.names[kind])].append(spill)
    for kind, spills in by_kind.items():
        census.add(kind, spills)


def _in_waves(tables: Tables, ends: Ends, census: Census) -> list[_Found]:
    """Each wave of pieces passes over the ids of those before, so few ids are written twice."""
    every, folder, workers = pieces(tables), census.new_folder(), census.workers
    found: list[_Found] = []
    while wave := every[len(found) : max(GROWTH * len(found), FIRST_WAVE)]:
        nodes, seen = ends.nodes.copy(), None
        for name in (name for piece in found for name in piece.names):
            nodes.number(name)
        ids = [Numbered(nodes.number(x.names[k]), s, None) for x in found for k, s in x.spills]
        if ids:
            seen = index_ids(workers, census.new_folder(), ids)
        work = partial(_read, replace(ends, nodes=nodes), seen, folder)
        found += workers.each(LABEL, work, wave, [piece.size for piece in wave])
        if seen:
            seen.remove()
    return found


def _read(ends: Ends, seen: IdIndex | None, folder: Folder, piece: Piece) -> _Found:
    ends, piece = ends.for_a_task(), afresh(piece)
    nodes, found = ends.nodes, _Found(ends.nodes.names)
    held: dict[int, StringIndex] = defaultdict(StringIndex)

    def spill() -> None:
        for kind, ids in held.items():
            name = f"{piece.name}.{len(found.spills)}"
            found.spills.append((kind, spill_ids(folder, name, ids.strings())))
        held.clear()

    def add(kind: int, ids: pa.Array, may_be_null: bool) -> None:
        if kind in nodes.tables:
            ids = ids.filter(nodes.find(kind, ids) == ABSENT)
        if seen:
            ids = ids.filter(seen.find(kind, ids) == ABSENT)
        if may_be_null and (is_null := are_null(ids)).any():
            found.nulls |= {(kind, x): None for x in ids.filter(is_null).unique().to_pylist()}
            ids = ids.filter(~is_null)
        if len(ids):
            held[kind].numbers(ids, add=True)
        if sum(map(len, held.values())) > MOST_HELD:
            spill()

    for cells in ends.batches(piece):
        for end in (ends.read(name, cells, Faults()) for name in ENDS if name in cells):
            anywhere = [(kind, slice(None)) for kind in nodes.tables]
            for kind, rows in anywhere if end.groups is None else end.groups:
                if nodes.spellings.get(kind) == FLOATS and are_plain(end.of(rows)).true_count:
                    found.with_digits.add(kind)
                if kind not in nodes.tables:
                    found.id_types.add((kind, end.id_type))
                if end.groups is not None and ends.adds(kind):
                    add(kind, end.of(rows), may_be_null=True)
    # An id alone on its line of lists is a node, unless a table says which there are.
    for table in (x for x in piece.tables if isinstance(x, ListsTable)):
        for ids in filter(len, table.lone_ids):
            if ends.adds(kind := nodes.number(ends.settings.source_type or nodes.first)):
                add(kind, ids, may_be_null=False)
    spill()
    return found
