"""The steps by which ingest adds events and their examples to a store."""

from dataclasses import replace
from functools import partial

import numpy as np

from transgnn.config.data import Edges, Labels
from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.graph.events import EDGE_ROWS, LABEL_ROWS, EventFacts, LabelColumn, Past
from transgnn.graph.split import Split
from transgnn.graph.store import GraphFacts
from transgnn.ingest.columns.moments import Seen
from transgnn.ingest.digests import digests_of
from transgnn.ingest.edges.ends import Ends
from transgnn.ingest.edges.holdout import shares
from transgnn.ingest.edges.new_nodes import add_nodes, may_add_nodes
from transgnn.ingest.edges.records import Records
from transgnn.ingest.edges.structure import edge_types
from transgnn.ingest.edges.values import Values
from transgnn.ingest.events import columns
from transgnn.ingest.events.features import seen_until, write_row_features
from transgnn.ingest.events.log import LISTS, write_log
from transgnn.ingest.events.rows import (
    GIVEN,
    NODE_TIMES,
    RowReader,
    RowTable,
    read_label_columns,
    write_rows,
)
from transgnn.ingest.events.splitting import SHARES, Splitting
from transgnn.ingest.events.times import (
    Clocks,
    clock_of,
    delay_in_units,
    node_times,
    require_unit,
    unit_seconds,
    until_in_units,
)
from transgnn.ingest.nodes.census import Census
from transgnn.ingest.nodes.columns import NodeColumns
from transgnn.ingest.nodes.lots import Column
from transgnn.ingest.nodes.order import Order
from transgnn.ingest.nodes.table import NodeTable
from transgnn.ingest.problems import any_reported, reworded
from transgnn.monitor.progress import holding_back
from transgnn.storage.artifact import SCRATCH, Facts
from transgnn.storage.folder import Folder


