"""Say what a store holds: briefly after ingest, and in full for `transgnn check`."""

from collections import defaultdict
from typing import Any

import numpy as np

from transgnn.graph.columns import EMPTY, TYPE, FeatureColumn
from transgnn.graph.events import EventFacts, shown_times
from transgnn.graph.split import Split, is_labelled
from transgnn.graph.store import Graph, GraphFacts
from transgnn.ingest.columns.choice import transform_class
from transgnn.ingest.read.cells import counted, listed, quoted
from transgnn.storage.artifact import Facts

SHOWN_CLASSES = 12
UNDERSTOOD = "understood"  # among the facts, but not those that the first release stored


def summary(stored: Facts) -> str:
    """Return the counts, and what became of each column. `stored` are the manifest's facts."""
    facts = GraphFacts(**stored)
    edges = facts.num_edges if facts.directed else facts.num_edges // 2
    parts = [
        counted(facts.num_nodes, "node"),
        counted(edges, "directed edge" if facts.directed else "edge"),
        counted(facts.num_features, "sparse feature" if facts.sparse else "feature"),
        counted(len(facts.classes), "class") if facts.classes else "a numeric label",
    ]
    if facts.held_out:
        parts[-1] = "{val:,} more edges held out for val and {test:,} for test".format(
            **facts.held_out
        )
    if events := facts.events:
        parts[1], asked = counted(events.count, "event"), sum(events.counts.values())
        parts[-1] = f"{events.num_features:,} more on the events, {counted(asked, 'example')}"
    lines = [f"graph: {', '.join(parts)}"]
    if facts.node_types:
        lines.append(
            "  node types: " + ", ".join(f"{x} {n:,}" for x, n in facts.node_types.items())
        )
    if facts.edge_types:
        lines.append(f"  edge types: {listed(facts.edge_types)}")
    groups = defaultdict(list)
    for column in (column for column in facts.columns if column.kind != TYPE):
        groups[column.node_type, _treatment(column)].append(column.name)
    for node_type, name, reason in stored["left_out"]:
        if not (reason == "empty" and facts.node_types):  # such a column is another type's
            groups[node_type, f"left out, as {reason}"].append(name)
    for node_type, treatment in sorted(groups, key=lambda key: key[0]):
        owner = f"{node_type}, " if facts.node_types else ""
        lines.append(f"  {owner}{treatment}: {listed(groups[node_type, treatment])}")
    return "\n".join(lines + (_of_events(events, stored["events_left_out"]) if events else []))


def _of_events(events: EventFacts, left_out: list[list[str]]) -> list[str]:
    groups = defaultdict(list)
    for column in events.columns:
        groups[_treatment(column)].append(column.name)
    for _, name, reason in left_out:
        groups[f"left out, as {reason}"].append(name)
    lines = [f"  edges, {treatment}: {listed(names)}" for treatment, names in groups.items()]
    cuts = shown_times(np.array(events.past.cuts), events).to_pylist()
    starts = [f"{part} from {time}" for part, time in zip(("val", "test"), cuts, strict=False)]
    return lines + [f"  split by time: {', '.join(starts)}"] * bool(starts)


def _treatment(column: FeatureColumn) -> str:
    if column.kind == EMPTY:
        return "with a flag for empty cells"
    shown, values = transform_class(column.kind).summary, counted(len(column.values), "value")
    tamed = ", with its heavy tail tamed" if column.taming else ""
    return shown.format(kind=column.kind, width=column.width, values=values) + tamed


def _kind(column: FeatureColumn) -> str:
    return transform_class(column.kind).listed_as or column.kind


def describe(graph: Graph, stored: Facts, seed: int) -> dict[str, Any]:
    """Return what `transgnn check` prints. Degrees count the held-out edges too."""
    facts, whole = graph.facts, graph.with_all_edges() if graph.facts.held_out else graph
    degree = whole.incoming.degree()
    degree = degree + whole.outgoing.degree() if facts.directed else degree
    is_asked = facts.events and len(facts.events.labels) == 1
    labels = graph.events.of_examples("labels") if is_asked else graph.labels
    labels = labels[is_labelled(labels)]
    counts = labels.sum(0) if labels.ndim == 2 else []
    if labels.ndim == 1 and facts.classes:
        counts = np.bincount(labels, minlength=len(facts.classes))
    found = {
        "nodes": facts.num_nodes,
        "edges": whole.facts.num_edges // (2 - facts.directed),
        "node_types": facts.node_types,
        "edge_types": facts.edge_types,
        "degree": _spread(degree),
        "isolated_nodes": int((degree == 0).sum()),
        "repeated_edges": stored["repeated_edges"],
        "self_loops": stored["self_loops"],
        "labelled_nodes": len(labels),
        "classes": {str(x): int(n) for x, n in zip(facts.classes, counts, strict=False)},
        "split": {part.name.lower(): graph.count(part, seed) for part in Split if part},
        "columns": [
            {"name": x.name, "node_type": x.node_type, "kind": _kind(x), "features": x.width}
            for x in facts.columns
        ],
        "left_out": _left_out(stored),
        **_first_rows(graph, stored[UNDERSTOOD], seed),
        "summary": summary(stored),
    }
    return found | ({"labels": _spread(labels)} if len(labels) and not facts.classes else {})


