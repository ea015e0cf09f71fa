import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from transgnn.kernels import tiles

SEEDS = st.integers(0, 2**16)


def whole_numbers(random, *shape):
    """Their products are exact, and often equal."""
    return random.integers(-3, 4, shape).astype(np.float32)


@given(
    seed=SEEDS,
    num_keys=st.sampled_from([0, 1, 33, 200, 3 * tiles.KEYS]),
    num_cells=st.integers(1, 5),
    width=st.integers(1, 32),
    count=st.integers(1, 40),
    floor=st.sampled_from([-np.inf, -2, 5]),
)
def test_a_scan_gives_the_best_of_each_query_s_cells(
    seed, num_keys, num_cells, width, count, floor
):
    random = np.random.default_rng(seed)
    keys, queries = whole_numbers(random, num_keys, width), whole_numbers(random, 21, width)
    ids, homes = 3 * random.permutation(num_keys), random.integers(num_cells, size=num_keys)
    cells = np.stack([random.permutation(num_cells + 2)[:3] - 1 for _ in queries])
    floors = np.full(len(queries), floor, np.float32)
    stored = tiles.as_tiles(keys, ids, homes, num_cells)
    hits = tiles.scan(*stored, queries, cells, count, floors)
    for query, visited, row in zip(queries, cells, hits, strict=True):
        scores = keys @ query
        seen = np.flatnonzero(np.isin(homes, visited) & (scores >= floor))
        best = seen[np.lexsort((ids[seen], -scores[seen]))][:count]
        short = count - len(best)
        assert tiles.ids_of(row).tolist() == [*ids[best], *[-1] * short]
        assert tiles.scores_of(row).tolist() == [*scores[best], *[-np.inf] * short]


@given(seed=SEEDS, count=st.integers(1, 20), size=st.integers(1, 30))
def test_merged_hits_are_the_best_of_all(seed, count, size):
    random, rows = np.random.default_rng(seed), np.array([3, 0, 1])
    ids = np.stack([random.permutation(2 * size) - 1 for _ in rows])
    hits = tiles.as_hits(ids, random.normal(size=ids.shape).astype(np.float32))
    best = tiles.no_hits(4, count)
    for half in np.hsplit(hits, 2):
        tiles.merge(best, rows, half)
    every = np.hstack([hits, tiles.no_hits(len(rows), count)])
    np.testing.assert_array_equal(best[rows, :count], np.sort(every)[:, ::-1][:, :count])
    assert (tiles.ids_of(best[2]) == -1).all()


@given(seed=SEEDS, rows=st.integers(1, 150), full=st.integers(1, 40), width=st.integers(1, 70))
def test_a_projected_row_does_not_depend_on_the_others(seed, rows, full, width):
    random = np.random.default_rng(seed)
    x, basis = (random.standard_normal(x, np.float32) for x in ((rows, full), (full, width)))
    found = tiles.projected(x, basis)
    np.testing.assert_allclose(found, x @ basis, atol=1e-4)
    np.testing.assert_array_equal(tiles.projected(x[-1:], basis), found[-1:])