class EventWriter:
    """`add_nodes` comes before the edges are read, and `write` once the nodes are in order."""

    def __init__(
        self,
        config: Config,
        trained: GraphFacts | None,
        census: Census,
        folder: Folder,
        of_rows: bool = False,
    ) -> None:
        """With `of_rows`, each edge is a foreign key in its source's row."""
        self.of_rows = of_rows
        self.config, self.trained, self.census, self.folder = config, trained, census, folder
        self.earlier, self.workers = trained.events if trained else None, census.workers
        self.clocks: Clocks = {}
        self.seen: Seen | None = None  # the nodes of the training period
        self._labels = columns.with_given_labels(config).data.label_table
        self._wording = columns.label_wording(config)
        self._columns: NodeColumns | None = None
        if trained and (not self.earlier or self.earlier.ends != 2 - bool(self._labels)):
            raise InputError(
                "the model was trained on another kind of example.\n"
                "Leave data.labels, data.edges.label and the columns of times as they were."
            )
        for name in (EDGE_ROWS, LABEL_ROWS):  # of an attempt that was cut off
            folder.remove(name)

    def add_nodes(self) -> None:
        """An id that only `data.labels` names is a node too, unless a table lists its type."""
        if not self._labels:
            return
        with reworded(self._wording):
            self._columns = found = columns.label_columns(self.config, self._labels)
            found.tables.mention_titles()
            ends = self._label_ends(self._labels, found.roles)
            read = [at for at, role in enumerate(found.roles) if role.startswith("source")]
            if may_add_nodes(ends := replace(ends, roles=[found.roles[at] for at in read])):
                add_nodes(found.tables.select(read), ends, self.census)

    def write(self, order: Order, records: Records) -> Facts:
        """Return the facts that they add to the store's, or none if there are problems."""
        folder, workers = self.folder, self.workers
        if (born := node_times(order, workers, self.clocks)) is not None:
            folder.save(NODE_TIMES, born)
        types = edge_types(records, self.trained)[0]
        edges, asked, labels = self._tables(records, types, None if born is None else folder)
        if any_reported():
            return {}
        until = until_in_units(self.config.data.until, self.clocks)
        for table in edges if until is not None else ():
            table.reader = replace(table.reader, until=until)
        write_rows(edges, workers, folder / EDGE_ROWS)
        if self._labels:
            write_rows(asked, workers, folder / LABEL_ROWS)
        found = self._split(asked or edges, labels, _period(born, until))
        has_node_times, born = born is not None, None
        found["frozen"] = None if until is None else np.nextafter(until, np.inf)
        past, rows, given = found["past"], edges[-1].rows.stop, found.pop("given")
        period = past.until - past.span, past.until
        found["count"] = write_log(workers, rows, order.num_nodes, period, folder, self.of_rows)
        found |= {} if labels else self._ask(past, order)
        marks = workers.scratch / "past"
        seen = seen_until(past.until, folder / EDGE_ROWS, "times", rows, workers, marks / "rows")
        if has_node_times:
            last = past.until if until is None else min(past.until, until)
            self.seen = seen_until(last, folder, NODE_TIMES, order.num_nodes, workers, marks)
        tables = [x.table for x in edges]
        with reworded(columns.AS_EDGES):
            found["columns"], found["sparse"], hashed = write_row_features(
                tables, seen, self.earlier, workers, folder / EDGE_ROWS
            )
        if any_reported():
            return {}
        has_dates = any(clock.has_dates for clock in self.clocks.values())
        facts = labels[0].model_dump(include={"classes", "label_type"}) if len(labels) == 1 else {}
        return facts | {
            "events": EventFacts(types=types, has_dates=has_dates, **found),
            "digests": self._digests(hashed, found["examples"], order.num_nodes) | {"given": given},
            "events_left_out": [[x.type, *pair] for x in tables for pair in x.left_out.items()],
        }

    def _tables(
        self, records: Records, types: list[str], store: Folder | None
    ) -> tuple[list[RowTable], list[RowTable], list[LabelColumn]]:
        """Parse and check them. Return the edges', any with labels, and its label columns."""
        with reworded(columns.AS_EDGES):
            count = len(records.tables)
            edges = [self._edge_table(at, records, types, store) for at in range(count)]
        asked = [x for x, own in zip(edges, self.config.data.edges, strict=True) if own.label]
        with reworded(self._wording if self._labels else columns.AS_EDGES):
            asked = [self._label_table(self._labels, store)] if self._labels else asked
            labels = self._read_labels(asked[0], asked if self._labels else edges) if asked else []
            for table in asked if self._labels or store else ():
                table.check(self.workers)
        return edges, asked, labels

    def _ask(self, past: Past, order: Order) -> Facts:
        from transgnn.ingest.events.questions import ask_about_events, ask_about_periods

        work = partial(ask_about_events, self.folder, [*order.spans.values()])
        if self.config.task.repeats:
            work = partial(ask_about_periods, self.folder, past, not self.config.trained)
        return self.workers.call("ingest", work)

    def _label_ends(self, labels: Labels, roles: list[str]) -> Ends:
        settings = Edges(source_type=labels.type, target_type=labels.type)
        return Ends(settings, roles, False, self.census.types, {})

    def _edge_table(
        self, at: int, records: Records, types: list[str], store: Folder | None
    ) -> RowTable:
        (files, read), name = records.tables[at], f"edges {at + 1}"
        fitted = [x for x in self.earlier.columns if x.node_type == name] if self.earlier else None
        found = columns.edge_columns(files, fitted)
        with holding_back(shows_progress=True):  # it was all said when the edges were read
            settings = columns.as_nodes(files.settings)
            table = NodeTable(self.workers, settings, found, name, name, fitted)
        assert read.ends
        self.clocks[f"data.edges.time of {files.tables}"] = read.values
        return RowTable(
            table, RowReader(found.roles, read.ends, read.values, files.parts, types, (), store)
        )

    def _label_table(self, labels: Labels, store: Folder | None) -> RowTable:
        found = self._columns
        assert found
        table = NodeTable(self.workers, columns.as_nodes(labels), found, "labels", "labels", None)
        clock = Values(labels, {})
        if "time" in found.roles:
            clock = clock_of(
                Column(self.workers, table.rows.lots, found.roles.index("time")), labels
            )
        self.clocks[f"the time of {found.tables}"] = clock
        is_split = any(role == "split" or role.endswith("_mask") for role in found.roles)
        parts = [Split.NONE if is_split else Split.TRAIN] * len(found.tables.tables)
        ends = self._label_ends(labels, found.roles)
        return RowTable(table, RowReader(found.roles, ends, clock, parts, store=store))

    def _read_labels(self, labelled: RowTable, beside: list[RowTable]) -> list[LabelColumn]:
        known = self.earlier.labels if self.earlier else None
        encoders, found = read_label_columns(self.config, labelled.table, known, self.workers)
        for table in beside:
            table.reader = replace(table.reader, labels=encoders)
        return found

    def _split(self, asked: list[RowTable], labels: list[LabelColumn], born: list[float]) -> Facts:
        config, seconds = self.config, unit_seconds(self.clocks)
        if self.earlier:
            require_unit(self.clocks, seconds := self.earlier.past.seconds)
        own = self._labels or config.data.labelled_edges
        key = "data.labels" if self._labels else "data.edges"
        delay = delay_in_units(own.label_delay if own else None, seconds, f"{key}.label_delay")
        rows, readers = range(asked[0].rows.start, asked[-1].rows.stop), [x.reader for x in asked]
        applied = self.trained if config.trained else None
        splitting = Splitting(
            name=str(asked[0].table.tables),
            examples=self.folder / (LABEL_ROWS if self._labels else EDGE_ROWS),
            edges=self.folder / EDGE_ROWS,
            rows=rows,
            labels=labels,
            is_given=any("split" in x.roles or set(x.parts) != {Split.TRAIN} for x in readers),
            carves_val=not self._labels,
            shares=shares(config) if config.task.repeats else SHARES,
            seed=config.seed,
            has_delay=delay is not None,
            seconds=seconds,
            node_times=born,
            trained=self.earlier.past if self.earlier else None,
            trained_labels=applied.digests["given"] if applied else None,
        )
        found = self.workers.call("ingest", splitting)
        found["examples"], found["ends"] = (LABEL_ROWS, 1) if self._labels else (EDGE_ROWS, 2)
        delay = applied.events.delay if applied and applied.events else delay
        return found | {"first": rows.start, "stop": rows.stop, "delay": delay}

    def _digests(self, features: list[str | np.ndarray], examples: str, nodes: int) -> Facts:
        def within(folder: str, names: list[str | np.ndarray]) -> list[str | np.ndarray]:
            return [f"{folder}/{x}" if isinstance(x, str) else x for x in names]

        asked: list[str | np.ndarray] = ["ends", "times", "split", "labels"]
        groups = {
            "events": ["event_ptr", *LISTS, *within(EDGE_ROWS, ["types", *features])],
            "labels": within(examples, asked),
        }
        groups["labels"] += within(EDGE_ROWS, ["split"] * (not self.config.entry.labels))
        groups["events"] += [NODE_TIMES] * self.folder.has_array(NODE_TIMES)
        for name in (EDGE_ROWS, LABEL_ROWS):
            (self.folder / name).remove(SCRATCH)
            (self.folder / name).remove_array(GIVEN)
        return digests_of(self.workers, self.folder, groups, nodes, self.trained)


def _period(born: np.ndarray | None, until: float | None) -> list[float]:
    """Return the first and the last of the nodes' times, if any has one."""
    if born is None:
        return []
    known = np.isfinite(born) & (True if until is None else born <= until)
    ends = born.min(where=known, initial=np.inf), born.max(where=known, initial=-np.inf)
    return list(map(float, ends)) * bool(known.any())
