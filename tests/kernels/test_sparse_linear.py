import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from transgnn.kernels.sparse_linear import SparseRows, sparse_linear, sparse_linear_plain


def sparse_rows(matrix):
    parts = (matrix.indptr.astype(np.int64), matrix.indices, matrix.data)
    return SparseRows(*map(torch.tensor, parts), matrix.shape[1])


@pytest.mark.parametrize("multiply", [sparse_linear, sparse_linear_plain])
@given(rows=st.integers(1, 30), width=st.integers(1, 20), density=st.floats(0, 1))
def test_equals_the_dense_product(multiply, rows, width, density):
    matrix = sparse.random_array((rows, width), density=density, format="csr", dtype="f4", rng=0)
    weight = torch.randn(5, width, requires_grad=True)
    found = multiply(sparse_rows(matrix), weight)
    expected = torch.tensor(matrix.toarray()) @ weight.T
    torch.testing.assert_close(found, expected)
    grads = [torch.autograd.grad(out.sin().sum(), weight) for out in (found, expected)]
    torch.testing.assert_close(*grads)


@given(rows=st.lists(st.integers(0, 11)), start=st.integers(0, 12), length=st.integers(0, 20))
def test_rows_are_taken_and_joined_as_in_scipy(rows, start, length):
    matrix = sparse.random_array((12, 6), density=0.2, format="csr", dtype="f4", rng=0)
    x, span = sparse_rows(matrix), slice(start, start + length)
    joined = SparseRows.cat([x[torch.tensor(rows, dtype=torch.int32)], x[span]])
    expected = np.concatenate([matrix.toarray()[rows], matrix.toarray()[span]])
    np.testing.assert_array_equal(sparse_linear(joined, torch.eye(6)), expected)
