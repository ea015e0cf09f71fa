"""Text through a real sentence-transformers model, which TRANSGNN_TEXT_MODEL names."""

import os

import numpy as np
import pytest

from transgnn.execution import shards

pytestmark = pytest.mark.slow
TEXTS = [
    "A dog barks loudly.",
    "Stock prices fell.",
    "",
    "The puppy is barking.",
    "Shares dropped today.",
]


def test_rows_get_the_models_vectors_in_any_shards(bench, monkeypatch):
    if not (model := os.environ.get("TRANSGNN_TEXT_MODEL")):
        pytest.skip("TRANSGNN_TEXT_MODEL does not name a model")
    from sentence_transformers import SentenceTransformer

    monkeypatch.setattr(shards, "MIN_SHARD", 2)
    nodes = {"id": [4, 3, 2, 1, 0, 4], "label": [0, 1, 0, 0, 1, 0], "bio": [*TEXTS, TEXTS[0]]}
    settings = (f"data.nodes.text_model={model}", "data.nodes.scaling=none")
    x = bench.graph(nodes, "source,target\n", *settings).features[::-1]
    np.testing.assert_allclose(x, SentenceTransformer(model).encode(TEXTS), atol=1e-5)
    assert x[0] @ x[3] > 0.5 > x[0] @ x[1]
    bench.graph(nodes, "0,1\n", *settings)
    assert len(list(bench.folder.glob("prepared/sentences-*"))) == 1
    assert "cannot be loaded" in bench.refusal(
        nodes, "0,1\n", f"data.nodes.text_model={bench.folder}"
    )
