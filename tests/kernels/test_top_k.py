import pytest
import torch

kernels = pytest.importorskip("transgnn.kernels.top_k_triton", exc_type=ImportError)


@pytest.mark.parametrize(("num_keys", "width", "k"), [(5, 3, 5), (700, 20, 3), (9000, 16, 1)])
def test_finds_the_best_keys(num_keys, width, k):
    """Runs in Triton's interpreter where there is no GPU. Whole numbers are exact in float16."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    keys = torch.randint(1, 30, (num_keys, width), device=device).float()
    queries = torch.randint(-9, 10, (6, width), device=device).float()
    queries[0] = -1  # all its scores are negative, so padding with zeros would win
    found = kernels.top_k(queries, kernels.padded(keys), num_keys, k)
    scores = queries @ keys.T
    expected = scores.gather(1, kernels.top_k_plain(queries, keys, k))
    torch.testing.assert_close(scores.gather(1, found).sort(descending=True).values, expected)
    assert all(len(set(row)) == k for row in found.tolist())
