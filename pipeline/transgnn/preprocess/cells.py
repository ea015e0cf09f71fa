"""An inverted index that is cut by cell, so that a query meets few parts on a graph of any size.

k-means divides the projected keys into regions, and each region into cells of a fixed size. A task
builds each region's part. A query ranks the regions, then the cells of the nearest ones, and is
sent to the owners of its best cells.

| Array | Holds |
|---|---|
| basis, regions | the projection, and the regions' centres |
| members, bounds | for each shard, its keys' rows by region, and where each region's start |
| parts | for each region, what `cell_part.pack` returned |
| centres | for each region, one tile of its cells' centres. Every machine maps them all |
"""

import math
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import faiss
import numpy as np
from numpy import ndarray
from threadpoolctl import threadpool_limits

from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill, ranges
from transgnn.graph.features import bounds
from transgnn.kernels.rows import chunks
from transgnn.kernels.tiles import as_tiles, ids_of, merge, no_hits, scan, scores_of
from transgnn.preprocess import cell_part, index
from transgnn.preprocess.cell_part import INNER, Visit, answer, pack, tile_starts
from transgnn.preprocess.index import by_blas
from transgnn.preprocess.projection import choose_basis, project
from transgnn.preprocess.recall import Truth
from transgnn.preprocess.space import Space
from transgnn.storage import owners
from transgnn.storage.folder import Folder
from transgnn.storage.spread import Spread, entries, spread

CELL_KEYS, CODED_CELL_KEYS = 512, 256
REGION_KEYS, REGION_VALUES = 2**18, 2**25  # at most, on average
FEWEST_REGIONS, FEWEST_CODED_REGIONS = 8, 4  # so that several machines share a small index too
MOST_REACH = 16  # regions that a query meets
LOSS = 1 / 6  # of the misses that the recall allows, the share that may lie in other regions
CELL_BITS = 14  # of a cell's number; those above are its region's
ROWS_PER_CENTRE, ROUNDS = 32, 8  # of k-means
SAMPLE_KEYS, SAMPLE_VALUES = 2**14, 2**25
SHARD_KEYS = 2**17
LAYOUT, STARTS = "layout.json", "starts.json"


@dataclass(frozen=True)
class Layout:
    width: int
    codes: int  # for each key, or 0 where the keys are kept as they are
    regions: int
    cell_keys: int
    reach: int = MOST_REACH


