"""Read SQLite and PostgreSQL through SQLAlchemy, in one transaction that cannot write."""

import sqlite3
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from transgnn.errors import InputError
from transgnn.ingest.database.catalog import BATCH_VALUES, Declared, Reference, Wanted
from transgnn.storage.artifact import fingerprint

Selected = tuple[Any, pa.DataType]  # an expression, and what it gives
Select = Callable[[sa.Connection, Any, dict[str, Any], set[str]], list[Selected]]
CONNECT_SECONDS = 20
FETCHED = 400  # rows; with many more alive, the garbage collector takes most of the time
TO_CONNECT = "Check the address and the role. A password is taken from PGPASSWORD or ~/.pgpass."


@contextmanager
def sqlite(path: Path, shown: str, wanted: Wanted) -> Iterator[list[Declared]]:
    def connect() -> sqlite3.Connection:
        return sqlite3.connect(f"{path.as_uri()}?mode=ro", CONNECT_SECONDS, uri=True)

    engine = sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)
    with _explaining(shown, "Copy or export it again."), engine.connect() as connection:
        connection.exec_driver_sql("BEGIN")
        listed = connection.exec_driver_sql("PRAGMA table_list")
        inner = {x.name for x in listed if x.type in ("shadow", "virtual")}
        yield _declared(connection, shown, wanted, inner, _by_values)


@contextmanager
def postgres(url: str, wanted: Wanted) -> Iterator[list[Declared]]:
    with _connected(url) as connection:
        yield _declared(connection, url, wanted, _partitions(connection), _by_types)


def postgres_digest(url: str, wanted: Wanted) -> str:
    """The server hashes the rows, so a database that has not changed is not sent again."""
    found = {}
    with _connected(url) as connection:
        for x in _declared(connection, url, wanted, _partitions(connection), _by_types):
            row = sa.cast(sa.literal_column("ROW(t.*)"), sa.Text)
            sums = sa.select(sa.func.count(), sa.func.sum(sa.func.hashtextextended(row, 0)))
            content = connection.execute(sums.select_from(_table(x.name).alias("t"))).one()
            found[x.name] = repr((tuple(content), x.columns, x.key, x.references))
    return fingerprint(found)


@contextmanager
def _connected(url: str) -> Iterator[sa.Connection]:
    try:
        import psycopg
    except ImportError:
        raise InputError(
            "data.database: PostgreSQL needs psycopg.\n"
            'Install it with pip install "transgnn-pipeline[postgres]".'
        ) from None
    engine = sa.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(
            "postgresql://" + url.partition("://")[2], connect_timeout=CONNECT_SECONDS
        ),
        poolclass=sa.NullPool,
        isolation_level="REPEATABLE READ",
        execution_options={"postgresql_readonly": True},
    )
    with _explaining(url, TO_CONNECT), engine.connect() as connection:
        connection.exec_driver_sql("SET LOCAL TimeZone = 'UTC'")
        yield connection


@contextmanager
def _explaining(shown: str, cure: str) -> Iterator[None]:
    try:
        yield
    except (sa.exc.DBAPIError, sqlite3.Error) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".:")
        if "permission denied" in cause:
            cure = "Grant SELECT on it, or set data.tables.NAME.skip=true."
        raise InputError(f"data.database: {shown} cannot be read ({cause}).\n{cure}") from None


def _partitions(connection: sa.Connection) -> set[str]:
    """Their rows are read through the table that they are a part of."""
    query = "SELECT relname FROM pg_class WHERE relispartition AND pg_table_is_visible(oid)"
    return set(connection.exec_driver_sql(query).scalars())


def _table(name: str) -> Any:
    return sa.table(sa.quoted_name(name, quote=True))


def _declared(
    connection: sa.Connection, shown: str, wanted: Wanted, inner: set[str], select: Select
) -> list[Declared]:
    schema, found = sa.inspect(connection), []
    views = schema.get_view_names()
    if connection.dialect.name == "postgresql":
        views += schema.get_materialized_view_names()
    for name in wanted.among(set(schema.get_table_names()) - inner, views):
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # of odd types
            types = {x["name"]: x["type"] for x in schema.get_columns(name)}
            key = schema.get_pk_constraint(name)["constrained_columns"]
            references = [
                Reference(
                    columns=x["constrained_columns"],
                    table=x["referred_table"],
                    targets=x["referred_columns"],
                )
                for x in schema.get_foreign_keys(name)
                if not x["referred_schema"]
            ]
        keys = {*key, *(column for x in references for column in x.columns)}
        rows = _batches(connection, _table(name), types, keys, select)
        found.append(Declared(name, f'{shown}, table "{name}"', [*types], rows, key, references))
    return found


def _batches(
    connection: sa.Connection, table: Any, types: dict[str, Any], keys: set[str], select: Select
) -> Iterator[list[pa.Array]]:
    expressions, kinds = zip(*select(connection, table, types, keys), strict=True)
    labelled = (x.label(f"c{at}") for at, x in enumerate(expressions))
    yield [pa.array([], kind) for kind in kinds]
    query = sa.select(*labelled).select_from(table)
    fetched = connection.execute(query, execution_options={"yield_per": FETCHED}).partitions()
    pieces = (list(map(pa.array, zip(*rows, strict=True), kinds)) for rows in fetched)
    while some := list(islice(pieces, max(BATCH_VALUES // len(kinds) // FETCHED, 1))):
        yield list(map(pa.concat_arrays, zip(*some, strict=True)))


def _column(name: str) -> Any:
    return sa.column(sa.quoted_name(name, quote=True))


def _by_values(
    connection: sa.Connection, table: Any, types: dict[str, Any], keys: set[str]
) -> list[Selected]:
    """A column of SQLite may hold anything. Its greatest value has the most general type."""
    columns = list(map(_column, types))

    def of_each(expression: Callable[[Any], Any]) -> Any:
        return connection.execute(sa.select(*map(expression, columns)).select_from(table)).one()

    greatest = of_each(lambda x: sa.func.typeof(sa.func.max(x)))
    has_reals = of_each(lambda x: sa.func.max(sa.func.typeof(x) == "real"))
    forms = {"blob": (sa.LargeBinary, pa.binary()), "text": (sa.Text, pa.string())}
    found = []
    for column, kind, is_real in zip(columns, greatest, has_reals, strict=True):
        form, gives = forms.get(kind) or (
            (sa.REAL, pa.float64()) if is_real else (None, pa.int64())
        )
        found.append((sa.cast(column, form) if form else column, gives))
    return found


def _by_types(
    connection: sa.Connection, table: Any, types: dict[str, Any], keys: set[str]
) -> list[Selected]:
    """What has no plain counterpart is read as its text, as from a CSV file."""

    def selected(name: str, kind: Any) -> Selected:
        column = _column(name)
        plain = {sa.Integer: pa.int64(), sa.Boolean: pa.bool_(), sa.LargeBinary: pa.binary()}
        for gives in (gives for form, gives in plain.items() if isinstance(kind, form)):
            return column, gives
        is_exact = name in keys or getattr(kind, "scale", None) == 0
        if isinstance(kind, sa.Numeric | sa.Float) and not is_exact:
            return sa.cast(column, sa.Double), pa.float64()
        if isinstance(kind, sa.DateTime | sa.Date):
            finite = sa.case((sa.func.isfinite(column), sa.cast(column, sa.DateTime)))
            return finite, pa.timestamp("us")
        written = sa.func.to_json(column) if isinstance(kind, sa.ARRAY) else column
        return sa.cast(written, sa.Text), pa.string()

    return [selected(*x) for x in types.items()]
