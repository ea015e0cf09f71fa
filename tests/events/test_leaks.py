"""Change every row from some time in the test period on: no earlier output may differ by a bit."""

import numpy as np
import pandas as pd

from events import logs

CHANGED = 840  # the first payment that differs
WHOLE = (
    "samples.k=3",
    "model.order=TGT",
    "loader={fanout: [3], draw: 2, past: uniform}",
    "encodings.kinds=[hops,degree,pagerank]",
)


def other_future(edges):
    """It has new nodes that sort first, new categories, huge amounts and the opposite labels."""
    changed, later = edges.copy(), edges.index >= CHANGED
    changed.loc[later, "source"] = [f"a{x % 7}" for x in range(later.sum())]
    changed.loc[later, "target"] = edges["source"][later].to_numpy()[::-1]
    changed.loc[later, ["amount", "channel"]] = 1e6, "app"
    changed.loc[later, "fraud"] = ~edges["fraud"][later]
    changed.loc[later, "at"] += pd.to_timedelta(np.arange(later.sum()), "D")
    return changed


def assert_same_past(one, other, is_earlier):
    pd.testing.assert_frame_equal(one[is_earlier], other[is_earlier], check_exact=True)
    assert (one["score"] != other["score"])[~is_earlier].mean() > 0.5


def test_labelled_edges_with_samples_encodings_and_nodes_that_join_later(tmp_path):
    edges, users = logs.payments(), logs.users()
    joined = edges["at"][CHANGED]
    new = pd.DataFrame({"id": [f"a{x}" for x in range(7)], "age": 90.0, "joined": joined})
    given = (logs.FRAUD, "data.nodes.time=joined", *WHOLE)
    metrics = logs.run(tmp_path / "a", *given, edges=edges, nodes=users)
    logs.run(tmp_path / "b", *given, edges=other_future(edges), nodes=pd.concat([new, users]))
    found = [logs.predictions(tmp_path / name) for name in "ab"]
    assert_same_past(*found, edges.index < CHANGED)
    assert set(found[0]["split"][:CHANGED]) == {"train", "val", "test"}
    assert metrics["samples"]["recall"] == 1


def test_labels_of_nodes_at_times(tmp_path):
    edges, given = logs.payments(), (*logs.CHURN, "data.labels.label_delay=1d")
    labels = logs.churn(edges)
    is_earlier = labels["at"] < edges["at"][CHANGED]
    flipped = labels.assign(left=labels["left"] ^ ~is_earlier)
    given += ("data.edges.features=[amount,channel]", "loader.fanout=[3,2]", "model.kind=gcn")
    logs.run(tmp_path / "a", *given, edges=edges, labels=labels)
    logs.run(tmp_path / "b", *given, edges=other_future(edges), labels=flipped)
    assert_same_past(*(logs.predictions(tmp_path / name) for name in "ab"), is_earlier)


def test_forecasts_on_structural_samples(tmp_path):
    edges, given = logs.payments(), (*logs.FORECAST, "samples.k=2", "loader.fanout=[2]")
    logs.run(tmp_path / "a", *given, edges=edges)
    logs.run(tmp_path / "b", *given, edges=other_future(edges))
    found = [logs.scores(tmp_path / name, edges[["source", "target", "at"]]) for name in "ab"]
    assert_same_past(*found, edges["at"] <= edges["at"][CHANGED])


def test_shuffled_labels_cannot_be_told_even_as_inputs(tmp_path):
    edges = logs.payments(4000)
    edges["fraud"] = np.random.default_rng(0).random(len(edges)) < 0.5
    metrics = logs.run(tmp_path, logs.FRAUD, "data.edges.label_delay=0", edges=edges)
    for scores in (metrics, metrics["network"], metrics["baselines"]["trees"]):
        assert abs(scores["test"]["roc_auc"] - 0.5) < 0.06


def test_nothing_sees_a_row_after_until(tmp_path):
    edges = logs.payments()
    labels, until = logs.churn(edges), edges["at"][CHANGED - 200]
    other = edges.assign(amount=edges["amount"].where(edges["at"] <= until, 1e6))[:CHANGED]
    given = (*logs.CHURN, "data.edges.features=[amount]", f"data.until={until}")
    logs.run(tmp_path / "a", *given, edges=edges, labels=labels)
    logs.run(tmp_path / "b", *given, edges=other, labels=labels)
    pd.testing.assert_frame_equal(*(logs.predictions(tmp_path / x) for x in "ab"), check_exact=True)
