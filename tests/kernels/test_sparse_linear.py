import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from transgnn.kernels.sparse_linear import SparseRows, sparse_linear


@given(rows=st.integers(1, 30), width=st.integers(1, 20), density=st.floats(0, 1))
def test_equals_the_dense_product(rows, width, density):
    matrix = sparse.random_array((rows, width), density=density, format="csr", dtype="f4", rng=0)
    x = SparseRows(matrix.indptr.astype(np.int64), matrix.indices, torch.tensor(matrix.data), width)
    weight = torch.randn(5, width, requires_grad=True)
    found, expected = sparse_linear(x, weight), torch.tensor(matrix.toarray()) @ weight.T
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(x.dense(), torch.tensor(matrix.toarray()))
    grads = [torch.autograd.grad(out.sin().sum(), weight) for out in (found, expected)]
    torch.testing.assert_close(*grads)
