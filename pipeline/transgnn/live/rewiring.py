"""Add a delta's edges to the lists of a static graph, and take its removed ones out."""

import numpy as np
from numpy import ndarray

from transgnn.live.delta import NO_PAIRS, Delta
from transgnn.live.patches import Lists
from transgnn.live.world import World


def rewire(world: World, delta: Delta, new: ndarray, reverses: bool) -> tuple[ndarray, ndarray]:
    """Return the nodes whose edges are others now, and the share of them that are.

    A repeated edge is merged, as in ingest. With `reverses`, each has a type for the way back.
    """
    facts, edges = world.facts, delta.edges
    ends, types, weights, gone = NO_PAIRS, np.empty(0, int), np.empty(0), delta.removed
    if edges:
        kept = (edges.ends >= 0).all(1) & (edges.ends[:, 0] != edges.ends[:, 1])
        kept &= edges.weights > 0
        ends, types, weights = edges.ends[kept], edges.types[kept], edges.weights[kept]
    if not facts.directed:
        back = types + reverses * len(facts.edge_types) // 2
        ends, gone = (np.concatenate([x, x[:, ::-1]]) for x in (ends, gone))
        types, weights = np.append(types, back), np.tile(weights, 2)
    added = {"others": ends[:, 0], "relations": types, "weights": weights}
    found = _rewired(world, "incoming", ends[:, 1], added, gone[:, ::-1], new)
    if not facts.directed:
        return found
    nodes, _ = _rewired(world, "outgoing", ends[:, 0], {"others": ends[:, 1]}, gone, new)
    every, shares = np.union1d(found[0], nodes), world["outgoing"].lengths
    amounts = 1 / (shares(every) + 1.0) * np.isin(every, nodes)  # only its degree is another
    amounts[np.searchsorted(every, found[0])] += found[1]
    return every, amounts


def _rewired(
    world: World, side: str, owners: ndarray, added: dict[str, ndarray], gone: ndarray, new: ndarray
) -> tuple[ndarray, ndarray]:
    """`gone` are pairs of an owner and another node."""
    nodes, lists = np.unique(np.concatenate([owners, gone[:, 0], new])), world[side]
    old = lists.take(nodes[: len(nodes) - len(new)])
    keys = nodes[old.owners()] << 32 | old["others"]
    kept = ~np.isin(keys, gone[:, 0] << 32 | gone[:, 1]) if len(gone) else np.ones(len(keys), bool)
    lost = keys[~kept] >> 32
    keys = np.concatenate([keys[kept], owners << 32 | added["others"]])
    order = keys.argsort(kind="stable")
    values = {
        x: np.concatenate([old[x][kept], added[x]])[order].astype(old[x].dtype) for x in lists.names
    }
    firsts = np.flatnonzero(np.diff(keys := keys[order], prepend=-1))
    merged = {name: x[firsts] for name, x in values.items()}
    if len(firsts) < len(keys) and "weights" in values:
        merged["weights"] = np.add.reduceat(values["weights"], firsts)
    if len(firsts) < len(keys) and "relations" in values:
        _join_types(merged["relations"], values["relations"], firsts, world.facts.relations)
    rows = Lists.of(np.searchsorted(nodes, keys[firsts] >> 32), len(nodes), merged)
    world.put(side, nodes, rows)
    changes = np.bincount(np.searchsorted(nodes, np.append(owners, lost)), minlength=len(nodes))
    return nodes, changes / (np.diff(rows.ptr) + 1)


def _join_types(merged: ndarray, every: ndarray, firsts: ndarray, sets: list[list[int]]) -> None:
    """A pair keeps its earlier types if the store has no number for the set of all."""
    numbers, stops = (
        {frozenset(x): at for at, x in enumerate(sets)},
        np.append(firsts[1:], len(every)),
    )
    for at in np.flatnonzero(stops - firsts > 1):
        types = frozenset(x for own in every[firsts[at] : stops[at]] for x in sets[own])
        merged[at] = numbers.get(types, merged[at])
