"""Read edge tables, piece by piece, into chunks of edges between numbered nodes."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from transgnn.errors import InputError
from transgnn.graph.split import Split
from transgnn.ingest.columns.time_units import NAMES, SECONDS, UNKNOWN
from transgnn.ingest.edges.chunks import FIELDS, Chunk, Columns, joined, where
from transgnn.ingest.edges.ends import Ends, Misses, afresh
from transgnn.ingest.edges.files import ENDS, EdgeFiles
from transgnn.ingest.edges.values import Values, survey_values, warn_of_heaviest
from transgnn.ingest.nodes.rows import read_split
from transgnn.ingest.nodes.types import read_types
from transgnn.ingest.read.cells import Cells, Faults, counted
from transgnn.ingest.read.pieces import Piece, read_pieces
from transgnn.ingest.read.tables import ROW_BITS
from transgnn.ingest.workers import Workers
from transgnn.kernels.strings import StringIndex
from transgnn.monitor.progress import say, warn
from transgnn.storage.folder import Folder

CHUNKS = "edges"  # in scratch
CHUNK_EDGES = 2**21
MAX_EDGE_TYPES = 4096
SHOWN = 3  # of each table's first edges


@dataclass
class Read:
    """What some rows of one table gave. Edge types are numbered as they are met."""

    values: Values
    ends: Ends | None = None  # of a whole table
    chunks: list[Chunk] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    faults: Faults = field(default_factory=Faults)
    misses: Misses = field(default_factory=Misses)
    loops: int = 0  # which are counted, and not kept
    zeros: int = 0
    firsts: Columns = field(default_factory=dict)
    rounded: list[str] = field(default_factory=list)


class Records:
    def __init__(self, tables: list[EdgeFiles], workers: Workers) -> None:
        self.workers, self.types = workers, StringIndex()
        roles = {role for table in tables for role in table.roles}
        self.fields = [*ENDS, "type", "part"] + ["time", "tick"] * ("time" in roles)
        self.fields += ["weight"] * ("weight" in roles)
        self.tables: list[tuple[EdgeFiles, Read]] = []
        self._turn = 0

    @property
    def chunks(self) -> list[Chunk]:
        return [chunk for _, read in self.tables for chunk in read.chunks]

    @property
    def count(self) -> int:
        return sum(map(len, self.chunks))

    @property
    def loops(self) -> int:
        return sum(read.loops for _, read in self.tables)

    def read(self, files: EdgeFiles, ends: Ends) -> Read:
        tables, self._turn = files.tables, self._turn + 1
        values, folder = survey_values(self.workers, files), self.workers.scratch / CHUNKS
        reading = _Reading(str(tables), ends, values, files.parts, self.fields)
        work = partial(reading.read, folder / str(self._turn))
        faults, misses = Faults(tables.place), Misses(Faults(tables.place), Faults(tables.place))
        whole = Read(values.for_a_task(), ends, faults=faults, misses=misses)
        for piece in read_pieces(self.workers, "reading edges", work, tables):
            numbers = _numbered(self.types, pa.array(piece.types, pa.string()), str(tables))
            for chunk in piece.chunks:
                chunk.types = numbers
            if piece.firsts and not whole.firsts:
                whole.firsts = piece.firsts | {"type": numbers[piece.firsts["type"]]}
            whole.chunks += piece.chunks
            whole.loops, whole.zeros = whole.loops + piece.loops, whole.zeros + piece.zeros
            whole.rounded = whole.rounded or piece.rounded
            whole.values.merge(piece.values, numbers)
            faults.merge(piece.faults)
            misses.merge(piece.misses)
        self.tables.append((files, whole))
        return whole

    def warn_of_weights(self, limits: np.ndarray) -> None:
        """Name the weight that is furthest above its type's limit, if any is."""
        for files, read in self.tables:
            heaviest = read.values.heaviest
            over = {kind: heaviest[kind][0] / limits[kind] for kind in sorted(heaviest)}
            if max(over.values(), default=0) >= 1:
                counts = self.workers.each("weighing", partial(_above, limits), self.chunks)
                return warn_of_heaviest(
                    files, *heaviest[max(over, key=over.__getitem__)], sum(counts)
                )

    def warn_of_mixed_times(self) -> None:
        """Numbers only order the edges, so they are not converted, and must have one unit."""
        met = sorted({unit for _, read in self.tables for unit in read.values.units})
        if len(met) > 1 and SECONDS <= met[-1] < UNKNOWN:
            warn(
                f"some of the edges' times look like {NAMES[met[0]]} and others like "
                f"{NAMES[met[-1]]}, but they are ordered as they are. Write all in one form."
            )


