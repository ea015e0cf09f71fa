"""Read a Parquet file in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from transgnn.ingest.read.cells import Block
from transgnn.ingest.read.file import File
from transgnn.ingest.read.pandas_index import PandasIndex
from transgnn.ingest.read.spark_vectors import MAX_DENSE, is_spark_vector, spark_vectors

BATCH_VALUES = 2**21


@dataclass(frozen=True)
class ParquetTable:
    file: File
    names: list[str]
    index: PandasIndex
    group_bytes: Sequence[int] = ()  # of each row group that is read, unpacked
    groups: range | None = None  # those that are read, if not all

    @classmethod
    def open(cls, file: File) -> "ParquetTable":
        with file.open(seekable=True) as stream:
            reader = pq.ParquetFile(stream)
            index = PandasIndex.of(file, reader.schema_arrow, reader.metadata.num_rows)
            groups = map(reader.metadata.row_group, range(reader.num_row_groups))
            sizes = [_unpacked(group) for group in groups]
        return cls(file, [*index.schema.names, *index.ranges], index, sizes)

    @property
    def nbytes(self) -> int:
        return sum(self.group_bytes)

    def cut(self, step: int) -> list["ParquetTable"]:
        """Return runs of row groups that hold about `step` bytes."""
        sizes = np.array(self.group_bytes, np.int64)
        starts = np.unique((sizes.cumsum() - sizes) // step, return_index=True)[1].tolist()
        if len(starts) < 2:
            return [self]
        runs = map(range, starts, [*starts[1:], len(sizes)])
        return [replace(self, group_bytes=sizes[x].tolist(), groups=x) for x in runs]

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        names, ranges = [self.names[at] for at in columns], self.index.ranges
        stored = [name for name in names if name not in ranges]
        with self.file.open(seekable=True) as stream:
            reader = _reader(stream, stored)
            rows, total, step = 0, reader.metadata.num_rows, _batch_rows(reader.metadata)
            if any(map(is_spark_vector, self.index.schema.types)):
                step = min(step, BATCH_VALUES // MAX_DENSE)
            if self.groups:
                rows = sum(reader.metadata.row_group(x).num_rows for x in range(self.groups.start))
            for batch in reader.iter_batches(step, self.groups, stored or self.names[:1]):
                numbers = np.arange(rows, rows + len(batch))
                cells = [
                    pa.array(ranges[name].start + ranges[name].step * numbers)
                    if name in ranges
                    else _plain(batch[name], f'{self.file}: column "{name}"')
                    for name in names
                ]
                rows += len(batch)
                yield Block(cells, numbers, self.file.size * rows // total)

    def place(self, row: int) -> str:
        return f"{self.file}, row {row + 1}"


def _reader(stream: IO[bytes], names: list[str]) -> pq.ParquetFile:
    """Spark's INT96 times are read in nanoseconds, unless one would then wrap around."""
    opened = partial(pq.ParquetFile, stream, buffer_size=2**16, pre_buffer=False)
    reader = opened()
    times = {x.path for x in reader.schema if x.physical_type == "INT96"}.intersection(names)
    if times:
        coarse = opened(coerce_int96_timestamp_unit="us")
        for batch in coarse.iter_batches(columns=list(times)):
            farthest = (pc.max(pc.abs(x.cast(pa.int64()))).as_py() or 0 for x in batch.columns)
            if max(farthest) >= 2**63 // 1000:
                return coarse
    return reader


def _unpacked(group: pq.RowGroupMetaData) -> int:
    """Values that repeat take next to no bytes in the file."""
    values = sum(group.column(at).num_values for at in range(group.num_columns))
    return max(group.total_byte_size, 4 * values)


def _batch_rows(metadata: pq.FileMetaData) -> int:
    """Return how many rows make a batch of bounded size, however long their vectors are."""
    if not metadata.num_row_groups:
        return 1
    group = metadata.row_group(0)
    values = sum(group.column(at).num_values for at in range(group.num_columns))
    return int(np.clip(BATCH_VALUES * group.num_rows // max(values, 1), 16, 2**18))


def _plain(column: pa.Array, place: str) -> pa.Array:
    """Return the column in the one form in which the rest of ingest knows its kind of value."""
    if isinstance(column, pa.ExtensionArray):
        if column.type.extension_name == "arrow.uuid":
            return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
        column = column.storage
    if is_spark_vector(column.type):
        return spark_vectors(column, place)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type):
        return column.cast(pa.string())
    return column
