"""Read the times of nodes and labels, and make sure that all tables' can be compared."""

from functools import partial
from itertools import combinations

import numpy as np

from transgnn.config.data import Table, seconds_at, seconds_in
from transgnn.errors import InputError
from transgnn.ingest.columns.stats import ColumnStats
from transgnn.ingest.columns.time_units import NAMES, SECONDS, UNKNOWN
from transgnn.ingest.edges.values import Values
from transgnn.ingest.nodes.lots import Column, Finder, Lot
from transgnn.ingest.nodes.order import Order
from transgnn.ingest.problems import reworded
from transgnn.ingest.read.cells import Cells, Faults
from transgnn.ingest.workers import Workers

Clocks = dict[str, Values]  # by the setting that names each column of times


def stats_of(column: Column) -> ColumnStats:
    found = ColumnStats()
    for stats in column.each(_stats):
        found.merge(stats)
    return found


def _stats(cells: Cells) -> ColumnStats:
    (stats := ColumnStats()).add(cells.trimmed())
    return stats


def clock_of(column: Column, settings: Table) -> Values:
    return Values(settings, {"time": stats_of(column)})


def node_times(order: Order, workers: Workers, clocks: Clocks) -> np.ndarray | None:
    """Return from when each node exists, if any table says. An empty cell means always."""
    found = None
    for placed in (x for x in order.tables if "time" in x.table.columns.roles):
        table, at = placed.table, placed.table.columns.roles.index("time")
        found = np.full(order.num_nodes, np.nan) if found is None else found
        clock = clock_of(Column(workers, table.rows.lots, at), table.nodes)
        faults, work = Faults(table.tables.place), partial(_of_nodes, clock, placed.find, at)
        with reworded({"data.edges.": "data.nodes."}):
            for nodes, times, own, noted in workers.each("reading times", work, table.rows.lots):
                np.fmin.at(found, nodes[nodes >= 0], times[nodes >= 0])
                clock.merge(own, nodes)
                faults.merge(noted)
            faults.refuse()
        clocks[f"data.nodes.time of {table.tables}"] = clock
    return None if found is None else np.where(np.isnan(found), -np.inf, found)


def _of_nodes(
    clock: Values, find: Finder, at: int, lot: Lot
) -> tuple[np.ndarray, np.ndarray, Values, Faults]:
    clock, faults = clock.for_a_task(), Faults()
    times = [clock.given_times(cells.trimmed(), faults) for [cells] in lot.batches([at])]
    return find(lot.ids.read()), np.concatenate(times), clock, faults


def unit_seconds(clocks: Clocks) -> float | None:
    """Return the seconds in one unit of times that count from 1970, or None for other numbers."""
    units = {key: _units(clock) for key, clock in clocks.items() if clock.units}
    for one, other in combinations(units, 2):
        if units[one].isdisjoint(units[other]):
            raise InputError(
                f"{one} holds {_form(clocks[one])}, but {other} holds {_form(clocks[other])}, so "
                "they cannot be compared.\nWrite all times in one form."
            )
    if any(clock.has_dates for clock in clocks.values()):
        return 1.0
    return found.pop() if len(found := set().union(*units.values())) == 1 else None


def require_unit(clocks: Clocks, seconds: float | None) -> None:
    """Refuse times that are not in the form of a trained model's."""
    for key, clock in clocks.items():
        if clock.units and (seconds not in _units(clock) if seconds else clock.has_dates):
            raise InputError(
                f"{key} holds {_form(clock)}, which is another unit than that of the times that "
                "trained the model.\nWrite them in the same form."
            )


def _units(clock: Values) -> set[float | None]:
    """A counter that starts small may grow to the size of any unit, and so has several."""
    return {1000.0 ** (SECONDS - x) if SECONDS <= x < UNKNOWN else None for x in clock.units}


def _form(clock: Values) -> str:
    is_plain = None in _units(clock)
    return "dates" if clock.has_dates else "plain numbers" if is_plain else NAMES[max(clock.units)]


def delay_in_units(delay: float | str | None, seconds: float | None, key: str) -> float | None:
    if not isinstance(delay, str):
        return delay
    if seconds is None:
        raise InputError(
            f"{key} is {delay}, but the times are plain numbers, not dates.\n"
            "Give it as a number in their unit."
        )
    return seconds_in(delay) / seconds


def until_in_units(until: float | str | None, clocks: Clocks) -> float | None:
    if not isinstance(until, str):
        if until is not None and any(clock.has_dates for clock in clocks.values()):
            raise InputError("data.until is a number, but the times are dates.\nWrite 2024-12-31.")
        return until
    if (seconds := unit_seconds(clocks)) is None:
        raise InputError(
            f"data.until is {until}, but the times are plain numbers, not dates.\n"
            "Give it as such a number."
        )
    return seconds_at(until) / seconds