def _left_out(stored: Facts) -> list[dict[str, Any]]:
    """A column was read and found unfit for one node type, or not read of one table."""
    found = [
        {"name": name, "reason": reason, "node_type": node_type}
        for node_type, name, reason in stored["left_out"]
    ]
    return found + [
        {"name": name, "reason": reason, "table": table["table"]}
        for tables in stored[UNDERSTOOD].values()
        for table in tables
        for name, reason in table["unread"].items()
    ]


def _first_rows(graph: Graph, read: Facts, seed: int) -> dict[str, list[dict[str, Any]]]:
    """Return, for each table, which column has which role, and its first rows as stored."""
    facts, ids, types = graph.facts, graph.ids(), list(graph.facts.node_types)

    def named(node: int, key: str, type_key: str) -> dict[str, Any]:
        kind = {type_key: types[int(facts.types_of(np.array(node)))]} if types else {}
        return {key: ids[node].as_py()} | kind

    def of_node(node: int, roles: dict[str, str]) -> dict[str, Any]:
        row = named(node, "id", "type")
        if "label" in roles and not facts.events:
            part = Split(graph.split(seed)[node])
            row |= {"label": _label(graph, node), "split": part.name.lower() if part else None}
        return row

    def of_edge(row: dict[str, Any]) -> dict[str, Any]:
        source, target = (named(row[end], end, f"{end}_type") for end in ("source", "target"))
        return source | target | {key: row[key] for key in row if key not in ("source", "target")}

    def shown(table: Facts, rows: list[dict[str, Any]]) -> dict[str, Any]:
        return {"table": table["table"], "columns": table["columns"], "rows": rows}

    return {
        "first_nodes": [
            shown(x, [of_node(n, x["columns"]) for n in x["rows"]]) for x in read["nodes"]
        ],
        "first_edges": [shown(x, list(map(of_edge, x["rows"]))) for x in read["edges"]],
    }


def _label(graph: Graph, node: int) -> Any:
    label, classes = graph.labels[node], graph.facts.classes
    if not is_labelled(graph.labels[node : node + 1])[0]:
        return None
    if label.ndim:
        return [classes[at] for at in np.flatnonzero(label)]
    return classes[label] if classes else float(label)


def _spread(values: np.ndarray) -> dict[str, float]:
    return {name: float(getattr(np, name)(values)) for name in ("min", "median", "mean", "max")}


def as_lines(found: dict[str, Any]) -> str:
    def pairs(values: dict[str, float]) -> str:
        return ", ".join(f"{name} {x:,.2f}".removesuffix(".00") for name, x in values.items())

    lines = [found["summary"], *_unread_lines(found["left_out"])]
    lines.append(f"degree: {pairs(found['degree'])}")
    for key in ("isolated nodes", "repeated edges", "self-loops"):
        lines.append(f"{key}: {found[key.replace(' ', '_').replace('-', '_')]:,}")
    lines.append(f"split: {pairs(found['split'])}")
    if "labels" in found:
        lines.append(f"labels: {pairs(found['labels'])}")
    if classes := sorted(found["classes"].items(), key=lambda pair: -pair[1]):
        total = max(found["labelled_nodes"], 1)
        shown = [f"{name} {count:,} ({count / total:.1%})" for name, count in classes]
        if len(shown) > SHOWN_CLASSES:
            shown[SHOWN_CLASSES - 2 : -1] = [f"{len(shown) - SHOWN_CLASSES + 1:,} more"]
        lines.append(f"classes: {', '.join(shown)}")
    for kind in ("nodes", "edges"):
        for table in found[f"first_{kind}"]:
            owner = "" if table["table"] == f"data.{kind}" else f" of {table['table']}"
            roles = ", ".join(f"{role} from {quoted(x)}" for role, x in table["columns"].items())
            lines.append(f"first {kind}{owner}, with {roles}:")
            for row in table["rows"]:
                cells = (f"{key.replace('_', ' ')} {_shown(x)}" for key, x in row.items())
                lines.append(f"  {', '.join(cells)}")
    return "\n".join(lines)


def _unread_lines(left_out: list[dict[str, Any]]) -> list[str]:
    groups = defaultdict(list)
    for column in (column for column in left_out if "table" in column):
        groups[column["table"], column["reason"]].append(column["name"])
    return [f"  {table}, not read, as {why}: {listed(x)}" for (table, why), x in groups.items()]


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{listed(value)}]"
    return "none" if value is None else quoted(value) if isinstance(value, str) else str(value)
