"""Read the weights and times of edges."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from transgnn.config.data import Table as Settings
from transgnn.ingest.columns.dates import Calendar, is_time, read_times, split_nanoseconds
from transgnn.ingest.columns.numbers import LARGEST, is_numeric, read_numbers
from transgnn.ingest.columns.stats import ColumnStats, find_notation
from transgnn.ingest.columns.time_units import SECONDS, units_of
from transgnn.ingest.edges.chunks import Columns
from transgnn.ingest.edges.ends import afresh
from transgnn.ingest.edges.files import EdgeFiles
from transgnn.ingest.edges.weights import rounded
from transgnn.ingest.read.cells import Cells, Faults, fault, mask
from transgnn.ingest.read.parquet import ParquetTable
from transgnn.ingest.read.pieces import Piece, read_pieces
from transgnn.ingest.read.tables import Table
from transgnn.ingest.workers import Workers
from transgnn.monitor.progress import holding_back, warn

LARGEST_WEIGHT = 1e290  # so that their sum is finite


@dataclass
class Values:
    settings: Settings
    stats: dict[str, ColumnStats]  # for the roles that the table has
    has_dates: bool = False
    units: set[int] = field(default_factory=set)  # those that the times look like
    heaviest: dict[int, tuple[float, int]] = field(default_factory=dict)  # by type, with its place

    def for_a_task(self) -> "Values":
        return Values(self.settings, self.stats)

    def merge(self, later: "Values", types: np.ndarray) -> None:
        """`types` are the numbers here of its own edge types."""
        self.has_dates |= later.has_dates
        self.units |= later.units
        for kind, found in later.heaviest.items():
            self._keep(int(types[kind]), *found)

    def weights(self, cells: Cells, faults: Faults) -> np.ndarray:
        """Return NaN where a cell is empty."""
        cure = "Correct it, or leave the cell empty."
        weights = self._numbers("weight", cells, faults, cure, LARGEST_WEIGHT)
        cure = "Give such edges a type of their own with data.edges.type_column, and no sign."
        is_negative = (weights < 0) & (weights >= -LARGEST_WEIGHT)
        faults.note(cells, is_negative, "but a weight cannot be negative", cure)
        return rounded(weights.clip(-1, LARGEST_WEIGHT))

    def note_heaviest(self, edges: Columns, places: np.ndarray) -> None:
        """Keep each type's greatest weight, and where it first is."""
        types, weights = edges["type"], edges["weight"]
        most = np.zeros(types.max(initial=0) + 1)
        np.maximum.at(most, types, np.nan_to_num(weights))
        rows = np.flatnonzero(weights == most[types])
        for row in rows[np.unique(types[rows], return_index=True)[1]]:
            self._keep(int(types[row]), float(weights[row]), int(places[row]))

    def _keep(self, kind: int, weight: float, place: int) -> None:
        if weight > self.heaviest.get(kind, (0, 0))[0]:
            self.heaviest[kind] = weight, place

    def shown(self, record: Columns) -> dict[str, float | str | None]:
        found: dict[str, float | str | None] = {}
        if "weight" in self.stats:
            weight = float(f"{record['weight']:.6g}")
            found["weight"] = None if np.isnan(weight) else weight
        if "time" in self.stats:
            time = float(record["time"])
            found["time"] = time if time % 1 else int(time) + int(record["tick"]) * (time >= 2**53)
            if self.has_dates:
                found["time"] = str(np.datetime64(int(time // 1), "s"))
        return found

    def times(
        self, cells: Cells, faults: Faults, kept: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the times, and small whole numbers that order those which float64 makes equal."""
        cure = "Write a number, or as 2024-12-31 23:59:00."
        noted = faults.counts.total()
        values, ticks = split_nanoseconds(cells.values)
        cells, stats = replace(cells, values=values), ColumnStats()
        if not (is_numeric(values.type) or is_time(values.type)):
            stats = self.stats["time"]
        if is_numeric(values.type) or (stats.is_numeric and not stats.dates):
            times = self._numbers("time", cells, faults, cure, LARGEST)
            ticks = ticks + _lost_digits(values, times)
            self.units.update(units_of(_sizes(times[kept])).tolist())
        else:
            calendar = Calendar.of(self.settings.dates, stats.orders, "data.edges.dates")
            self.has_dates = True
            self.units.add(SECONDS)
            times = read_times(cells, calendar, faults)
        if faults.counts.total() == noted:
            faults.note(cells, np.isnan(times) & kept, "which is not a time", cure)
        return times, ticks

    def given_times(self, cells: Cells, faults: Faults) -> np.ndarray:
        """Like `times`, but with NaN for an empty cell."""
        is_given = ~mask(cells.values.is_null(nan_is_null=True))
        times = np.full(len(is_given), np.nan)
        if is_given.any():
            times[is_given] = self.times(cells.where(is_given), faults, is_given[is_given])[0]
        return times

    def _numbers(
        self, role: str, cells: Cells, faults: Faults, cure: str, largest: float
    ) -> np.ndarray:
        stats = [self.stats[role]] if pa.types.is_string(cells.values.type) else []
        notation = find_notation(self.settings.decimal, stats, "data.edges.decimal")
        return read_numbers(cells, notation, faults, cure, largest)


def survey_values(workers: Workers, files: EdgeFiles) -> Values:
    """Where weights or times are text, a pass of its own finds how the table spells them."""
    stats: dict[str, ColumnStats] = {
        x: ColumnStats() for x in ("time", "weight") if x in files.roles
    }
    tables = files.tables.select([files.roles.index(role) for role in stats])
    columns = zip(tables.tables, tables.columns, strict=True)
    if not all(_is_typed(table, at) for table, positions in columns for at in positions):
        with holding_back(shows_progress=True):  # reading the edges says it again
            found = read_pieces(workers, "reading edges", partial(_survey, len(stats)), tables)
        for piece in found:
            for whole, own in zip(stats.values(), piece, strict=True):
                whole.orders |= own.orders
                for name, value in vars(own).items():
                    if type(value) is int:
                        setattr(whole, name, getattr(whole, name) + value)
    return Values(files.settings, stats)


def _is_typed(table: Table, at: int) -> bool:
    kinds = table.index.schema.types[at : at + 1] if isinstance(table, ParquetTable) else []
    return any(is_numeric(kind) or is_time(kind) for kind in kinds)


def _survey(count: int, piece: Piece) -> list[ColumnStats]:
    found = [ColumnStats() for _ in range(count)]
    for batch in afresh(piece).batches():
        for stats, cells in zip(found, batch, strict=True):
            stats.add(cells)
    return found


def warn_of_heaviest(files: EdgeFiles, weight: float, place: int, count: int) -> None:
    name, problem = (
        files.tables.names[files.roles.index("weight")],
        "which is far above the other weights",
    )
    cure = "It drowns other edges; correct it if it is wrong, or give weights of a smaller range."
    told = fault(files.tables.place(place), name, f"{weight:g}", problem, count, cure)
    warn(str(told).replace("\n", " "))


def _sizes(times: np.ndarray) -> np.ndarray:
    """Return the least and the greatest, and a few between that tell a counter from two units."""
    return (
        np.array([times.min(), times.max(), *times[:: len(times) // 64 + 1]])
        if len(times)
        else times
    )


def _lost_digits(values: pa.Array, times: np.ndarray) -> np.ndarray | int:
    """Return by how much whole numbers, such as nanoseconds since 1970, were rounded."""
    if not pa.types.is_floating(values.type) and (np.abs(times) >= 2**53).any():
        with suppress(pa.ArrowInvalid):  # they are not all of int64
            exact = values.cast(pa.int64()).fill_null(0).to_numpy()
            return exact - np.nan_to_num(times).clip(max=2.0**63 - 1024).astype(np.int64)
    return 0
