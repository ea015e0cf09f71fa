"""Rows of the user's own tables, from a request or from files, in one form."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from transgnn.config.data import Edges, Nodes
from transgnn.errors import InputError, suggestion
from transgnn.graph.columns import TYPE, FeatureColumn
from transgnn.ingest.describe import UNDERSTOOD
from transgnn.ingest.edges.files import ENDS
from transgnn.ingest.events.columns import as_nodes
from transgnn.ingest.read.cells import Cells, listed, quoted
from transgnn.ingest.read.layout import fold
from transgnn.live.encoding import TableEncoder, encoders_of
from transgnn.live.opened import Opened

Row = Mapping[str, Any]
OF_NODES = {"id": "id", "type": "type_column", "time": "time"}  # with the setting of each
OF_EDGES = {x: x for x in (*ENDS, "time", "weight")} | {
    x: f"{x}_column" for x in ("type", "source_type", "target_type")
}


@dataclass(frozen=True)
class Given:
    """Some rows of one table, which all have the same columns."""

    table: int  # its place in `data.nodes` or `data.edges`
    roles: dict[str, Cells]
    columns: dict[str, Cells | ndarray]  # by folded name
    locate: Callable[[int], str]

    def __len__(self) -> int:
        return len(next(iter(self.roles.values())).places)


class Forms:
    """The tables that a run has read, and their columns."""

    def __init__(self, run: Opened) -> None:
        data, facts = run.config.data, run.graph.facts
        self.nodes, self.edges = data.nodes or [Nodes()], data.edges or [Edges()]
        self.facts, self._stored = facts, run.store.facts
        self.of_nodes = encoders_of(facts.columns, self._node_settings)
        self.of_edges = encoders_of(
            facts.events.columns if facts.events else [], self._edge_settings
        )
        self.has_tables = bool(data.nodes or data.path)

    def _node_settings(self, column: FeatureColumn) -> Nodes:
        return self.nodes[min(int(column.table.partition(".")[0]), len(self.nodes) - 1)]

    def _edge_settings(self, column: FeatureColumn) -> Nodes:
        return as_nodes(self.edges[int(column.node_type.split()[-1]) - 1])

    def encoders(self, kind: int) -> list[TableEncoder]:
        if not self.facts.node_types:
            return [x for own in self.of_nodes.values() for x in own]
        return self.of_nodes.get(list(self.facts.node_types)[kind], [])

    def edge_encoders(self, table: int) -> list[TableEncoder]:
        return self.of_edges.get(f"edges {table + 1}", [])

    def is_listed(self, kind: int) -> bool:
        """Whether a table lists the nodes of that type, so that an edge may name no other."""
        name = next(iter(list(self.facts.node_types)[kind:]), None)
        return self.has_tables and any(
            not name or fold(x.type or name) == fold(name) for x in self.nodes
        )

    def _understood(self, key: str, at: int) -> dict[str, Any]:
        tables = self._stored.get(UNDERSTOOD, {}).get(key, [])
        return tables[at] if at < len(tables) else {"columns": {}, "unread": {}}

    def _roles(self, key: str, at: int) -> dict[str, list[str]]:
        """Return the names that each role may have: the user's own, and then the plain one."""
        settings, usual = (
            (self.nodes[at], OF_NODES) if key == "nodes" else (self.edges[at], OF_EDGES)
        )
        read, taken = self._understood(key, at)["columns"], self._features[key]
        found = {}
        for role, setting in usual.items():
            own = [read.get(role.replace("_", " ")), getattr(settings, setting)]
            plain = [role, *["relation"] * (role == "type")]
            found[role] = [fold(x) for x in own if x] + [x for x in plain if x not in taken]
        return found

    @cached_property
    def _features(self) -> dict[str, dict[str, FeatureColumn]]:
        encoders = {"nodes": self.of_nodes, "edges": self.of_edges}
        return {
            key: {name: y for own in found.values() for x in own for name, y in x.names.items()}
            for key, found in encoders.items()
        }

    @cached_property
    def _all_roles(self) -> dict[str, list[dict[str, list[str]]]]:
        counts = {"nodes": len(self.nodes), "edges": len(self.edges)}
        return {key: [self._roles(key, at) for at in range(x)] for key, x in counts.items()}

    @cached_property
    def _known(self) -> set[str] | None:
        """Return every column that the tables had, if the store says."""
        if UNDERSTOOD not in self._stored:
            return None
        found = [x[1] for key in ("left_out", "events_left_out") for x in self._stored.get(key, [])]
        for key, tables in self._stored[UNDERSTOOD].items():
            found += [name for x in tables for name in (*x["columns"].values(), *x["unread"])]
            found += [name for x in self._all_roles[key] for own in x.values() for name in own]
            found += self._features[key]
        found += [name for x in self.edges for name in x.label or ()]
        return set(map(fold, found))

    def of_rows(self, key: str, rows: Sequence[Row], shown: str | None = None) -> Iterator[Given]:
        """`key` is `nodes` or `edges`."""
        groups, shown = defaultdict(list), shown or key
        for at, row in enumerate(rows):
            groups[self._table_of(key, row), tuple(row)].append(at)
        for (table, keys), places in groups.items():
            names, locate = {fold(x): x for x in keys}, f"{shown}[{{}}]".format
            for name in (x for x in names if self._known is not None and x not in self._known):
                raise InputError(
                    f"{locate(places[0])}: the run's tables have no column {quoted(names[name])}.\n"
                    + suggestion(name[:100], sorted(self._known or ()))
                )
            values = {name: [rows[at][own] for at in places] for name, own in names.items()}
            roles = {
                role: _cells(names[name], values[name], places)
                for role, tried in self._all_roles[key][table].items()
                if (name := next((x for x in tried if x in names), "")) and tried
            }
            for role in (x for x in (("id",) if key == "nodes" else ENDS) if x not in roles):
                wanted = self._all_roles[key][table][role][:1] or [role]
                raise InputError(f"{locate(places[0])} has no {listed(wanted)}.\nAdd that column.")
            features = self._features[key]
            columns = {
                name: _feature(features.get(name), names[name], own, places)
                for name, own in values.items()
                if name in features or key == "edges"
            }
            yield Given(table, roles, columns, locate)

    def _table_of(self, key: str, row: Row) -> int:
        """A row's `type` says it, or else the columns that it has."""
        if len(every := self._all_roles[key]) == 1:
            return 0
        names, kind = set(map(fold, row)), fold(str(row.get("type", row.get("relation", ""))))
        tables: Sequence[Nodes | Edges] = self.nodes if key == "nodes" else self.edges

        def likeness(at: int) -> tuple[bool, int]:
            own = {x[0] for x in every[at].values() if x}
            if key == "edges":
                own |= {name for x in self.edge_encoders(at) for name in x.names}
            else:
                columns = (x for x in self.facts.columns if x.kind != TYPE)
                own |= {fold(x.name) for x in columns if x.table.partition(".")[0] == str(at)}
            return fold(tables[at].type or "?") == kind, len(own & names)

        scores = list(map(likeness, range(len(every))))
        best = [at for at, x in enumerate(scores) if x == max(scores)]
        if len({tables[at].type for at in best}) > 1 and not kind:
            types = listed([x.type for x in tables if x.type])
            raise InputError(f'a row of {key} fits several tables.\nGive it a "type": {types}.')
        return best[0]


def _text(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return (
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )


def _cells(name: str, values: list[Any], places: list[int]) -> Cells:
    """Return them as a text file would hold them."""
    texts = pa.array(list(map(_text, values)), pa.string())
    return Cells(name, texts, np.array(places), from_text=True).trimmed()


def _feature(
    column: FeatureColumn | None, name: str, values: list[Any], places: list[int]
) -> Cells | ndarray:
    kind = column and column.kind
    try:
        if kind == "number" and all(x is None or type(x) in (int, float) for x in values):
            return np.array(values, np.float64)
        if kind == "sparse" and all(isinstance(x, dict | list | None) for x in values):
            pairs = (x.items() if isinstance(x, dict) else enumerate(x or ()) for x in values)
            maps = [[(int(at), float(x)) for at, x in own] for own in pairs]
            return Cells(name, pa.array(maps, pa.map_(pa.int64(), pa.float64())), np.array(places))
    except (ValueError, TypeError, OverflowError):
        pass  # the transform names the cell
    return _cells(name, values, places)
