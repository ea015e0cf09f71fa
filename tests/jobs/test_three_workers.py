"""Small graphs on an embedded Ray that has more workers than they need."""

import os

import numpy as np
import pandas as pd
import pytest

import transgnn
from transgnn.cluster.connect import connected

pytestmark = [pytest.mark.ray, pytest.mark.slow]
TEXTS = ["A dog barks loudly.", "Stock prices fell.", "The puppy is barking.", "Shares dropped."]


@pytest.fixture(scope="module", autouse=True)
def _ray():
    with connected("local", workers=3):
        yield


def test_eleven_nodes_three_of_them_isolated_are_exported_once_each(tmp_path):
    nodes = pd.DataFrame({"id": range(11), "label": np.arange(11) % 2, "x": np.arange(11.0) ** 2})
    edges = pd.DataFrame({"s": range(7), "t": range(1, 8), "w": range(1, 8), "k": list("abababa")})
    config = transgnn.from_graph(tmp_path, edges, nodes=nodes, label="label")
    settings = ("loader.batch_size=4", "train.workers=3", "train.epochs=2", "train.device=cpu")
    transgnn.run(config, *settings, "data.edges.weight=w", "data.edges.type_column=k")
    transgnn.predict(tmp_path / "run", f"output={tmp_path}/alone")
    ours, alone = (pd.read_parquet(tmp_path / name / "embeddings") for name in ("run", "alone"))
    assert ours["id"].tolist() == list(range(11))
    np.testing.assert_allclose(*(np.stack(x["embedding"]) for x in (ours, alone)), atol=1e-5)


def test_text_is_embedded_in_shards_on_ray(tmp_path):
    if not (model := os.environ.get("TRANSGNN_TEXT_MODEL")):
        pytest.skip("TRANSGNN_TEXT_MODEL does not name a model")
    which = np.random.default_rng(0).integers(4, size=5000)  # two shards
    nodes = pd.DataFrame({"id": range(5000), "label": which % 2, "bio": np.array(TEXTS)[which]})
    config = transgnn.from_graph(tmp_path, pd.DataFrame([(0, 1)]), nodes=nodes, label="label")
    text = f"data.nodes={{text_model: {model}, kinds: {{bio: text}}, scaling: none}}"
    x = np.load(transgnn.stages.ingest(config, text, "cluster.address=local") + "/features.npy")
    cosines = x @ x[which.tolist().index(0)]
    np.testing.assert_allclose(cosines[which == 0], 1, atol=1e-4)
    assert cosines[which == 2].min() > 0.5 > cosines[which % 2 == 1].max()
