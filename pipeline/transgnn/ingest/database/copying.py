"""Copy a database's tables to Parquet, once for each state of it."""

import glob
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.config.data import Data
from transgnn.errors import InputError
from transgnn.execution.executor import Executor
from transgnn.graph.store import MAX_NODES
from transgnn.ingest.columns.stats import ColumnStats
from transgnn.ingest.database import files
from transgnn.ingest.database.catalog import Copied, Declared, Holds, Wanted
from transgnn.ingest.nodes.types import MAX_NODE_TYPES
from transgnn.ingest.read.archives import is_archive
from transgnn.ingest.read.cells import Cells
from transgnn.ingest.read.file import File
from transgnn.ingest.read.files import find_files
from transgnn.ingest.read.watching import watching
from transgnn.monitor.progress import quietly
from transgnn.storage.artifact import MANIFEST, Artifact, Facts, build, place
from transgnn.storage.folder import Folder

SAMPLED = 2**12  # values of a column that say what it holds


def is_server(url: str) -> bool:
    return url.startswith(("postgresql://", "postgres://", "postgresql+"))


def copy_of(data: Data, root: Folder, executor: Executor) -> Artifact:
    """A server's copy has the setting `snapshot`."""
    url, wanted = str(data.database), _wanted(data)
    settings: Facts = {}
    work = partial(_copy, url, wanted)
    if is_server(url):
        settings["snapshot"] = data.snapshot
        if not place(root, "database", settings).exists(MANIFEST):
            settings["snapshot"] = executor.call("ingest", partial(_digest, url, wanted))
    elif file := database_file(url):
        log = [f"{url}-wal", f"{url}.wal"]  # of what is committed, but not yet in the file
        log = [x for x in log if file.system.exists(x) and file.system.size(x)]
        settings["files"] = [x.identity() for x in (file, *find_files(log, "data.database"))]
        settings["tables"] = _names(url, wanted)
    else:
        with watching() as watch, quietly():
            tables = files.tables_in(url, wanted)
        settings["files"] = {name: [x.identity() for x in own] for name, own in tables.items()}
        return build(root, "database", settings, lambda x: watch.call(executor, partial(work, x)))
    return build(root, "database", settings, lambda x: executor.call("ingest", partial(work, x)))


def catalog_of(copy: Artifact) -> list[Copied]:
    return [Copied(**table) for table in copy.facts["tables"]]


def database_file(url: str) -> File | None:
    """Return None for a folder of tables."""
    if url.startswith(("mysql", "mariadb", "mssql", "oracle", "sqlite:", "duckdb:")):
        raise InputError(
            "data.database takes no such URL.\n"
            "Give a SQLite or DuckDB file, a folder of exported tables, or postgresql://..."
        )
    file, *_ = find_files([url], "data.database")
    if file.path != file.system._strip_protocol(url) and not is_archive(url):
        return None
    if _engine(file):
        return file
    if is_archive(url):
        return None
    raise InputError(
        f"data.database: {file} is neither a SQLite nor a DuckDB file.\n"
        "Name one of those, or the folder that holds the tables."
    )


def _engine(file: File) -> str | None:
    start = file.read(0, 16)
    return "sqlite" if start == b"SQLite format 3\0" else "duckdb" if b"DUCK" in start else None


def _wanted(data: Data) -> Wanted:
    """What holds `data.labels.path` is no table of a folder."""
    named = {name for name, x in data.tables.items() if not x.skip} | {data.labels.table or ""}
    skipped = {name for name, x in data.tables.items() if x.skip}
    inside = (
        x.removeprefix(f"{data.database}/")
        for x in data.labels.path
        if x.startswith(f"{data.database}/")
    )
    skipped |= {files.table_of(x) for x in inside if not glob.has_magic(files.table_of(x))}
    return Wanted(tuple(sorted(named - {""} - skipped)), tuple(sorted(skipped)))


def _names(url: str, wanted: Wanted) -> list[str]:
    with _opened(url, wanted) as declared:
        return [table.name for table in declared]


def _digest(url: str, wanted: Wanted) -> str:
    from transgnn.ingest.database.servers import postgres_digest

    return postgres_digest(url, wanted)


def _opened(url: str, wanted: Wanted) -> AbstractContextManager[list[Declared]]:
    if not (is_server(url) or (file := database_file(url))):
        return files.folder_of_tables(url, wanted)
    if is_server(url):
        from transgnn.ingest.database.servers import postgres

        return postgres(url, wanted)
    assert file
    parent, _, name = url.rpartition("/")
    path = Path(url) if file.is_on_disk else Folder(parent).local(name)
    if _engine(file) == "duckdb":
        return files.duck(path, str(file), wanted)
    from transgnn.ingest.database.servers import sqlite

    return sqlite(path, str(file), wanted)


def _copy(url: str, wanted: Wanted, folder: Folder) -> Facts:
    with _opened(url, wanted) as declared:
        if not 0 < len(tables := [x for x in declared if x.columns]) <= MAX_NODE_TYPES:
            raise InputError(
                f"data.database: {url} has {len(tables):,} tables, but 1 to {MAX_NODE_TYPES} can "
                "be read.\nCorrect it, or leave some out with data.tables.NAME.skip=true."
            )
        return {"tables": [_copy_table(x, at, folder).model_dump() for at, x in enumerate(tables)]}


def _copy_table(table: Declared, at: int, folder: Folder) -> Copied:
    first, rows = next(table.batches), 0
    schema = pa.schema({f"c{place}": x.type for place, x in enumerate(first)})
    stats = [ColumnStats() for _ in first]
    with folder.writing(f"{at}.parquet") as path, pq.ParquetWriter(path, schema) as writer:
        for arrays in (x for x in chain([first], table.batches) if len(x[0])):
            writer.write_batch(pa.record_batch(arrays, schema))
            if (rows := rows + len(arrays[0])) > MAX_NODES:
                raise InputError(f"{table.place} has over {MAX_NODES:,} rows.\nUse the later ones.")
            for own, values in zip(stats, arrays, strict=True):
                if own.present < SAMPLED and values.null_count < len(values):
                    own.add(cells_of("", values.drop_null()[:SAMPLED], 0))
    columns = dict(zip(table.columns, map(_holds, stats, schema.types), strict=True))
    known = {name: getattr(table, name) for name in ("name", "place", "key", "references")}
    return Copied(at=at, rows=rows, columns=columns, **known)


def cells_of(name: str, values: pa.Array, first: int) -> Cells:
    return Cells(name, values, first + np.arange(len(values))).trimmed()


def _holds(stats: ColumnStats, kind: pa.DataType) -> Holds:
    if stats.holds == "numbers":
        return "numbers" if stats.has_fractions else "integers"
    if stats.present and stats.holds == "dates":
        return "dates"
    return "text" if kind == pa.string() else "other"


def batches_of(copy: Folder, table: Copied, names: list[str]) -> Iterator[list[Cells]]:
    """Their places are the rows' numbers."""
    with pq.ParquetFile(copy.local(f"{table.at}.parquet"), pre_buffer=False) as reader:
        first, size = 0, max(4 * files.BATCH_VALUES // max(len(names), 1), 1)
        for batch in reader.iter_batches(size, columns=list(map(table.sql, names))):
            yield [cells_of(name, batch[table.sql(name)], first) for name in names]
            first += len(batch)
