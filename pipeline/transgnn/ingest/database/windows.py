"""Choose, from the training period, the windows and what each foreign key adds up in them."""

import numpy as np
from numpy import ndarray

from transgnn.graph.columns import EMPTY, starts_of
from transgnn.graph.events import Past
from transgnn.graph.features import SparseFeatures, taken
from transgnn.graph.schema import Asked, Channel, Link, Windowed, Windows
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.ingest.columns.choice import transform_class

HOUR, DAY = 3600, 86_400
LADDER = (60, 600, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 90 * DAY, 365 * DAY, 1095 * DAY)
SPANS = 4
SAMPLED = 2**14
OF_A_TABLE = 96  # channels, which its links share
MIN_MEANS, MAX_MEANS, MAX_SUMS, MAX_VIA = 4, 24, 6, 8
RAREST = 0.01  # of a flag or a category's value


def plan_windows(graph: Graph) -> Windows:
    schema, facts = graph.facts.database, graph.events.facts
    assert schema
    place = {table.name: at for at, table in enumerate(schema.tables)}
    offered = [_channels(graph, at) for at in place.values()]
    links = [x for x in schema.links if x.name in facts.types]

    def windowed(link: Link) -> Windowed:
        rivals = sum(x.is_timed and x.parent == link.parent for x in links)
        most = min(max(OF_A_TABLE // rivals, MIN_MEANS), MAX_MEANS)
        means, sums = offered[place[link.child]]
        others = [x for x in links if x.child == link.child and x is not link]
        via = [
            channel.model_copy(update={"via": x.name})
            for x in others
            for channel in offered[place[x.parent]][0][: min(MAX_VIA, most) // len(others)]
        ]
        channels = means[:most] + via + sums[: min(MAX_SUMS, most // 2)]
        ends = {"child": place[link.child], "parent": place[link.parent]}
        return Windowed(link=link.name, channels=channels, **ends)

    timed, asked = [windowed(x) for x in links if x.is_timed], []
    nodes = graph.events.of_examples("ends")[graph.examples(Split.TRAIN, 0).items, 0]
    for at in np.unique(graph.facts.types_of(nodes)).tolist():
        name, has_windows = schema.tables[at].name, {x.parent for x in timed}
        own = [
            (start, x) for start, x in starts_of(graph.facts.columns).items() if x.node_type == name
        ]
        dates = [start for start, x in own if x.kind == "date" and facts.past.seconds]
        parents = {x.name: place[x.parent] for x in links if x.child == name}
        parents = {link: parent for link, parent in parents.items() if parent in has_windows}
        asked.append(Asked(table=at, dates=dates[:MAX_SUMS], parents=parents))
    return Windows(spans=_spans(facts.past), links=timed, asked=asked)


def _spans(past: Past) -> list[float]:
    """Return the longest usual ones that training sees filled, or else shares of its period."""
    usual = (
        [x / past.seconds for x in LADDER if x / past.seconds <= past.span / 2]
        if past.seconds
        else []
    )
    return usual[-SPANS:] if usual[SPANS - 1 :] else [past.span / 4**x for x in range(SPANS, 0, -1)]


def _seen(graph: Graph, nodes: range) -> ndarray:
    """Return some of those that training's last example can see."""
    found = np.arange(nodes.start, nodes.stop, dtype=np.int32)
    if graph.folder.has_array("node_times"):
        born = graph.folder.array("node_times")[nodes.start : nodes.stop]
        found = found[born <= min(graph.events.facts.past.until, graph.events.facts.last_read)]
    return found[:: max(-(-len(found) // SAMPLED), 1)]


def _channels(graph: Graph, table: int) -> tuple[list[Channel], list[Channel]]:
    """Return what to average, numbers and then the most varied flags, and what to sum."""
    assert graph.facts.database
    name, nodes = graph.facts.database.tables[table].name, _seen(graph, graph.facts.spans[table])
    own = {at: x for at, x in starts_of(graph.facts.columns).items() if x.node_type == name}
    if not (len(nodes) and own):
        return [], []
    if isinstance(rows := graph.features[nodes], SparseFeatures):
        shares = np.bincount(rows.indices[rows.values > 0], minlength=rows.width) / len(nodes)
    else:
        shares = (rows > 0).mean(0)
    numbers = [at for at, x in own.items() if x.kind == "number"][:MAX_MEANS]
    values = taken(graph.features, nodes, np.array(numbers, int))
    varied = [(at, x) for at, x in zip(numbers, values.T, strict=True) if np.ptp(x)]
    flags = [
        at
        for start, x in own.items()
        if x.kind in (EMPTY, "list") or transform_class(x.kind).is_one_hot
        for at in range(start, start + x.width)
        if RAREST <= shares[at] <= 1 - RAREST
    ]
    flags.sort(key=lambda at: abs(shares[at] - 0.5))
    first = [at for at, _ in varied[: MAX_MEANS - min(len(flags), MAX_MEANS // 3)]]
    units = {at: float(np.abs(own[at].given(x)).mean()) for at, x in varied}
    return (
        [Channel(feature=at, table=table) for at in (*first, *flags)],
        [Channel(feature=at, table=table, unit=unit) for at, unit in units.items() if unit],
    )
