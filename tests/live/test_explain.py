"""A planted cause is found, and what is called heaviest matters far more than the rest."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import transgnn
from live import grown
from transgnn import cli
from transgnn.live.answers import Live
from transgnn.live.explaining import explain
from transgnn.workflow.opening import open_run

COUNT, NOISE = 1200, 20


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A node is flagged if one of its neighbours is `bad`."""
    folder, random = tmp_path_factory.mktemp("planted"), np.random.default_rng(0)
    nodes = pd.DataFrame(
        {"id": range(COUNT)} | {f"x{x}": random.normal(size=COUNT) for x in range(NOISE)}
    )
    nodes["bad"] = (random.random(COUNT) < 0.03).astype(int)
    edges = pd.DataFrame(
        {"source": np.arange(COUNT).repeat(8), "target": random.integers(COUNT, size=8 * COUNT)}
    )
    both = pd.concat([edges, edges.set_axis(["target", "source"], axis=1)]).drop_duplicates()
    causes = both[nodes["bad"][both["source"]].to_numpy() > 0].groupby("target")["source"].agg(list)
    nodes["flagged"] = nodes["id"].isin(causes.index)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("transgnn.reporting.explained.NODES", 2)
        given = (
            "data.nodes.label=flagged",
            "loader.fanout=[-1]",
            "model.hidden=16",
            "train.epochs=20",
        )
        assert (
            transgnn.run(None, *grown.written(folder, nodes, edges), *given)["test"]["roc_auc"]
            > 0.97
        )
    predicted = grown.exported(folder / "run", "predictions")
    lone = [
        x
        for x, own in causes.items()
        if len(own) == 1 and predicted["prediction"][x] and predicted["split"][x] == "test"
    ]
    return folder / "run", {x: causes[x][0] for x in lone[:5]}, nodes, edges


def test_the_cause_comes_first_and_the_top_five_matter_far_more_than_any_five(planted, tmp_path):
    run, causes, _, _ = planted
    live, random, gone = Live(open_run(str(run))), np.random.default_rng(0), {"top": [], "any": []}
    for node, cause in causes.items():
        found = explain(live, int(live.find(live.names, [node], None)[0]))
        assert (found["columns"][0]["name"], found["neighbors"][0]["id"]) == ("bad", cause)
        assert found["neighbors"][0]["effect"] > 0 and len(found["samples"]) == 16
        neighbours = [(node, x["id"]) for x in found["neighbors"]]
        gone["top"] += neighbours[:5]
        gone["any"] += random.permutation(neighbours)[:5].tolist()
    falls = {}
    for name, pairs in gone.items():
        pd.DataFrame(pairs, columns=["source", "target"]).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
        transgnn.update(
            run, f"data.edges.removed={tmp_path}/{name}.csv", f"output={tmp_path}/{name}"
        )
        before, after = (
            grown.exported(x, "predictions")["probability"][list(causes)]
            for x in (run, tmp_path / name)
        )
        falls[name] = (before - after).abs().mean()
    assert falls["top"] > 0.7 and falls["top"] > 2 * falls["any"]


def test_the_command_and_the_report_show_it(planted, capsys):
    run, causes, _, _ = planted
    with pytest.raises(SystemExit):
        cli.main(["explain", str(run), str(node := next(iter(causes))), "--json"])
    found = json.loads(capsys.readouterr().out)
    assert (found["id"], found["prediction"]) == (node, True)
    assert [x["weight"] for x in found["columns"]] == sorted(
        (x["weight"] for x in found["columns"]), reverse=True
    )
    assert len(json.loads((run / "diagnostics.json").read_text())["explained"]) == 2
    assert "Why these predictions" in (run / "report.html").read_text()


@pytest.mark.parametrize("name", ["events", "forecast", "database", "relations"])
def test_every_kind_of_run_is_explained(name, tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "stored" / "2" / name, tmp_path / name)
    found = transgnn.explain(run, 3, type="nodes" if name == "database" else None)
    assert found["neighbors"][0]["weight"] > 0
    assert (found["prediction"] is None) == (name != "database")
    assert name not in ("events", "database") or found["columns"][0]["weight"] > 0