def report_table(files: EdgeFiles, ends: Ends, read: Read) -> None:
    read.faults.refuse()
    if read.zeros:
        say(f"{files.tables}: dropped {counted(read.zeros, 'edge')} of weight 0")
    ends.report(read.misses, is_hopeless=not read.chunks)


def _above(limits: np.ndarray, chunk: Chunk) -> int:
    edges = chunk.read()
    return int((edges["weight"] >= limits[edges["type"]]).sum())


@dataclass(frozen=True)
class _Reading:
    name: str  # the table's
    ends: Ends
    values: Values
    parts: list[Split]  # of each file
    fields: list[str]

    def read(self, folder: Folder, piece: Piece) -> Read:
        ends, found, types = self.ends.for_a_task(), Read(self.values.for_a_task()), StringIndex()
        held: list[Columns] = []

        def write() -> None:
            name = f"{piece.name}.{len(found.chunks)}"
            found.chunks.append(Chunk.write(folder, name, joined(held)))
            held.clear()

        for cells in ends.batches(afresh(piece)):
            if len((edges := self._edges(cells, ends, types, found))["source"]):
                held.append(edges)
                found.firsts = found.firsts or where(edges, np.arange(len(edges["type"]))[:SHOWN])
            if sum(len(x["source"]) for x in held) >= CHUNK_EDGES:
                write()
        if held:
            write()
        found.types, found.rounded = types.strings().to_pylist(), ends.nodes.rounded
        return found

    def _edges(
        self, cells: dict[str, Cells], ends: Ends, types: StringIndex, found: Read
    ) -> Columns:
        places, faults, values = cells["source"].places, found.faults, found.values
        edges = {name: np.zeros(len(places), FIELDS[name]) for name in self.fields[2:]}
        edges["part"][:] = self.parts[places[0] >> ROW_BITS]
        if "split" in cells:
            edges["part"][:] = np.maximum(read_split(cells["split"], faults), edges["part"])
        edges["type"][:] = _numbered(types, type_names(ends, cells, faults), self.name)
        nodes, kept = ends.find(cells, faults, found.misses)
        edges |= nodes
        if "time" in cells:
            edges["time"][:], edges["tick"][:] = values.times(cells["time"], faults, kept)
        if "weight" in edges:
            given = cells.get("weight")
            edges["weight"][:] = values.weights(given, faults) if given else np.nan
            found.zeros += int((kept & (edges["weight"] == 0)).sum())
            kept &= edges["weight"] != 0
        is_loop = kept & (edges["source"] == edges["target"])
        found.loops, kept = found.loops + int(np.count_nonzero(is_loop)), kept & ~is_loop
        edges = edges if kept.all() else where(edges, kept)
        if "weight" in cells:
            values.note_heaviest(edges, places[kept])
        return edges


def type_names(ends: Ends, cells: dict[str, Cells], faults: Faults) -> pa.Array:
    """Return each edge's, or one for all."""
    if "type_column" in cells:
        return read_types(cells["type_column"], faults)
    settings = ends.settings
    named = [name for name in (settings.source_type, settings.target_type) if name]
    return pa.array([settings.type or " to ".join(named) or "edge"])


def _numbered(types: StringIndex, names: pa.Array, table: str) -> np.ndarray:
    numbers = types.numbers(names, add=True)
    if len(types) > MAX_EDGE_TYPES:
        raise InputError(
            f"{table} has more than {MAX_EDGE_TYPES:,} edge types.\n"
            "Merge some, or give the whole table one with data.edges.type."
        )
    return numbers.astype(np.int16)
