"""Store the labels, the split and the features of nodes that are in order."""

from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.graph.columns import TYPE
from transgnn.graph.store import GraphFacts
from transgnn.ingest.columns.moments import Seen
from transgnn.ingest.columns.writing import TableFeatures, all_columns, is_sparse, write_features
from transgnn.ingest.digests import digests_of
from transgnn.ingest.nodes.labels import Labels
from transgnn.ingest.nodes.order import Order
from transgnn.ingest.nodes.rows import SCRATCH_NAME
from transgnn.ingest.nodes.supervision import arrange_roles, seen_nodes, write_labels
from transgnn.ingest.problems import any_reported, attempt
from transgnn.ingest.workers import Workers
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder


def write_nodes(
    config: Config,
    order: Order,
    labels: Labels | None,
    trained: GraphFacts | None,
    sentences: Folder | None,
    folder: Folder,
    workers: Workers,
    seen: Seen | None = None,
    by_table: bool = False,
) -> Facts:
    """Return the facts about the nodes, or none if there are problems. A fit reads those `seen`.

    The tables' rows, with their ids, are then gone from scratch.
    """
    roles = [arrange_roles(workers, placed, labels) for placed in order.tables]
    arrays, labelled_types = write_labels(config, labels, order, roles, trained, folder, workers)
    seen = seen or seen_nodes(config, folder, workers)
    trained_nodes = (trained or order).num_nodes
    parts = []
    for placed, own in zip(order.tables, roles, strict=True):
        notation = placed.table.notation()
        with attempt():
            if part := placed.table.features(
                workers, own.nodes, own.values.repeats, seen, trained_nodes, notation, sentences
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
        sparse = is_sparse(
            parts, order.num_nodes, sum(column.width for column in columns), by_table
        )
    form = max((nodes.precision for nodes in config.data.nodes), default="float32")
    form = "sparse" if sparse else form
    hashed = {"features": write_features(workers, parts, columns, order.spans, form, folder)}
    workers.scratch.remove(SCRATCH_NAME)
    types = order.spans if len(order.spans) > 1 else {}
    facts = {
        "num_nodes": order.num_nodes,
        "columns": columns,
        "sparse": sparse,
        "classes": labels.classes if labels else [],
        "label_type": str(labels.type) if labels else "string",
        "node_types": {name: len(span) for name, span in types.items()},
        "labelled_types": labelled_types,
        "digests": digests_of(
            workers, folder, hashed | {"labels": arrays}, order.num_nodes, trained
        ),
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
