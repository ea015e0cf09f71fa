import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from transgnn.graph.features import SparseFeatures
from transgnn.kernels.keyed import UNIT, add_keys, key_products
from transgnn.kernels.rows import unit_rows


@given(
    seed=st.integers(0, 2**16),
    form=st.sampled_from(["float32", "float16", "sparse"]),
    width=st.integers(1, 70),
    longest=st.integers(0, 9),
    is_scaled=st.booleans(),
)
def test_sums_and_products_equal_those_of_stored_keys(seed, form, width, longest, is_scaled):
    random = np.random.default_rng(seed)
    x = random.normal(size=(12, width)) * (random.random((12, width)) < 0.6)
    x[0], x[1] = 0, 1e-6 * x[1]  # float16 holds the second without its leading bit
    x = x.astype(np.float16 if form == "float16" else np.float32)
    scaling = random.normal(size=(2, width)) * [[1], [form != "sparse"]] if is_scaled else UNIT
    keys = x * scaling[0] + scaling[1] if is_scaled else unit_rows(x.astype(np.float32))
    if form == "sparse":
        matrix = sparse.csr_array(x)
        x = SparseFeatures(matrix.indptr.astype(np.int64), matrix.indices, matrix.data, width)
    lengths = random.integers(longest + 1, size=7)
    ptr, lists = np.append(0, lengths.cumsum()), np.repeat(np.arange(7), lengths)
    rows = random.integers(-1, 12, ptr[-1])

    queries = random.standard_normal((7, width), np.float32)
    plain = np.where(rows < 0, -np.inf, (queries[lists] * keys[rows]).sum(1))
    np.testing.assert_allclose(key_products(x, scaling, ptr, rows, queries), plain, atol=1e-4)

    sums = queries.copy()
    add_keys(x, scaling, ptr, rows.clip(0), sums)
    np.add.at(queries, lists, keys[rows.clip(0)])
    np.testing.assert_allclose(sums, queries, atol=1e-4)
