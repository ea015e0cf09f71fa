"""An update gives what `predict` would, shares the old run's files, and never changes them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import transgnn
from live import grown


def contents(folder):
    return {x: x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def assert_near(run, expected, least=0.97):
    ours, theirs = grown.exported(run)["embedding"], grown.exported(expected)["embedding"]
    assert sorted(ours.index) == sorted(theirs.index)
    cosines = grown.cosines(ours, theirs[ours.index])
    assert cosines.mean() > 0.997 and cosines.min() > least


def test_updates_follow_each_other_and_stand_alone(labelled, tmp_path):
    run, whole, (nodes, edges) = labelled
    run = Path(shutil.copytree(run, tmp_path / "first"))
    before, last = contents(run), run
    is_later = edges["from"].isin(nodes["name"][3:]) | edges["to"].isin(nodes["name"][3:])
    for at, own in enumerate([(nodes[:3], edges[~is_later]), (nodes[3:], edges[is_later])]):
        found = transgnn.update(last, *grown.written(tmp_path / str(at), *own))["update"]
        last = tmp_path / str(at) / "run"
    assert (found["new_nodes"], found["updates"], found["drift"]["train_again"]) == (3, 2, False)
    assert 3 < found["computed_nodes"] < found["nodes"] == grown.COUNT
    assert contents(run) == before
    assert next(last.glob("prepared/graph-*/indices.npy")).stat().st_nlink == 3
    for earlier in (run, tmp_path / "0"):
        shutil.rmtree(earlier)
    assert_near(last, whole)
    ours, theirs = (grown.exported(x, "predictions") for x in (last, whole))
    assert list(ours.columns) == list(theirs.columns)
    assert (ours["prediction"] == theirs["prediction"][ours.index]).mean() > 0.98
    new, vectors = nodes["name"].iloc[0], grown.exported(last)["embedding"]
    cosines = pd.Series(grown.cosines(vectors, [vectors[new]]), vectors.index).drop(new)
    assert [x["neighbor"] for x in transgnn.similar(last, new, k=3)] == list(
        cosines.nlargest(3).index
    )
    assert transgnn.explain(last, new)["prediction"] == ours["prediction"][new]
    with pytest.raises(transgnn.InputError, match="made by `update`"):
        transgnn.run(last)


def test_changed_nodes_and_removed_edges_and_their_drift(labelled, tmp_path, capsys):
    (nodes, edges), _ = grown.parted(*grown.tables())
    changed, gone = nodes[:40].assign(size=nodes["size"] + 4), edges[::60]
    pairs = [set(x) for x in gone[["from", "to"]].to_numpy()]
    kept = edges[[set(x) not in pairs for x in edges[["from", "to"]].to_numpy()]]
    transgnn.predict(
        labelled[0], *grown.written(tmp_path / "whole", pd.concat([changed, nodes[40:]]), kept)
    )
    gone[["from", "to"]].to_csv(tmp_path / "gone.csv", index=False, header=False)
    given = (
        *grown.written(tmp_path / "new", changed, None),
        f"data.edges.removed={tmp_path}/gone.csv",
    )
    drift = transgnn.update(labelled[0], *given)["update"]["drift"]
    # The other nodes keep their samples, though a search would no longer find the changed ones.
    assert_near(tmp_path / "new" / "run", tmp_path / "whole" / "run", least=0.95)
    assert (drift["column"], drift["train_again"]) == ("size", True) and drift["degree"] < 1
    assert 'train again: "size" has moved' in capsys.readouterr().err


def test_small_changes_add_up_until_they_are_computed(labelled, tmp_path):
    last, counts = labelled[0], []
    for at in range(3):
        edge = pd.DataFrame({"from": ["n5"], "to": [f"n{200 + at}"]})
        found = transgnn.update(
            last, *grown.written(tmp_path / str(at), None, edge), "tolerance=0.2"
        )
        last = tmp_path / str(at) / "run"
        old, new = (grown.exported(x)["embedding"]["n5"] for x in (labelled[0], last))
        counts.append((found["update"]["new_nodes"], np.array_equal(old, new)))
    assert counts[0] == (0, True) and counts[-1] == (0, False)


def test_a_stopped_update_leaves_no_run_and_is_simply_repeated(labelled, tmp_path, monkeypatch):
    run, whole, late = labelled
    given, before, replace = grown.written(tmp_path, *late), contents(run), Path.replace

    def stop_at_the_end(draft, target):
        if target.name == "run.json":
            raise KeyboardInterrupt
        return replace(draft, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_at_the_end)
        transgnn.update(run, *given)
    with pytest.raises(transgnn.InputError, match="no trained model"):
        transgnn.explain(tmp_path / "run", "n1")
    transgnn.update(run, *given)
    assert_near(tmp_path / "run", whole)
    assert contents(run) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("output={run}", "would replace those"),
        ("output={folder}", "is not empty"),
        ("model.hidden=8", "settled by the trained model"),
        ("tolerance=much", "Choose 0 to 1"),
        ("data.nodes.path={folder}/edges.parquet", "a feature of the model"),
        ("data.edges.path={folder}/stray.csv", 'stray.csv, line 3: column "to" holds "nobody"'),
    ],
)
def test_a_mistake_gets_one_message(labelled, tmp_path, change, message):
    given = grown.written(tmp_path, *labelled[2])
    (tmp_path / "stray.csv").write_text("from,to\nn1,n2\nn1,nobody\n")
    with pytest.raises(transgnn.InputError, match=message):
        transgnn.update(labelled[0], *given, change.format(run=labelled[0], folder=tmp_path))


def test_links_are_scored_and_recommended_after_an_update(tmp_path):
    stored = Path(
        shutil.copytree(Path(__file__).parents[1] / "stored/2/blended_edges", tmp_path / "old")
    )
    best = transgnn.recommend(stored, 1, k=2)[0]["neighbor"]
    (tmp_path / "more.csv").write_text(f"source,target\n1,{best}\nann,{best}\nann,fresh\n")
    transgnn.update(stored, f"data.edges.path={tmp_path}/more.csv", f"output={tmp_path}/new")
    found = transgnn.recommend(tmp_path / "new", [1, "ann"], k=99)
    offered, best = {(x["id"], x["neighbor"]) for x in found}, str(best)  # the ids are text now
    assert ("1", "fresh") in offered
    assert not offered & {("1", best), ("ann", best), ("ann", "fresh")}
    pd.DataFrame(found)[["id", "neighbor"]].to_csv(
        tmp_path / "pairs.csv", index=False, header=["source", "target"]
    )
    scores = pd.read_parquet(
        transgnn.score(tmp_path / "new", tmp_path / "pairs.csv", tmp_path / "x.parquet")
    )
    np.testing.assert_allclose(scores["score"], [x["score"] for x in found], atol=1e-4)
    assert {"ann", "fresh", "1"} <= set(grown.exported(tmp_path / "new").index)
