"""A file of features as a table of two columns: ids, and vectors or lists."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.errors import InputError
from transgnn.ingest.read.archives import Member
from transgnn.ingest.read.cells import Block, counted, is_list, mask
from transgnn.ingest.read.files import File
from transgnn.ingest.read.json_lines import as_array, read_json
from transgnn.ingest.read.parquet import BATCH_VALUES

if TYPE_CHECKING:
    from scipy import sparse

NAME = "features"
READ_BYTES, ID_BYTES = 2**25, 32  # at a time; roughly, of an id in memory

Matrix: TypeAlias = "np.ndarray | sparse.csr_array | StoredMatrix"


class Ids(Protocol):
    """Those of a node table's rows, which need not be in memory."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Any:
        """Return some of them, as `Ids`."""

    def cast(self, kind: pa.DataType, /) -> pa.Array: ...


@dataclass(frozen=True)
class StoredMatrix:
    """A `.npy` file of which only the rows at hand are read."""

    file: File
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """`rows` are in order."""
        size, found = self.shape[1] * self.dtype.itemsize, []
        for near in np.split(rows, np.flatnonzero(np.diff(rows * size // READ_BYTES)) + 1):
            start, stop = (self.offset + int(row) * size for row in (near[0], near[-1] + 1))
            values = np.frombuffer(self.file.read(start, stop), self.dtype).reshape(
                -1, self.shape[1]
            )
            found.append(values if len(values) == len(near) else values[near - near[0]])
        return np.concatenate(found)


@dataclass(frozen=True)
class MatrixTable:
    file: File
    ids: Ids | None  # None if they are the rows' numbers
    rows: np.ndarray | range  # of the file, one for each id
    values: "Matrix | pa.Array"  # a `StoredMatrix` has all the file's rows, and the others these
    names = ("id", NAME)

    @property
    def nbytes(self) -> int:
        values = self.values
        if isinstance(values, pa.Array):
            return values.nbytes
        if isinstance(values, np.ndarray | StoredMatrix):
            return len(self.rows) * (ID_BYTES + values.shape[1] * max(values.dtype.itemsize, 4))
        return len(self.rows) * ID_BYTES + 12 * values.nnz

    def cut(self, step: int) -> list["MatrixTable"]:
        """Return runs of rows that hold about `step` bytes."""
        count = max(len(self.rows) * step // max(self.nbytes, 1), 1)
        return [self._part(slice(at, at + count)) for at in range(0, len(self.rows), count)]

    def _part(self, chosen: slice) -> "MatrixTable":
        values = self.values if isinstance(self.values, StoredMatrix) else self.values[chosen]
        # A slice of Arrow's would be pickled with all that it is a slice of.
        ids = None if self.ids is None else _copied(self.ids[chosen])
        return MatrixTable(self.file, ids, self.rows[chosen], _copied(values))

    @property
    def holds_indices(self) -> bool:
        """Tell lists of active indices from vectors of numbers or of flags."""
        if not isinstance(self.values, pa.Array) or not is_list(self.values.type):
            return False
        if not pa.types.is_integer(self.values.type.value_type):
            return False
        lengths, low_high = pc.list_value_length(self.values), pc.min_max(self.values.flatten())
        is_flags = len(lengths.unique()) == 1 and low_high["max"].as_py() <= 1
        return low_high["min"].as_py() >= 0 and not is_flags

    def blocks(self, columns: Sequence[int]) -> Iterator[Block]:
        is_dense = isinstance(self.values, np.ndarray | StoredMatrix)
        step = max(BATCH_VALUES // max(self.values.shape[1] if is_dense else 64, 1), 1)
        ids = None if self.ids is None or 0 not in columns else self.ids.cast(pa.string())
        for start in range(0, len(self.rows), step):
            rows = self.rows[own := slice(start, start + step)]
            rows = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
            values = (
                self.values[rows] if isinstance(self.values, StoredMatrix) else self.values[own]
            )
            cells = [
                pa.array(rows) if ids is None else ids[own],
                values if isinstance(values, pa.Array) else as_cells(values),
            ]
            done = self.file.size * (start + len(rows)) // len(self.rows)
            yield Block([cells[at] for at in columns], rows, done)

    def place(self, row: int) -> str:
        return f"{self.file}, {'entry' if isinstance(self.values, pa.Array) else 'row'} {row + 1}"


def as_cells(matrix: "np.ndarray | sparse.csr_array") -> pa.Array:
    """Return the rows as vectors, or if they are sparse as maps from an index to a value."""
    if isinstance(matrix, np.ndarray):
        kind = np.promote_types(matrix.dtype, np.float32).newbyteorder("=")
        return pa.FixedSizeListArray.from_arrays(
            np.asarray(matrix, kind).reshape(-1), matrix.shape[1]
        )
    parts = (matrix.indptr.astype(np.int32), matrix.indices, matrix.data.astype(np.float64))
    return pa.MapArray.from_arrays(*parts)


def _copied(values: Any) -> Any:
    return pa.concat_arrays([values]) if isinstance(values, pa.Array) else values


def open_matrix(file: File, ids: Ids | None, chosen: np.ndarray | None) -> MatrixTable:
    """`ids` are those of the node table's rows, if there is one. `chosen` marks some of them."""
    with file.open() as stream:
        start = stream.read(6)
    own = ids if ids is None or chosen is None else ids.cast(pa.string()).filter(chosen)
    if start != b"\x93NUMPY" and not start.startswith(b"PK"):
        keys, lists = _read_json(file)
        wanted = np.ones(len(keys), bool)
        if own is not None and chosen is not None:
            wanted = mask(pc.is_in(keys, own.cast(keys.type)))
        return MatrixTable(file, keys.filter(wanted), np.flatnonzero(wanted), lists.filter(wanted))
    matrix = _read_matrix(file, is_sparse=start.startswith(b"PK"))
    if ids is not None and matrix.shape[0] != len(ids):
        raise InputError(
            f"{file} has {counted(matrix.shape[0], 'row')}, but its node table has {len(ids):,}.\n"
            "Give it a row for each of the table's, in the same order."
        )
    if chosen is None:
        return MatrixTable(file, own, range(matrix.shape[0]), matrix)
    rows = np.flatnonzero(chosen)
    return MatrixTable(
        file, own, rows, matrix if isinstance(matrix, StoredMatrix) else matrix[rows]
    )


def _stored(file: File, stream: IO[bytes]) -> StoredMatrix | None:
    """Return None unless the file is whole, and its rows can be read one by one."""
    if isinstance(file, Member) or np.lib.format.read_magic(stream) != (1, 0):
        return None
    shape, is_by_column, dtype = np.lib.format.read_array_header_1_0(stream)
    is_whole = stream.tell() + math.prod(shape) * dtype.itemsize <= file.size
    if is_by_column or not is_whole or dtype.hasobject or len(shape) != 2:
        return None
    return StoredMatrix(file, stream.tell(), shape, dtype)


def _read_matrix(file: File, is_sparse: bool) -> Matrix:
    with file.open(seekable=True) as stream:
        try:
            if is_sparse:
                from scipy import sparse

                matrix = sparse.csr_array(sparse.load_npz(stream))
                matrix.check_format()
            elif stored := _stored(file, stream):
                matrix = stored
            elif file.is_on_disk:
                matrix = np.load(file.path, mmap_mode="r", allow_pickle=False)
            else:
                stream.seek(0)
                matrix = np.load(stream, allow_pickle=False)
        except (ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{file} is cut off, or is not one matrix of numbers ({error}).\n"
                "Save it with numpy.save or scipy.sparse.save_npz."
            ) from None
    matrix = matrix.reshape(-1, 1) if len(matrix.shape) == 1 else matrix
    if len(matrix.shape) != 2 or matrix.dtype.kind not in "biuf" or not matrix.shape[1]:
        raise InputError(
            f"{file} holds {matrix.dtype} in the shape {matrix.shape}.\n"
            "Save numbers, with a row for each node and a column for each feature."
        )
    return matrix


def _read_json(file: File) -> tuple[pa.Array, pa.Array]:
    form = 'Write it as {"id": [3, 17], ...}, or give a .npy or sparse .npz file.'
    pairs = read_json(file, form, object_pairs_hook=tuple)  # which keeps a repeated id
    if not (pairs and isinstance(pairs, tuple)):
        raise InputError(f"{file} is not a JSON object with an entry for each node.\n{form}")
    for key, value in pairs:
        if not isinstance(value, list | None):
            raise InputError(f'{file}: the entry of "{key}" is not a list.\n{form}')
    return pa.array([key for key, _ in pairs]), as_array([value for _, value in pairs])
