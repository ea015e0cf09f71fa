import json
import re

import pytest

import transgnn
from cluster.processes import run
from jobs.runs import embeddings, history
from transgnn.config.variants import variants
from transgnn.errors import InputError


def drawn(config, *overrides):
    return [variant.values for variant in variants(transgnn.load_config(config, *overrides))]


def test_a_small_space_is_tried_whole(config):
    found = drawn(config, "tune.space={model.hidden: [8, 16], loader.fanout: [[2], [3, 3]]}")
    pairs = sorted((values["model.hidden"], values["loader.fanout"]) for values in found)
    assert pairs == [(8, [2]), (8, [3, 3]), (16, [2]), (16, [3, 3])]


def test_without_a_space_the_defaults_and_the_open_settings_are_tried(config):
    first, *others = drawn(config, "train.lr=0.02", "loader.fanout=auto")
    assert first == {} and len(others) == 15
    assert {values["model.gnn"] for values in others} == {"gat", "sage", "gcn"}
    assert not [x for values in others for x in values if x.startswith(("samples", "train.lr"))]
    given = ("model={kind: gat, hidden: 8, dropout: 0}", "loader.fanout=[2]", "train.lr=0.1")
    with pytest.raises(InputError, match=r"tune\.space is empty"):
        drawn(config, *given)


def test_ranges_follow_the_seed_and_the_settings_type(config):
    space = ("tune.space.train.lr={low: 1e-6, high: 1, log: true}", "tune.trials=50")
    space += ("tune.space.samples.k={low: 2, high: 9}",)
    found = drawn(config, *space)
    assert found == drawn(config, *space) != drawn(config, *space, "seed=1")
    assert 15 < sum(values["train.lr"] < 1e-3 for values in found) < 35
    assert {values["samples.k"] for values in found} <= set(range(2, 10))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("{train.lrr: [1]}", 'Did you mean "lr"'),
        ("{model.hidden: [16, 15]}", "does not divide"),
        ("{train.lr: {low: 0, high: 1, log: true}}", "0 < low"),
        ("{train.lr: 0.1}", "a list of choices"),
        ("{output: [a, b]}", "cannot be searched"),
    ],
)
def test_a_wrong_space_is_refused_before_any_work(config, tmp_path, space, message):
    with pytest.raises(InputError, match=message):
        transgnn.stages.tune(config, f"output={tmp_path}/run", f"tune.space={space}")
    assert not (tmp_path / "run").exists()


@pytest.mark.ray
@pytest.mark.slow
def test_poor_trials_stop_early_and_the_best_config_runs(config, tmp_path):
    # One trial at a time, and the good one first, so that the poor one has a rival.
    space = ("tune.space.train.lr=[1e30, 0.03, 1e-9]", "tune.grace_epochs=2", "train.epochs=8")
    order = [values["train.lr"] for values in drawn(config, *space)]
    assert order.index(0.03) < order.index(1e-9)
    alone = "cluster.train.resources={'node:__internal_head__': 1}"
    out, err = run("transgnn", "tune", config, f"output={tmp_path}", *space, alone)
    assert len(out.splitlines()) == 2 and "tune: 3/3" in err, out + err
    assert not re.search("INFO|WARNING|ERROR|Warning", err), err

    found = json.loads((tmp_path / "trials.json").read_text())
    trials = {trial["settings"]["train.lr"]: trial for trial in found["trials"]}
    assert (trials[0.03]["status"], trials[0.03]["epochs"]) == ("finished", 8)
    assert (trials[1e-9]["status"], trials[1e-9]["epochs"]) == ("stopped", 2)
    assert trials[1e30]["status"] == "failed" and "not finite" in trials[1e30]["error"]
    best = found["best"]
    assert best == trials[0.03] and out.endswith(f"config: {tmp_path}/best.yaml\n")
    assert best["score"] == max(line["val_accuracy"] for line in history(best["output"]))
    assert len(list(tmp_path.rglob("samples-*"))) == 1

    assert "model: up to date" in run("transgnn", "run", tmp_path / "best.yaml")[1]
    embeddings(best["output"])


@pytest.mark.ray
@pytest.mark.slow
def test_a_trial_can_have_several_workers(config, tmp_path):
    space = ("tune.space.train.lr=[0.03]", "train.workers=2")
    best = transgnn.stages.tune(config, f"output={tmp_path}", *space)["best"]
    assert (best["status"], best["epochs"]) == ("finished", 3)
