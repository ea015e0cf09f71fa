"""Write a table of nodes for each of a database's tables, and one of edges for each foreign key."""

import math
from dataclasses import dataclass

from transgnn.config.data import Data, Nodes
from transgnn.errors import InputError
from transgnn.graph.schema import Link, Schema, SchemaTable
from transgnn.ingest.database import labelling
from transgnn.ingest.database.borrowing import Borrowed, link_of, numbers_of
from transgnn.ingest.database.catalog import Copied, find
from transgnn.ingest.database.joining import Joiner, joined, parent_id
from transgnn.ingest.database.layout import ForeignKey, Laid, Layout, lay_out
from transgnn.ingest.database.workspace import Workspace, workspace
from transgnn.ingest.events.times import Clocks, unit_seconds, until_in_units
from transgnn.ingest.read.cells import listed
from transgnn.ingest.read.layout import fold
from transgnn.monitor.progress import keeping_warnings, track, warn
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

ID, TIME = "(key)", "(time)"


@dataclass(frozen=True)
class Conversion:
    data: Data
    copy: Folder
    catalog: list[Copied]
    trained: Schema | None
    is_learned: bool  # the task has labels
    budget: int

    def __call__(self, folder: Folder) -> Facts:
        """Return the settings that read the files, whose paths are within `folder`."""
        with keeping_warnings() as warnings, workspace(self.copy, self.budget) as space:
            layout = lay_out(self.data, self.catalog, self.trained)
            found = _Writer(self, layout, space, folder).write()
        return found | {"warnings": warnings}


