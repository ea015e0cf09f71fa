"""Read a Parquet file in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.ingest.read.cells import Block
from transgnn.ingest.read.files import File

BATCH_VALUES = 2**21


@dataclass(frozen=True)
class ParquetTable:
    file: File
    names: list[str]

    @classmethod
    def open(cls, file: File) -> "ParquetTable":
        with file.open() as stream:
            return cls(file, pq.read_schema(stream).names)

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        names = [self.names[at] for at in columns]
        size = self.file.size
        with self.file.open() as stream:
            reader = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
            rows, total = 0, reader.metadata.num_rows
            for batch in reader.iter_batches(_batch_rows(reader.metadata), columns=names):
                cells = [_plain(batch[name]) for name in names]
                numbers = np.arange(rows, rows + len(batch))
                rows += len(batch)
                yield Block(cells, numbers, size * rows // total)

    def place(self, row: int) -> str:
        return f"{self.file}, row {row + 1}"


def _batch_rows(metadata: pq.FileMetaData) -> int:
    """Return how many rows make a batch of bounded size, however long their vectors are."""
    if not metadata.num_row_groups:
        return 1
    group = metadata.row_group(0)
    values = sum(group.column(at).num_values for at in range(group.num_columns))
    return int(np.clip(BATCH_VALUES * group.num_rows // max(values, 1), 16, 2**18))


def _plain(column: pa.Array) -> pa.Array:
    """Return the column in the one form in which the rest of ingest knows its kind of value."""
    if isinstance(column, pa.ExtensionArray):
        if column.type.extension_name == "arrow.uuid":
            return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type):
        return column.cast(pa.string())
    return column
