"""What a run exports, as other programs and `similar` and `recommend` read it."""

import json
import re
import shutil
from pathlib import Path

import duckdb
import faiss
import numpy as np
import pandas as pd
import pytest

import transgnn
from edge_graphs import settings
from small_graphs import random_edges
from transgnn.cli import main
from transgnn.infer import index

PAIRS = np.unique(random_edges(40, 300), axis=0)
TRAIN, TEST = PAIRS[np.arange(len(PAIRS)) % 6 > 0], PAIRS[::6]


def embeddings(run, kind=None):
    table = pd.read_parquet(f"{run}/embeddings")
    table = table[table["type"] == kind] if kind else table
    return table["id"].tolist(), np.stack(table["embedding"])


@pytest.fixture(scope="module")
def shop():
    more = ("task.item_length=0.5", "train.epochs=3", "export.formats=[npy,word2vec]")
    more += ("task.baselines=false",)
    config = settings(TRAIN, "task.kind=recommendation", *more, test=TEST)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "PART_VALUES", 16 * 15)
        return config.output, transgnn.run(config)


def test_recommendations_equal_a_full_sort_and_give_the_reported_recall(shop):
    run, metrics = shop
    (users, one), (items, other) = embeddings(run, "user"), embeddings(run, "item")
    found, recalls = pd.DataFrame(transgnn.recommend(run, users, k=20)), []
    for user, scores in zip(users, one @ other.T, strict=True):
        unseen = pd.Series(scores, items).drop(TRAIN[TRAIN[:, 0] == user, 1]).nlargest(20)
        own, wanted = found[found["id"] == user], TEST[TEST[:, 0] == user, 1]
        assert own["neighbor"].tolist() == unseen.index.tolist()
        np.testing.assert_allclose(own["score"], unseen, atol=1e-5)
        recalls += [np.isin(wanted, own["neighbor"]).mean()] if len(wanted) else []
    assert np.mean(recalls) == pytest.approx(metrics["test"]["recall@20"])


def test_the_command_prints_the_nearest_of_a_type_by_cosine(shop, capsys):
    items, x = embeddings(shop[0], "item")
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    with pytest.raises(SystemExit, match="0"):
        main(["similar", shop[0], "7", "--k", "3", "--json"])
    best = pd.Series(x @ x[items.index(7)], items).drop(7).nlargest(3)
    expected = [
        {"id": 7, "neighbor": i, "score": pytest.approx(s, abs=1e-5)} for i, s in best.items()
    ]
    assert json.loads(capsys.readouterr().out) == expected
    assert transgnn.similar(shop[0], "7", k=3, type="user") != expected


def test_mistakes_and_damage_get_a_message(shop, tmp_path):
    copy = Path(shutil.copytree(f"{shop[0]}/index", tmp_path / "copy" / "index"))
    (copy / "part-0.faiss").write_bytes(b"cut")
    for run, ids, options, expected in (
        (shop[0], "007", {}, 'no user has the id "007"'),
        (shop[0], 1, {"k": 0}, "k cannot be 0"),
        (shop[0], 1, {"unknown": "drop"}, "Choose error or skip"),
        (tmp_path, 1, {}, "has no index"),
        (copy.parent, 1, {}, "is damaged"),
    ):
        with pytest.raises(transgnn.InputError, match=expected):
            transgnn.recommend(run, ids, **options)


@pytest.mark.parametrize("search", [transgnn.similar, transgnn.recommend])
def test_unknown_ids_are_counted_and_can_be_skipped(shop, search, capsys):
    ids, counted = [7, "nope", 3, "nope2"], r'ids "nope", "nope2" \(2 of 4 ids\)'
    with pytest.raises(transgnn.InputError, match=f"{counted}.\n.*--unknown skip"):
        search(shop[0], ids)
    assert search(shop[0], ids, unknown="skip") == search(shop[0], [7, 3])
    assert re.search(f"warning: .*{counted}", capsys.readouterr().err)
    assert search(shop[0], "nope", unknown="skip") == []


def test_pandas_duckdb_numpy_and_faiss_read_the_exports(shop):
    run, (ids, x) = shop[0], embeddings(shop[0])
    rows = duckdb.execute(
        "SELECT id, embedding FROM read_parquet(?)", [f"{run}/embeddings/*"]
    ).fetchall()
    assert rows == list(zip(ids, x.tolist(), strict=True))
    np.testing.assert_array_equal(np.load(f"{run}/npy/embeddings.npy"), x)
    assert pd.read_csv(f"{run}/npy/ids.csv")["id"].tolist() == ids
    part = faiss.read_index(f"{run}/index/part-0.faiss")
    assert part.search(x[:15], 1)[1].ravel().tolist() == list(range(15))
    words = pd.read_csv(
        f"{run}/word2vec/embeddings.txt", sep=" ", skiprows=1, header=None, index_col=0
    )
    assert Path(f"{run}/word2vec/embeddings.txt").read_text().startswith(f"{len(x)} 16\nuser:0 ")
    np.testing.assert_array_equal(words.to_numpy(np.float32), x)
