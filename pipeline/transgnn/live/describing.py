"""Give new nodes what preprocessing gives the others: encodings, structural features and ids."""

import numpy as np
from numpy import ndarray
from scipy import sparse

from transgnn.config.spec import RunSpec
from transgnn.graph.features import dense
from transgnn.graph.split import blanked
from transgnn.kernels.rows import unit_rows
from transgnn.live.world import World
from transgnn.preprocess import structural
from transgnn.preprocess.encodings.pagerank import DAMPING

FOLLOWED = 256  # neighbours, evenly spaced
MAX_SMOOTHED = 2**14  # nodes whose noise is made again; beyond that, the neighbours' mean serves


def describe(world: World, spec: RunSpec, new: ndarray, changed: ndarray, rewired: ndarray) -> None:
    """Degrees also follow the `rewired` nodes. Other encodings stay as they are."""
    for kind in spec.encodings:
        if kind == "degree":
            sides = ("incoming", "outgoing")[: 1 + world.facts.directed]
            degrees = np.column_stack([world[side].lengths(rewired) for side in sides])
            world.put(kind, rewired, degrees.astype(np.float32))
        elif kind == "pagerank":
            _pagerank(world, new)
        elif len(new):
            mean = _neighbours_mean(world, kind, new)
            world.put(kind, new, _smoothed(world, new, mean) if kind == "community" else mean)
    if "inputs" in world.arrays and len(changed):
        _structural(world, new, changed)
    if "ids" in world.arrays and len(new):
        world.put("ids", new, _neighbours_mean(world, "ids", new, ("incoming", "outgoing")))
    if "known" in world.arrays and len(new):
        like = world["known"][np.zeros(len(new), int)]
        world.put("known", new, blanked(like, np.ones(len(new), bool)))


def _neighbours_mean(
    world: World, name: str, new: ndarray, sides: tuple[str, ...] = ("incoming",)
) -> ndarray:
    """Return that of the neighbours which are not new."""
    total, count = np.float32(0), np.zeros(len(new))
    for side in sides[: 1 + world.facts.directed]:
        lists = world[side].take(new, FOLLOWED)
        is_old = lists["others"] < new[0]
        places = np.arange(lists.size)
        summing = sparse.csr_array(
            (is_old.astype(np.float32), places, lists.ptr), (len(new), lists.size)
        )
        total = total + summing @ world[name][np.where(is_old, lists["others"], 0)]
        count += np.bincount(lists.owners(), is_old, len(new))
    return (total / count.clip(1)[:, None]).astype(np.float32)


def _pagerank(world: World, new: ndarray) -> None:
    """One step of the power iteration, from the ranks that the others have."""
    lists = world["incoming"].take(new)
    others, is_old = lists["others"], lists["others"] < world.names.count - len(new)
    ranks = np.where(is_old, world["pagerank"][np.where(is_old, others, 0)][:, 0], 1)
    shares = ranks / world["outgoing"].lengths(others).clip(1)
    received = np.bincount(lists.owners(), shares, len(new))
    world.put("pagerank", new, (DAMPING * received + 1 - DAMPING)[:, None].astype(np.float32))


def _smoothed(world: World, nodes: ndarray, otherwise: ndarray) -> ndarray:
    """Return what `structural.smoothed_noise` would, if that takes few nodes."""
    rings, rows = [nodes], []
    for _ in range(structural.ROUNDS):
        if world["incoming"].lengths(rings[-1]).sum() > MAX_SMOOTHED * min(len(nodes), 64):
            return unit_rows(otherwise)
        rows.append(world["incoming"].take(rings[-1]))
        rings.append(np.union1d(rings[-1], rows[-1]["others"]))
    x = structural.noise(world.names.hashes_of(rings[-1]), otherwise.shape[1])
    for inner, outer, lists in reversed(list(zip(rings, rings[1:], rows, strict=False))):
        entries = (
            np.ones(lists.size, np.float32),
            np.searchsorted(outer, lists["others"]),
            lists.ptr,
        )
        summing = sparse.csr_array(entries, (len(inner), len(outer)))
        x = unit_rows(summing @ x + x[np.searchsorted(outer, inner)])
    return x


def _structural(world: World, new: ndarray, changed: ndarray) -> None:
    facts, own = world.facts, world.facts.num_features
    rows = world["inputs"][changed[: len(changed) - len(new)]]
    if len(new):
        made = _neighbours_mean(world, "inputs", new)
        made[:, own:-1] = _smoothed(world, new, made[:, own:-1]) * np.sqrt(structural.WIDTH)
        typical = np.log1p(facts.num_edges / facts.num_nodes)
        made[:, -1] = np.log1p(world["incoming"].lengths(new)) - typical
        rows = np.concatenate([rows, made])
    if own:
        rows[:, :own] = dense(world.features(changed))
    world.put("inputs", changed, rows)
