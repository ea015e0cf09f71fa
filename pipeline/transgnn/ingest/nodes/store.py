"""Store the labels, the split and the features of nodes that are in order."""

from pathlib import Path

from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.graph.columns import TYPE
from transgnn.graph.split import is_labelled
from transgnn.graph.store import GraphFacts, digest
from transgnn.ingest.columns.writing import TableFeatures, all_columns, is_sparse, write_features
from transgnn.ingest.nodes.labels import Labels
from transgnn.ingest.nodes.order import Order
from transgnn.ingest.nodes.supervision import arrange_labels, seen_nodes
from transgnn.ingest.problems import any_reported, attempt
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder


def write_nodes(
    config: Config,
    order: Order,
    labels: Labels | None,
    trained: GraphFacts | None,
    sentences: Folder | None,
    folder: Folder,
    scratch: Folder,
) -> Facts:
    """Return the facts about the nodes, or none if there are problems."""
    arrays, parts = arrange_labels(config, labels, order, trained), []
    seen, trained_nodes = seen_nodes(config, arrays), (trained or order).num_nodes
    for at, placed in enumerate(order.tables):
        own, table = scratch / f"table-{at}", placed.table
        Path(own.url).mkdir()
        notation = table.notation(config.task.entry.labels == "number")
        with attempt():
            if part := table.features(
                placed.numbering, seen[placed.nodes], trained_nodes, notation, sentences, own
            ):
                for column in part.columns:
                    column.node_type = placed.node_type
                parts.append(part)
    if any_reported():
        return {}
    if trained:
        columns, sparse = trained.columns, trained.sparse
        _check_given(parts, order, trained)
    else:
        columns = all_columns(parts, list(order.spans))
        sparse = is_sparse(parts, order.num_nodes, sum(column.width for column in columns))
    form = max((nodes.precision for nodes in config.data.nodes), default="float32")
    features = write_features(parts, columns, order.spans, "sparse" if sparse else form, folder)
    for name, array in arrays.items():
        folder.save(name, array)
    types, has_label = order.spans if len(order.spans) > 1 else {}, is_labelled(arrays["labels"])
    facts = {
        "num_nodes": order.num_nodes,
        "columns": columns,
        "sparse": sparse,
        "classes": labels.classes if labels else [],
        "label_type": str(labels.type) if labels else "string",
        "node_types": {name: len(span) for name, span in types.items()},
        "labelled_types": [name for name, x in types.items() if has_label[x.start : x.stop].any()],
        "digests": {
            "features": features,
            "labels": digest(*arrays.values()),
        },
        "left_out": [
            [x.node_type, *pair] for x in order.tables for pair in x.table.left_out.items()
        ],
    }
    kept = {"classes", "label_type", "labelled_types"}
    return facts | (trained.model_dump(include=kept) if trained else {})


def _check_given(parts: list[TableFeatures], order: Order, trained: GraphFacts) -> None:
    given = {(column.table, column.node_type) for part in parts for column in part.columns}
    for column in trained.columns:
        is_needed = column.kind != TYPE and len(order.spans[column.node_type])
        if is_needed and (column.table, column.node_type) not in given:
            raise InputError(
                f'no table has the column "{column.name}" (a feature of the model).\n'
                "List the tables in data.nodes as they were in training."
            )
