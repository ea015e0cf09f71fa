"""Read a DuckDB file, or a folder in which each file or subfolder is a table."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from transgnn.errors import InputError
from transgnn.ingest.database.catalog import BATCH_VALUES, Declared, Reference, Wanted, lookup
from transgnn.ingest.read.cells import listed
from transgnn.ingest.read.file import File
from transgnn.ingest.read.files import find_files
from transgnn.ingest.read.tables import Tables, find_column, is_named, open_tables, used
from transgnn.monitor.progress import say

OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}
SUFFIXES = re.compile(
    r"(\.(csv|tsv|txt|parquet|pq|jsonl?|ndjson|gz|gzip|zst|bz2|xz|lz4|snappy|zip))+$", re.IGNORECASE
)
NUMBERING = re.compile(r"[\W_]|[0-9a-f]*[0-9][0-9a-f]*|\b[0-9a-f]{4,}\b")
KEPT = re.compile(r"U?(TINY|SMALL|BIG)?INT(EGER)?|BOOLEAN|FLOAT|DOUBLE|DATE|TIMESTAMP.*|BLOB|.*\]")
HERE = "database_name = current_database() AND schema_name = current_schema()"


@contextmanager
def duck(path: Path, shown: str, wanted: Wanted) -> Iterator[list[Declared]]:
    import duckdb

    settings: dict[str, Any] = OFFLINE | {"enable_external_access": False, "memory_limit": "1GB"}
    try:
        with duckdb.connect(path, read_only=True, config=settings) as connection:
            names = [
                [x for (x,) in connection.sql(f"SELECT {x}_name {y} WHERE {HERE}").fetchall()]
                for x, y in (("table", "FROM duckdb_tables"), ("view", "FROM duckdb_views"))
            ]
            yield [_duck_table(connection, name, shown) for name in wanted.among(*names)]
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0].rstrip(".:")
        raise InputError(
            f"data.database: {shown} cannot be read ({cause}).\n"
            "Close any program that writes to it, or copy it again."
        ) from None


def _duck_table(connection: Any, name: str, shown: str) -> Declared:
    def about(columns: str, source: str) -> list[Any]:
        query = f"SELECT {columns} FROM {source}() WHERE {HERE} AND table_name = ?"
        return connection.execute(query, [name]).fetchall()

    types = dict(about("column_name, data_type", "duckdb_columns"))
    facts = "constraint_type, constraint_column_names, referenced_table, referenced_column_names"
    constraints = about(facts, "duckdb_constraints")

    def batches() -> Iterator[list[pa.Array]]:
        selected = (
            f"#{at}" if KEPT.fullmatch(x) else f"#{at}::VARCHAR"
            for at, x in enumerate(types.values(), 1)
        )
        quoted = name.replace('"', '""')
        rows = connection.sql(f'SELECT {", ".join(selected)} FROM "{quoted}"')
        reader = rows.to_arrow_reader(max(BATCH_VALUES // len(types), 1))
        yield [pa.array([], kind) for kind in reader.schema.types]
        yield from (batch.columns for batch in reader)

    key: list[str] = next((x[1] for x in constraints if x[0] == "PRIMARY KEY"), [])
    references = [
        Reference(columns=columns, table=table, targets=targets)
        for kind, columns, table, targets in constraints
        if kind == "FOREIGN KEY"
    ]
    return Declared(name, f'{shown}, table "{name}"', list(types), batches(), key, references)


def table_of(inner: str) -> str:
    """Return the table that a path within the folder belongs to."""
    return SUFFIXES.sub("", inner.split("/")[0])


def tables_in(url: str, wanted: Wanted) -> dict[str, list[File]]:
    """A subfolder is a table if its files are numbered like parts, or if the config names it."""
    entries, stems = defaultdict[str, dict[str, None]](dict), defaultdict(set)
    for file in find_files([url], "data.database"):
        entry = file.path.removeprefix(file.system._strip_protocol(url)).lstrip("/").split("/")[0]
        entries[table_of(entry)][entry] = None
        stems[table_of(entry)].add(NUMBERING.sub("", table_of(file.name)))
    found, mixed = {}, [name for name in entries if len(stems[name]) > 1]
    for name in wanted.among(entries.keys() - mixed, mixed):
        if len(entries[name]) > 1:
            raise InputError(
                f'data.database: {listed([*entries[name]])} are all the table "{name}".\n'
                "Keep one, or put them in a folder of that name."
            )
        found[name] = find_files([f"{url}/{x}" for x in entries[name]], "data.database")
    if passed := [x for x in mixed if x not in found and not lookup(x, wanted.skipped)]:
        say(f"data.database: passed over {listed(passed)}, whose files seem to be several tables")
    return found


@contextmanager
def folder_of_tables(url: str, wanted: Wanted) -> Iterator[list[Declared]]:
    yield [_file_table(name, files) for name, files in tables_in(url, wanted).items()]


def _file_table(name: str, files: list[File]) -> Declared:
    first, *_ = opened = open_tables(files, [])
    names = [first.names[at] for at in used(first) if is_named(first.names[at])]
    if not names:
        raise InputError(
            f"{first.file} has no named column.\nAdd a header, or set data.tables.{name}.skip=true."
        )
    columns = [[find_column(x, y, f"as {first.file} has") for y in names] for x in opened]
    tables = Tables(opened, columns, names)

    def batches() -> Iterator[list[pa.Array]]:
        tables.mention_titles()
        kinds: list[pa.DataType] = []
        for batch in tables.batches(f"reading {name}"):
            arrays = [cells.trimmed().values for cells in batch]
            kinds = kinds or [pa.string() if x.type == pa.null() else x.type for x in arrays]
            try:
                yield [x.cast(kind) for x, kind in zip(arrays, kinds, strict=True)]
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise InputError(
                    f"{tables.place(int(batch[0].places[0]))}: a column has another type than in "
                    f"{first.file} ({error}).\nWrite all of a table's files alike."
                ) from None
        yield [pa.array([], kind) for kind in kinds or [pa.string()] * len(names)]

    return Declared(name, str(tables), names, batches())
