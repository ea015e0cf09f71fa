"""Text as words that are weighed by their rarity."""

import json
from pathlib import Path

import numpy as np
import pytest

import transgnn
from transgnn.graph.features import dense
from transgnn.graph.store import Graph, GraphFacts
from transgnn.storage.folder import Folder

TEXTS = [f"The word{at % 7} and other{at % 40} only{at}" for at in range(120)]


def ingested(folder, *more):
    rows = (f"{at},{text}\n" for at, text in enumerate([*TEXTS, ""]))
    (folder / "nodes.csv").write_text("id,bio\n" + "".join(rows))
    (folder / "edges.csv").write_text("source,target\n0,1\n")
    tables = [f"data.{x}.path={folder}/{x}.csv" for x in ("nodes", "edges")]
    store = transgnn.stages.ingest(None, *tables, f"output={folder}/run", *more)
    facts = GraphFacts(**json.loads(Path(store, "manifest.json").read_text())["facts"])
    return facts.columns[0], dense(Graph(Folder(store), facts).features[np.arange(121)])


def test_a_rare_word_weighs_more_and_single_ones_share_a_feature(tmp_path):
    column, x = ingested(tmp_path)
    assert column.width == 2 + 7 + 40 + 1
    weights = {word: x[0, at] for at, word in enumerate([*column.values, "only0"]) if x[0, at]}
    expected = np.log1p(121 / np.array([120, 3, 120, 18, 120]))
    assert list(weights) == ["and", "other0", "the", "word0", "only0"]
    assert list(weights.values()) == pytest.approx(expected / np.linalg.norm(expected), abs=0.002)
    assert x.any(1).sum() == len(TEXTS)


@pytest.mark.parametrize(
    ("given", "width"),
    [("features.text=hashed", 2048), *((f"data.nodes.text_width={x}", x) for x in (64, 2048))],
)
def test_words_are_hashed_where_that_is_asked_for(tmp_path, given, width):
    column, _ = ingested(tmp_path, given)
    assert (column.kind, column.width) == ("text", width)
