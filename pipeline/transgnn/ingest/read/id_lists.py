"""Read a list of ids that only has to match some nodes."""

from dataclasses import replace

from transgnn.ingest.read.cells import as_text
from transgnn.ingest.read.files import find_files
from transgnn.ingest.read.layout import fold
from transgnn.ingest.read.tables import Tables, is_named, open_tables, used
from transgnn.ingest.read.text import TextTable


def ids_in(path: str, setting: str) -> list[str]:
    """Return the column `id`, or else the first. A header is one more id, which matches nothing."""
    opened = open_tables(find_files([path], setting), [])
    columns = [
        sorted(used(x), key=lambda at: (fold(x.names[at]) != "id", not is_named(x.names[at])))[:1]
        or [0]
        for x in opened
    ]
    opened = [replace(x, has_header=False) if isinstance(x, TextTable) else x for x in opened]
    batches = Tables(opened, columns, ["id"]).batches("reading ids")
    return [
        x for [cells] in batches for x in as_text(cells.trimmed(), "an id").drop_null().to_pylist()
    ]
