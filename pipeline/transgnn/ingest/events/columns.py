"""Which column of a table of events or of labels is which.

Such a table is parsed as a node table is, with its rows' numbers for ids.
"""

from dataclasses import replace
from typing import Any

from transgnn.config.data import Edges, Labels, Nodes
from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.graph.columns import FeatureColumn
from transgnn.ingest.edges.files import EdgeFiles
from transgnn.ingest.nodes.columns import NodeColumns, node_columns
from transgnn.ingest.read.files import find_files
from transgnn.ingest.read.tables import (
    Table,
    Tables,
    is_named,
    is_position,
    locate,
    matches,
    open_tables,
)

AS_EDGES = {"data.nodes.": "data.edges.", "a node has": "a row has", "more nodes": "more rows"}
AS_LABELS = AS_EDGES | {
    "data.edges.source_type": "data.labels.type",
    "data.edges.": "data.labels.",
    "data.labels.features": "data.labels.label",
    "for each node": "for each label",
}


def label_role(at: int) -> str:
    return f"label {at}"


def label_wording(config: Config) -> dict[str, str]:
    return AS_LABELS if config.data.labels.path else {"data.edges.": "data.nodes."}


def with_given_labels(config: Config) -> Config:
    """A model that is applied needs no labels, so leave out those of a table that lacks them."""

    def pruned(table: Any, key: str) -> Any:
        if not (config.trained and table.label and table.path):
            return table
        first = open_tables(find_files(table.path, f"{key}.path")[:1], [])[0]
        is_given = [is_position(x) or matches(first, x) for x in (*table.label, table.split or "1")]
        lacking = {"label": all(is_given[:-1]), "split": is_given[-1]}
        changes: dict[str, Any] = {name: None for name, has in lacking.items() if not has}
        return table.model_copy(update=changes | ({"label": []} if "label" in changes else {}))

    data = config.data
    changes = {
        "edges": [pruned(table, "data.edges") for table in data.edges],
        "labels": pruned(data.labels, "data.labels"),
    }
    return config.model_copy(update={"data": data.model_copy(update=changes)})


def as_nodes(table: Edges | Labels, **others: Any) -> Nodes:
    shared = table.model_dump(include={"header", "dates", "decimal", "features", "kinds"})
    return Nodes(**shared | others)


def edge_columns(files: EdgeFiles, fitted: list[FeatureColumn] | None) -> NodeColumns:
    """`fitted` are the table's columns in a trained model."""
    settings, given = files.settings, files.tables
    first, labels = given.tables[0], settings.label or []
    taken = [*given.columns[0], *(locate(first, x, "data.edges.label") for x in labels)]
    wanted = settings.features or []
    if fitted is not None:
        wanted = list(dict.fromkeys(column.name for column in fitted))
    elif settings.features is None and labels:
        wanted = [x for at, x in enumerate(first.names) if at not in taken and is_named(x)]

    def others(table: Table) -> list[int]:
        setting = "data.edges.features" if fitted is None else "a feature of the model"
        found = [locate(table, x, "data.edges.label") for x in labels]
        return found + [locate(table, x, setting) for x in wanted]

    columns = [[*own, *others(x)] for x, own in zip(given.tables, given.columns, strict=True)]
    names = [*given.names, *(first.names[at] for at in others(first))]
    kinds = {
        first.names[locate(first, name, "data.edges.kinds")]: str(kind)
        for name, kind in (settings.kinds.items() if fitted is None else ())
    }
    roles = [*files.roles, *map(label_role, range(len(labels)))]
    return NodeColumns(Tables(given.tables, columns, names), roles, kinds=kinds)


def label_columns(config: Config, labels: Labels) -> NodeColumns:
    """The id's role is `source`, as an edge's first end has."""
    if labels.format == "lists":
        raise InputError("labels with times need a table.\nRemove data.labels.format.")
    first, others = next(iter(labels.label or ()), None), (labels.label or [])[1:]
    roles = labels.model_dump(include={"id", "time", "split", "type", "type_column"})
    nodes = as_nodes(labels, label=first, features=others, **roles)
    found = node_columns(find_files(labels.path, "data.labels.path"), nodes, config)
    renamed = {"id": "source", "label": label_role(0)}
    named = [renamed.get(role, role) for role in found.roles]
    named += map(label_role, range(1, 1 + len(others)))
    tables = found.tables
    if found.types:
        pairs = zip(tables.columns, found.types.columns, strict=True)
        columns, names = [[*a, *b] for a, b in pairs], [*tables.names, *found.types.names]
        tables, named = (
            replace(tables, columns=columns, names=names),
            [*named, "source_type_column"],
        )
    return NodeColumns(tables, named)
