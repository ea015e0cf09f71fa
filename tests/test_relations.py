"""Links with a direction and a relation, and `score` for tasks that rank by their embeddings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import transgnn
from events.logs import scores, write
from transgnn.graph.split import Split
from transgnn.graph.store import Graph, GraphFacts
from transgnn.storage.artifact import find
from transgnn.storage.folder import Folder
from transgnn.tasks.triples import Triples

GROUPS, SIZE = 8, 12
QUICK = ("task.kind=link", "model.kind=lightgcn", "train.epochs=15")


def triples(steps, count=1200):
    """An edge of a type goes so many groups further."""
    random, names = np.random.default_rng(0), np.array(list(steps))
    source, kind = (
        random.integers(GROUPS * SIZE, size=count),
        random.integers(len(names), size=count),
    )
    group = (source // SIZE + np.array(list(steps.values()))[kind]) % GROUPS
    target = group * SIZE + random.integers(SIZE, size=count)
    return pd.DataFrame({"source": source, "target": target, "relation": names[kind]})


def test_a_directed_link_is_told_from_its_reverse(tmp_path):
    edges = triples({"next": 1}, 600)[["source", "target"]]
    given = ("data.directed=true", "task.hard_negatives=0.25")
    metrics = transgnn.run(None, *write(tmp_path, edges=edges), *QUICK, *given)
    assert metrics["test"]["direction"] > 0.95 and metrics["test"]["roc_auc"] > 0.9
    there, back = (
        scores(tmp_path, x)["score"] for x in (edges, edges.set_axis(["target", "source"], axis=1))
    )
    assert (there > back).mean() > 0.95


def test_each_relation_has_its_own_targets(tmp_path):
    given = ("data={directed: true, reverse: true}", "data.edges.type_column=relation")
    metrics = transgnn.run(
        None, *write(tmp_path, edges=triples({"next": 1, "far": 3})), *QUICK, *given
    )
    usual = metrics["baselines"]["popularity"]["test"]["filtered_mrr"]
    assert metrics["test"]["filtered_mrr"] > 0.25 > 3 * usual
    for relation, group in (("next", 1), ("FAR", 3), ("next (reversed)", 7)):
        [best] = transgnn.recommend(tmp_path / "run", 0, k=1, relation=relation)
        asked = pd.DataFrame({"source": [0], "target": [best["neighbor"]], "relation": [relation]})
        assert int(best["neighbor"]) // SIZE == group
        assert scores(tmp_path, asked)["score"][0] == pytest.approx(best["score"], abs=1e-4)
    with pytest.raises(transgnn.InputError, match='Did you mean "next"'):
        transgnn.recommend(tmp_path / "run", 0, relation="nxt")


def test_filtered_ranks_equal_a_scan(tmp_path, monkeypatch):
    monkeypatch.setattr("transgnn.tasks.triples.NODES_AT_ONCE", 40)
    edges = triples({"a": 1, "b": 1, "c": 2})
    given = ("task.kind=link", "data.directed=true", "data.edges.type_column=relation")
    store = find(Folder(transgnn.stages.ingest(None, *write(tmp_path, edges=edges), *given)))
    known = Triples(Graph(store.folder, GraphFacts(**store.facts)))
    table = np.random.default_rng(0).integers(30, size=(3, 96, 96)).astype(np.float32)
    node = {int(x): at for at, x in enumerate(known.graph.ids().to_pylist())}
    true = {(node[s], node[t], "abc".index(r)) for s, t, r in edges.to_numpy()}
    held, ranks = known.held_out(Split.TEST, 2**30), []
    for s, t, r in held.tolist():
        others = table[r, s, [x for x in range(96) if (s, x, r) not in true and x != s]]
        ranks.append(1 + (others > table[r, s, t]).sum() + (others == table[r, s, t]).sum() / 2)
    assert set(map(tuple, held.tolist())) <= true and len(held) > len(
        np.unique(held[:, :2], axis=0)
    )
    found = known.filtered(held, lambda x, nodes: table[x[:, 2], x[:, 0], nodes.start : nodes.stop])
    assert found["filtered_mrr"] == pytest.approx(np.mean(1 / np.array(ranks)))


@pytest.mark.parametrize("name", ["blended_edges", "blended_links"])
def test_score_gives_what_recommend_ranks_by(name, tmp_path):
    run = Path(__file__).parent / "stored" / "2" / name
    best = pd.DataFrame(transgnn.recommend(run, [1, 2, 3], k=4))[::-1]
    best[["id", "neighbor"]].to_csv(tmp_path / "pairs.csv", index=False)
    found = pd.read_parquet(transgnn.score(run, tmp_path / "pairs.csv", tmp_path / "out.parquet"))
    np.testing.assert_allclose(found["score"], best["score"], atol=1e-4)
