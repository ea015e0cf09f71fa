"""A real PostgreSQL server on this machine, from the PATH, from Debian or from `.conda/`."""

import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from cluster.processes import free_ports, wait_until

FOLDERS = [
    Path(__file__).parents[2] / ".conda/postgresql/bin",
    *Path("/usr/lib").glob("postgresql/*/bin"),
]
# It refuses to run as root.
AS_A_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] * (os.getuid() == 0)


@contextmanager
def postgres_server(folder):
    """Yield its URL and its password, which this process's environment gets."""
    psycopg = pytest.importorskip("psycopg")
    found = shutil.which("initdb", path=os.pathsep.join([*map(str, FOLDERS), os.environ["PATH"]]))
    programs = Path(found or pytest.skip("PostgreSQL is not installed")).parent
    (folder / "password").write_text(password := secrets.token_hex(12))
    options = ["-U", "owner", "-A", "scram-sha-256", "--pwfile", folder / "password", "-E", "UTF8"]
    create = [
        *AS_A_USER,
        programs / "initdb",
        "--no-sync",
        "--no-locale",
        *options,
        folder / "data",
    ]
    subprocess.run(create, check=True, capture_output=True)
    [port] = free_ports(1)
    url = f"postgresql://owner@127.0.0.1:{port}/postgres"
    serve = [
        *AS_A_USER,
        programs / "postgres",
        "-D",
        folder / "data",
        "-F",
        "-k",
        "",
        "-p",
        str(port),
    ]
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        patch.setenv("PGPASSWORD", password)
        server = subprocess.Popen([*serve, "-h", "127.0.0.1"], stdout=log, stderr=log)

        def answers():
            assert server.poll() is None, (folder / "log").read_text()
            try:
                psycopg.connect(url).close()
            except psycopg.OperationalError:
                return False
            return True

        try:
            wait_until(answers)
            yield url, password
        finally:
            server.send_signal(2)
            server.wait()


def load(url, sqlite_path, schema):
    """Copy a SQLite file's tables and keys into a schema, and return the URL that reads that."""
    import sqlalchemy as sa

    source, tables = sa.create_engine(f"sqlite:///{sqlite_path}"), sa.MetaData()
    target = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    tables.reflect(source)
    with source.connect() as reading, target.begin() as writing:
        rows = {x: reading.execute(x.select()).mappings().all() for x in tables.sorted_tables}
        writing.exec_driver_sql(f"CREATE SCHEMA {schema}; SET search_path = {schema}")
        for table in rows:
            table.indexes.clear()
            for column in table.columns:
                generic = column.type.as_generic()
                wider = {sa.Unicode: sa.Text(), sa.Float: sa.Double()}
                column.type = wider.get(type(generic), generic)
        tables.create_all(writing)
        for table, own in rows.items():
            writing.execute(table.insert(), own)
    source.dispose()
    target.dispose()
    return f"{url}?options=-csearch_path%3D{schema}"
