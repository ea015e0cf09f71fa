"""Copy the values of dense columns to scratch, in the order of the nodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

import numpy as np

from transgnn.errors import RunError
from transgnn.execution.shards import ranges
from transgnn.graph.columns import FeatureColumn
from transgnn.ingest.columns.choice import check_width
from transgnn.ingest.columns.numbers import Notation
from transgnn.ingest.columns.packing import Packed, pack, side_by_side
from transgnn.ingest.columns.sentences import ARRAY
from transgnn.ingest.columns.transform import DenseTransform, Reading
from transgnn.ingest.nodes.lots import NUMBERS, Column, Lot
from transgnn.ingest.nodes.shuffle import Arranged, Parcel, Route, arrange
from transgnn.ingest.read.cells import Faults, counted, listed
from transgnn.ingest.workers import Workers
from transgnn.monitor.progress import say
from transgnn.storage.folder import Folder
from transgnn.storage.space import free_bytes, size_text
from transgnn.storage.spread import spread

Result = TypeVar("Result")
CHUNK_VALUES = 2**21  # sums are taken chunk by chunk, so stored fits depend on it


def spans(columns: list[FeatureColumn]) -> list[slice]:
    """Return each column's place among their features."""
    stops = accumulate(column.width for column in columns)
    return [slice(stop - column.width, stop) for column, stop in zip(columns, stops, strict=True)]


def _chunk_rows(width: int) -> int:
    return max(CHUNK_VALUES // max(width, 1), 1)


@dataclass(frozen=True)
class GivenFeatures:
    """The features before scaling: float64 [nodes, width] in scratch, NaN where empty."""

    rows: Arranged | None  # None without a feature
    shape: tuple[int, int]
    extremes: np.ndarray  # [2, width]: each feature's least and greatest value, or NaN

    def __getitem__(self, nodes: range) -> np.ndarray:
        return self.rows[nodes] if self.rows else np.empty((len(nodes), 0))

    def each(
        self, workers: Workers, work: Callable[[range, np.ndarray], Result]
    ) -> Iterator[Result]:
        """Yield what `work` makes of each chunk's nodes and values, in order."""
        task = partial(self._of_chunks, work, _chunk_rows(self.shape[1]))
        every = self.rows.route.ranges if self.rows else []
        for results in workers.each("fitting features", task, every):
            yield from results

    def _of_chunks(
        self, work: Callable[[range, np.ndarray], Result], step: int, nodes: range
    ) -> list[Result]:
        return [work(chunk, self[chunk]) for chunk in ranges(nodes, step)]


def read_dense(
    workers: Workers,
    lots: Sequence[Lot],
    num_nodes: int,
    transforms: dict[int, DenseTransform],
    notation: Notation,
    embeddings: Mapping[str, Folder],
    faults: Faults,
) -> GivenFeatures:
    """`transforms` are by the position of their columns."""
    columns = [transform.column for transform in transforms.values()]
    check_width(width := sum(column.width for column in columns))
    empty, extremes = np.zeros(width, np.int64), np.full((2, width), np.nan)
    if not columns:
        return GivenFeatures(None, (num_nodes, 0), extremes)
    route = Route.of(lots[0].folder / "given", num_nodes, width, _chunk_rows(width))
    _check_room(workers.scratch, num_nodes * width, lots)
    for at, transform in transforms.items():
        transform.prepare(Column(workers, lots, at))
    task, sent = partial(_send, route, transforms, notation, embeddings), []
    for lot, found in zip(lots, workers.each("reading features", task, lots), strict=True):
        sent.append(found.parcel)
        faults.merge(found.faults)
        empty += found.empty
        for pick, extreme, own in zip((np.fmin, np.fmax), extremes, found.extremes, strict=True):
            pick(extreme, own, out=extreme)
        if lot.numbered:
            (lot.folder / NUMBERS).remove(lot.name)
    faults.refuse()
    if empty.any():
        names = [x.name for x, at in zip(columns, spans(columns), strict=True) if empty[at].any()]
        say(f"filled in {counted(int(empty.sum()), 'empty value')} in {listed(names)}")
    # A repeated row's embedding may differ from the first one's by rounding.
    compared = np.repeat(
        [not x.is_embedded for x in transforms.values()], [x.width for x in columns]
    )
    rows = arrange(workers, route, lots, sent, np.full(width, np.nan), compared)
    return GivenFeatures(rows, (num_nodes, width), extremes)


@dataclass(frozen=True)
class _Sent:
    parcel: Parcel
    faults: Faults
    empty: np.ndarray
    extremes: np.ndarray


def _send(
    route: Route,
    transforms: dict[int, DenseTransform],
    notation: Notation,
    embeddings: Mapping[str, Folder],
    lot: Lot,
) -> _Sent:
    places = dict(zip(transforms, spans([x.column for x in transforms.values()]), strict=True))
    numbered = [at for at in lot.numbered if at in transforms]
    others = {at: transforms[at] for at in sorted(transforms.keys() - set(numbered))}
    faults, rows = Faults(), slice(lot.first, lot.first + len(lot))
    own = {name: spread(folder, ARRAY)[rows] for name, folder in embeddings.items()}
    applied = pack(_applied(lot, others, Reading(faults, notation, own, slice(0))))
    features = [x for at in others for x in range(places[at].start, places[at].stop)]
    parts = [(lot.numbers(numbered), [places[at].start for at in numbered]), (applied, features)]
    packed = side_by_side(parts, len(lot))
    values = packed.values
    extremes = Packed(np.array([np.fmin.reduce(values), np.fmax.reduce(values)]), packed.scale)
    is_empty = np.isnan(values)
    empty = is_empty.sum(axis=0) if is_empty.any() else np.zeros(values.shape[1], np.int64)
    return _Sent(route.send_rows(lot, packed), faults, empty, extremes.unpacked())


def _applied(lot: Lot, transforms: dict[int, DenseTransform], reading: Reading) -> np.ndarray:
    places, start = spans([transform.column for transform in transforms.values()]), 0
    width = places[-1].stop if places else 0
    block = np.empty((len(lot), width), order="F" if 2 * len(places) > width else "C")
    for batch in lot.batches(list(transforms)) if transforms else ():
        rows = slice(start, start := start + len(batch[0].places))
        for transform, place, cells in zip(transforms.values(), places, batch, strict=True):
            block[rows, place] = transform.apply(cells, reading.of(rows))
    return block


def _check_room(scratch: Folder, values: int, lots: Sequence[Lot]) -> None:
    """They take 4 bytes each at the least, and a part of them is there twice."""
    needed = 5 * values - 4 * sum(len(lot) * len(lot.numbered) for lot in lots)
    if not scratch.is_remote and needed > (free := free_bytes(Path(scratch.url))):
        raise RunError(
            f"reading the features needs {size_text(needed)} in {scratch}, which has "
            f"{size_text(free)} free.\nSet TMPDIR to a folder on a larger disk."
        )