def write_cells(space: Space, executor: Executor) -> None:
    """`Truth.find` comes first."""
    folder, rows = space.folder, range(len(space.span))
    if not folder.exists(LAYOUT):
        executor.call("preprocess", partial(_lay_out, space))
    layout = Layout(**folder.read_json(LAYOUT))
    work, names = partial(_members, space), ["members", "bounds"]
    made = fill(executor, "preprocess", "regions", work, ranges(rows, SHARD_KEYS), folder, names)
    size = -(-len(rows) // layout.regions)  # the ranges only number the regions, and show progress
    every = ranges(range(size * layout.regions), size)
    build, names = partial(_region, space, layout, _starts(made["members"])), ["parts", "centres"]
    made = fill(executor, "preprocess", "indexing", build, every, folder, names)
    folder.write_json(STARTS, {name: _starts(made[name]).tolist() for name in names})
    folder.remove_array("members")


def _starts(lengths: list[int]) -> ndarray:
    return np.cumsum([0, *lengths])


@by_blas()
def _lay_out(space: Space) -> None:
    (num_keys, full), truth = space.keys.shape, Truth.read(space)
    sample = space.keys[space.drawn(min(SAMPLE_KEYS, SAMPLE_VALUES // min(full, 2**12)), seed=0)]
    with threadpool_limits(1):
        basis = choose_basis(space, sample, truth)
    width, codes = basis.shape[1], 0
    fewest, cell_keys = FEWEST_REGIONS, min(CELL_KEYS, math.isqrt(num_keys))
    if width > cell_part.NARROW:
        codes = width if 2 * width <= min(full, index.MAX_WIDTH) else width // 2
        fewest, cell_keys = FEWEST_CODED_REGIONS, min(CODED_CELL_KEYS, math.isqrt(num_keys // 4))
    regions = max(-(-num_keys // min(REGION_KEYS, REGION_VALUES // width)), fewest)
    rows = space.drawn(max(ROWS_PER_CENTRE * regions, SAMPLE_KEYS), seed=0)
    keys = _projected(space, basis, rows)
    centres = _centres(keys[_few_copies(keys, 1)], regions, len(keys))
    space.folder.save("basis", basis)
    space.folder.save("regions", centres)
    reach = _least_reach(space, truth, basis, centres)
    layout = Layout(width, codes, len(centres), max(cell_keys, 1), reach)
    space.folder.write_json(LAYOUT, asdict(layout))


def _least_reach(space: Space, truth: Truth, basis: ndarray, centres: ndarray) -> int:
    """Return how many of a query's nearest regions hold nearly all of its true best keys."""
    queries, ranks = np.nonzero(truth.best[:, : space.settings.count] >= 0)
    rows, which = np.unique(truth.best[queries, ranks] - space.span.start, return_inverse=True)
    homes = faiss.knn(_projected(space, basis, rows), centres, 1, INNER)[1][which]
    most = min(MOST_REACH, len(centres))
    nearest = faiss.knn(project(truth.queries, basis), centres, most, INNER)[1]
    missed = len(queries) - (nearest[queries] == homes).sum(0).cumsum()
    return min(1 + int((missed > LOSS * (1 - space.settings.recall) * len(queries)).sum()), most)


def _projected(space: Space, basis: ndarray, rows: ndarray) -> ndarray:
    keys = np.empty((len(rows), basis.shape[1]), np.float32)
    for at in chunks(range(len(rows)), 8 * min(len(basis), 2**10)):  # they stay in the cache
        keys[at[0] : at[-1] + 1] = project(space.keys[rows[at]], basis)
    return keys


def _centres(keys: ndarray, count: int, rows_per_centre: int = ROWS_PER_CENTRE) -> ndarray:
    """Return up to `count` unit vectors."""
    if not len(keys):
        return keys
    options = {"max_points_per_centroid": rows_per_centre, "min_points_per_centroid": 1}
    means = faiss.Kmeans(
        keys.shape[1], min(count, len(keys)), niter=ROUNDS, spherical=True, **options
    )
    means.train(keys)
    centres = np.asarray(means.centroids)
    faiss.normalize_L2(centres)  # with a centre for each key, FAISS only copies them
    return centres


def _few_copies(keys: ndarray, most: int) -> ndarray:
    """Return which keys are among the first `most` of their equals.

    No search needs more, and k-means cannot split them: their cell would grow with the graph.
    """
    factors = np.random.default_rng(0).integers(2**63, size=keys.shape[1], dtype=np.uint64) * 2 + 1
    hashes = np.einsum("ij,j->i", keys.view(np.uint32), factors)
    is_kept, ordered = np.ones(len(keys), bool), np.sort(hashes)
    if (is_extra := ordered[most:] == ordered[:-most]).any():
        is_kept[hashes.argsort(stable=True)[most:]] = ~is_extra
    return is_kept


@by_blas()
def _members(space: Space, shard: range) -> dict[str, ndarray]:
    basis, centres = space.folder.array("basis"), space.folder.array("regions")
    rows = np.arange(shard.start, shard.stop, dtype=np.int32)
    keys = _projected(space, basis, rows)
    is_kept = _few_copies(keys, space.settings.count + 1)
    regions = faiss.knn(keys, centres, 1, INNER)[1][is_kept, 0].astype(np.uint16)
    sizes = np.bincount(regions, minlength=len(centres)).tolist()
    return {"members": rows[is_kept][regions.argsort(stable=True)], "bounds": _starts(sizes)}


@by_blas()
def _region(space: Space, layout: Layout, firsts: ndarray, place: range) -> dict[str, ndarray]:
    region, folder = place.start // len(place), space.folder
    at = np.arange(len(firsts) - 1) * (layout.regions + 1) + region
    starts, stops = bounds(spread(folder, "bounds"), at)
    rows = entries(spread(folder, "members"), firsts[:-1] + starts, firsts[:-1] + stops)
    keys = _projected(space, folder.array("basis"), rows)
    if not (is_kept := _few_copies(keys, space.settings.count + 1)).all():
        rows, keys = rows[is_kept], keys[is_kept]
    centres = _centres(keys, min(-(-len(keys) // layout.cell_keys), 2**CELL_BITS))
    numbers = np.arange(len(centres)) + (region << CELL_BITS)
    return {
        "parts": pack(keys, rows, centres, layout.codes),
        "centres": as_tiles(centres, numbers, np.zeros(len(centres), int), 1)[1],
    }


class Cells:
    """The index that `write_cells` stored."""

    def __init__(self, folder: Folder) -> None:
        self.layout, starts = Layout(**folder.read_json(LAYOUT)), folder.read_json(STARTS)
        self.basis, self.regions = folder.array("basis"), folder.array("regions")
        self.centres = np.array(starts["centres"]), folder.array("centres")
        self.stored, self.firsts = spread(folder, "parts"), starts["parts"][:-1]
        if isinstance(self.stored, Spread) and self.layout.regions > 1:
            self.parts: list[Any] = list(self.stored.parts)
        else:
            self.stored = self.stored[:]
            self.parts = np.split(self.stored, self.firsts[1:])

    def reach(self, probes: int) -> int:
        return min(max(probes // 2, 4), self.layout.reach, self.layout.regions)

    @by_blas()
    def candidates(self, queries: ndarray, probes: int, count: int) -> ndarray:
        """Return the rows of the `count` best keys in each query's `probes` best cells."""
        queries = project(queries, self.basis)
        regions = faiss.knn(queries, self.regions, self.reach(probes), INNER)[1]
        hits = scan(*self.centres, queries, regions, probes)
        cells = ids_of(hits), scores_of(hits) if self.layout.codes else None
        if not (self.layout.codes or isinstance(self.stored, Spread)):
            return ids_of(self._scan_here(queries, cells[0], count))
        parts = cells[0] >> CELL_BITS
        home, parts = parts[:, 0].copy(), np.sort(parts, 1)
        is_other = (parts != home[:, None]) & (parts >= 0)
        is_other[:, 1:] &= parts[:, 1:] != parts[:, :-1]
        best, rows = no_hits(len(queries), count), np.flatnonzero(home >= 0)
        # What the best cell's part gives is a floor, which few keys of the other parts pass.
        # FAISS takes no floor, and is asked for fewer.
        self._visit(queries, cells, best, rows, home[rows], count)
        fewer = -(-count // 2) if self.layout.codes else count
        self._visit(queries, cells, best, is_other.nonzero()[0], parts[is_other], fewer)
        return ids_of(best[:, :count])

    def _scan_here(self, queries: ndarray, cells: ndarray, count: int) -> ndarray:
        """Return the hits that the parts would give, in one pass. A part's head is a cell too."""
        each = [first + tile_starts(x) for first, x in zip(self.firsts, self.parts, strict=True)]
        before = _starts([len(starts) for starts in each[:-1]])
        shifts = np.append(before - (np.arange(len(each)) << CELL_BITS), 0).astype(np.int32)
        cells = cells + shifts[cells >> CELL_BITS]
        return scan(np.concatenate(each), self.stored.view(np.float32), queries, cells, count)

    def _visit(
        self,
        queries: ndarray,
        cells: tuple[ndarray, ndarray | None],
        best: ndarray,
        rows: ndarray,
        parts: ndarray,
        count: int,
    ) -> None:
        """Send each of `rows` to its part, and add the answers to `best`."""
        groups = np.split(
            rows[parts.astype(np.uint16).argsort(stable=True)], np.bincount(parts).cumsum()
        )
        floors = scores_of(best[:, count - 1])
        visits = {
            part: Visit(
                self.parts[part],
                queries.take(own, 0),
                cells[0].take(own, 0) - (part << CELL_BITS),
                None if cells[1] is None else cells[1].take(own, 0),
                floors[own],
                count,
            )
            for part, own in enumerate(groups)
            if len(own)
        }
        for part, found in owners.ask(answer, visits).items():
            merge(best, groups[part], found)