class _Writer:
    def __init__(self, job: Conversion, layout: Layout, space: Workspace, folder: Folder) -> None:
        self.job, self.layout, self.space, self.folder = job, layout, space, folder
        self.labels = labels = job.data.labels
        self.way = labelling.way_to_labelled(layout, labels) if layout.labels else []
        layout.labelled = self.way[-1].parent if self.way else layout.labelled
        self.trained = {fold(x.name): x for x in job.trained.links} if job.trained else {}
        clocks = self._read_types()
        self.seconds = unit_seconds(clocks)
        self.has_dates = any(clock.has_dates for clock in clocks.values())
        self.shown_time = "make_timestamp(round({} * 1e6)::BIGINT)" if self.has_dates else "{}"
        self.joiner = Joiner(space, until_in_units(job.data.until, clocks))

    def _read_types(self) -> Clocks:
        settings, clocks = next(iter(self.job.data.nodes), Nodes()), {}
        for table in self.layout.tables:
            numbers = numbers_of(table) if table.keys and not table.time else []
            for link in (x for x in self.trained.values() if fold(x.child) == fold(table.name)):
                numbers += [table.copied.column(x, "read by the model") for x in link.summed or ()]
            if table is self.layout.labels:
                numbers += [
                    table.copied.column(x, "data.labels.label") for x in self.labels.label or ()
                ]
            if table.time or numbers:
                clock = self.space.add_types(
                    table.copied, table.time, [*dict.fromkeys(numbers)], settings
                )
                clocks[table.setting("time")] = clock
        return clocks

    def write(self) -> Facts:
        layout, joiner = self.layout, self.joiner
        with track("joining tables", 2 * len(layout.tables), "steps") as advance:
            for table in filter(None, (*layout.tables, layout.labels)):
                joiner.join(table)
                advance(table in layout.tables)
            links = {key: self._link(key) for key in layout.keys}
            edges = [x for at, key in enumerate(links) if (x := self._edges(key, at))]
            nodes, tables = [], []
            for table in layout.tables:
                borrowed = self._borrowed(table, links)
                nodes.append(self._nodes(table, borrowed))
                through = [x.parent.name for x in joiner.inherits[table]] * (not table.time)
                own = {"time": table.time, "inherits": through, "borrowed": borrowed.tables}
                tables.append(SchemaTable.model_validate({"name": table.name} | own))
                advance(1)
        if not edges:
            raise InputError(
                "data.database: no row refers to another, so there is no graph.\n"
                "Correct data.until, or the references in data.tables."
            )
        schema = self.job.trained or Schema(tables=tables, links=list(links.values()))
        labels = self._labels()
        self._warn_of_untimed(tables, labels)
        places = {
            x["path"]: table.copied.place for x, table in zip(nodes, layout.tables, strict=True)
        }
        places |= {labelling.FILE: layout.labels.copied.place} if layout.labels else {}
        found = {"nodes": nodes, "edges": edges, "labels": labels, "places": places}
        return found | {"schema": schema.model_dump()}

    def _link(self, key: ForeignKey) -> Link:
        own = self.trained.get(fold(key.name))
        return own or link_of(key, self.joiner, self.layout.labelled, self.job.is_learned)

    def _type(self, table: Laid) -> str:
        """A model's types keep their spelling."""
        known = self.job.trained
        return find(table.name, (x.name for x in known.tables), "") if known else table.name

    def _borrowed(self, table: Laid, links: dict[ForeignKey, Link]) -> Borrowed:
        found = Borrowed()
        for key, link in links.items():
            if key.parent is table and link.summed is not None:
                found.add_sums(key, link.summed, self.joiner)
            if key.child is table and link.looked_up:
                found.add_lookups(key, link.looked_up)
        return found

    def _edges(self, key: ForeignKey, at: int) -> Facts | None:
        seen, parent, name = self.joiner.is_seen, f"t.{parent_id(key)}", f"edges-{at}.parquet"
        exists = f"{parent} IS NOT NULL"
        if self.joiner.until is not None and self.joiner.is_timed(key.parent):
            exists = f"{parent} IN (SELECT id FROM {joined(key.parent)} t WHERE {seen})"
        rest = f"FROM {joined(key.child)} t WHERE {seen} AND {exists} ORDER BY t.id"
        if not self.space.write({"source": "t.id", "target": parent}, rest, self.folder, name):
            return None
        types = {"source_type": self._type(key.child), "target_type": self._type(key.parent)}
        return {"path": name, "type": key.name, "source": "source", "target": "target"} | types

    def _nodes(self, table: Laid, borrowed: Borrowed) -> Facts:
        joiner, copied, seen = self.joiner, table.copied, self.joiner.is_seen
        own = {name: f"t.{copied.sql(name)}" for name in table.features} | borrowed.columns
        features = list(own)
        own |= {name: f"t.{copied.sql(name)}" for name in table.roles.values()}
        born, kept = "t.born", seen
        is_asked = (
            table is self.layout.labelled and self.labels.is_given and not self.labels.aggregate
        )
        if (
            is_asked and joiner.until is not None
        ):  # a label may name a later row, of which nothing is known
            own = {name: f"CASE WHEN {seen} THEN {x} END" for name, x in own.items()}
            later = (
                joiner.until + 1e-3 if self.has_dates else math.nextafter(joiner.until, math.inf)
            )
            born, kept = f"CASE WHEN {seen} THEN t.born ELSE {later!r}::DOUBLE END", "true"
        found: Facts = {"path": f"nodes-{copied.at}.parquet", "type": self._type(table), "id": ID}
        if self.job.is_learned and joiner.is_timed(table):
            own[TIME], found["time"] = self.shown_time.format(born), TIME
        rest = f"FROM {joined(table)} t {' '.join(borrowed.joins)} WHERE {kept} ORDER BY t.row"
        if not self.space.write({ID: "t.id"} | own, rest, self.folder, found["path"]):
            raise InputError(
                f"{copied.place} has no row{' before data.until' * bool(copied.rows)}.\n"
                f"Add some, or train with {table.setting('skip')}=true."
            )
        kinds = {x: kind for x, kind in table.kinds.items() if x in features} | borrowed.kinds
        found |= {"features": features} if table.are_named else {}
        return found | table.roles | {"kinds": kinds}

    def _labels(self) -> Facts:
        layout, labels, joiner = self.layout, self.labels, self.joiner
        found: Facts = {"type": self._type(layout.labelled)} if layout.labelled else {}
        if not layout.labels:
            return found if labels.path else {}
        if labels.aggregate:
            maker = labelling.Maker(layout, self.way, labels, joiner, self.seconds, self.has_dates)
            found |= maker.write(self.shown_time, self.folder)
        else:
            found |= labelling.copy_labels(layout.labels, self.way, labels, joiner, self.folder)
        return found | {"path": labelling.FILE}

    def _warn_of_untimed(self, tables: list[SchemaTable], labels: Facts) -> None:
        labelled = self.layout.labelled
        is_timed = labels.get("time") or self.labels.time
        is_timed = is_timed or (labelled and labelled.roles and self.joiner.is_timed(labelled))
        if not is_timed or self.job.trained:
            return
        if bare := [x.name for x in tables if not (x.time or x.inherits)]:
            warn(
                f"the labels have times, but {listed(bare)} {'have' if bare[1:] else 'has'} no "
                "time, so an example sees those rows as they are today. If rows are added or "
                "changed there, that leaks the future: set data.tables.NAME.time."
            )
        for table in (x for x in tables if x.inherits):
            warn(
                f'the labels have times, but "{table.name}" has no time, so its rows take that of '
                f"{listed(table.inherits)}. If they come later, that leaks the future: set "
                f"data.tables.{table.name}.time."
            )
