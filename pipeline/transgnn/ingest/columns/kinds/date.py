"""A date or time: the time itself, and where it lies in the year, the week and the day."""

import numpy as np
import pyarrow as pa

from transgnn.ingest.columns.dates import Calendar, numbers_among, read_times
from transgnn.ingest.columns.time_units import DAY, NAMES, SECONDS, UNKNOWN, units_of
from transgnn.ingest.columns.transform import DenseTransform, Reading
from transgnn.ingest.nodes.lots import Column
from transgnn.ingest.read.cells import Cells
from transgnn.monitor.progress import say

PERIODS = (365.2425 * DAY, 7 * DAY, DAY)


class Date(DenseTransform):
    is_ordered = True
    # Databases write the years 1 and 9999 for "always" and "never".
    plausible = ((2 - 1970) * PERIODS[0], (9998 - 1970) * PERIODS[0])
    _unit: int | None = None  # of all its numbers; None where they stand among dates

    def suits(self) -> bool:
        return self.stats.holds == "dates"

    def width(self) -> int:
        return 1 + 2 * len(PERIODS)

    def fit_scale(self, scale: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return np.append(scale[0], np.ones(len(scale) - 1))  # sines and cosines have a scale

    def prepare(self, column: Column) -> None:
        if self.column.fill and not self.column.bounds:
            self._unit = SECONDS  # as in training: a fit without bounds knew no other unit
        elif self.stats.numbers and not self.stats.dates:
            counts = sum(column.each(_count_units), np.zeros(UNKNOWN + 1, np.int64))
            self._unit = int(counts.argmax()) if counts[:UNKNOWN].max() > counts[-1] else SECONDS
            say(f'column "{self.column.name}": its numbers are read as {NAMES[self._unit]}')

    def apply(self, cells: Cells, reading: Reading) -> np.ndarray:
        calendar = Calendar.of(self.settings.dates, self.stats.orders, "data.nodes.dates")
        times = read_times(cells, calendar, reading.faults, self._unit)
        angles = 2 * np.pi * (times[:, None] % PERIODS) / PERIODS
        return np.column_stack([times, np.sin(angles), np.cos(angles)])

    def shown(self, values: np.ndarray) -> pa.Array:
        seconds = np.nan_to_num(values).clip(-(2.0**62), 2.0**62).astype("M8[s]")
        return pa.array(np.datetime_as_string(seconds, "D"))


def _count_units(cells: Cells) -> np.ndarray:
    numbers = numbers_among(cells)
    return np.bincount(units_of(numbers[abs(numbers) > 0]), minlength=UNKNOWN + 1)
