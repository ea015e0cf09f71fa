"""Training with two workers, on one embedded Ray."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import transgnn
from cluster.processes import wait_until
from database import shops
from events import logs
from jobs.runs import Trap, history
from transgnn import cli
from transgnn.cluster.connect import connected
from transgnn.models.model import IDS, WEIGHTS

pytestmark = [pytest.mark.ray, pytest.mark.slow]


@pytest.fixture(scope="module")
def trap(tmp_path_factory):
    trap = Trap(tmp_path_factory.mktemp("trap"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in trap.variables.items():
            patch.setenv(name, value)
        with connected("local", workers=2):
            yield trap


@pytest.mark.usefixtures("trap")
@pytest.mark.parametrize("labelled", [9, 1])
def test_each_node_counts_once_however_unevenly_the_workers_share_them(labelled, tmp_path):
    rng, parts = np.random.default_rng(0), ["train"] * labelled + ["val"] * labelled + ["test"] * 3
    rows = [f"n{at},{'abc'[at % 3]},{part},{rng.normal()}" for at, part in enumerate(parts)]
    (tmp_path / "nodes.csv").write_text("\n".join(["id,label,split,x", *rows]))
    (tmp_path / "edges.csv").write_text("a,b\n" + "\n".join(f"n0,n{at}" for at in range(1, 5)))
    config = {
        "data": {
            "nodes": {"path": tmp_path / "nodes.csv", "label": "label", "split": "split"},
            "edges": {"path": tmp_path / "edges.csv"},
        },
        "model": {"kind": "gcn", "dropout": 0, "input_dropout": 0, "attention_dropout": 0},
        "loader": {"batch_size": 4},
        "train": {"epochs": 2, "device": "cpu", "consistency": 0},
    }
    for workers in (1, 2):
        transgnn.stages.train(config, f"output={tmp_path}/{workers}", f"train.workers={workers}")
    for one, two in zip(history(tmp_path / "1"), history(tmp_path / "2"), strict=True):
        for name in ("loss", "val_loss", "val_accuracy"):
            assert two[name] == pytest.approx(one[name], rel=1e-4)


def test_a_worker_killed_after_two_of_four_epochs_changes_nothing(config, trap, tmp_path, capfd):
    settings = (f"prepared={tmp_path}/prepared", "train.workers=2", "train.epochs=4")
    settings += ("model.id_embeddings=true", "memory.shard=true")
    whole = transgnn.stages.train(config, *settings, f"output={tmp_path}/whole")
    trap.arm("killed/history.jsonl", skip=1)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(transgnn.stages.train, config, *settings, f"output={tmp_path}/killed")
        wait_until(lambda: running.done() or trap.holding()).kill()
        killed = running.result()
    assert "resuming after epoch 2, step 0" in capfd.readouterr().err
    for name in (WEIGHTS, f"{IDS}.npy"):  # the latter holds its optimizer's state too
        assert Path(killed, name).read_bytes() == Path(whole, name).read_bytes()
    assert history(tmp_path / "killed")[-1]["loss"] == history(tmp_path / "whole")[-1]["loss"]


def test_two_workers_on_events_learn_what_one_does_though_one_is_killed(trap, tmp_path, capfd):
    given = (*logs.write(tmp_path, edges=logs.payments(400)), *logs.FORECAST, *logs.SMALL)
    given += ("model.dropout=0", "train.epochs=3", "train.device=cpu")
    one = transgnn.run(None, *given, "cluster.address=none")
    trap.arm("two/history.jsonl", skip=1)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            transgnn.run, None, *given, "train.workers=2", f"output={tmp_path}/two"
        )
        wait_until(lambda: running.done() or trap.holding()).kill()
        two = running.result()
    assert "resuming after epoch 2, step 0" in capfd.readouterr().err
    losses = [[line["loss"] for line in history(tmp_path / name)] for name in ("run", "two")]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert one["test"] == pytest.approx(two["test"], abs=0.02)


@pytest.mark.usefixtures("trap")
def test_two_workers_learn_from_a_database(tmp_path):
    config = transgnn.example(tmp_path, nodes=40, database=True)
    given = (*shops.CHURN, *shops.SMALL, "model.dropout=0", "train.device=cpu")
    for workers, address in ((1, "none"), (2, "local")):
        settings = f"train.workers={workers}", f"cluster.address={address}"
        transgnn.run(config, *given, *settings, f"output={tmp_path}/{workers}")
    one, two = ([x["val_loss"] for x in history(tmp_path / name)] for name in "12")
    assert two == pytest.approx(one, rel=0.05)


@pytest.mark.usefixtures("trap")
def test_tasks_recommend_for_every_user_without_the_excluded_items(tmp_path, monkeypatch):
    monkeypatch.setattr("transgnn.workflow.asking.SOURCES", 10)
    run = shutil.copytree(Path(__file__).parents[1] / "stored/2/blended_edges", tmp_path / "run")
    (tmp_path / "gone.csv").write_text("name;ID\nsoap;4\nsalt;15\n")
    options = f"--output={tmp_path}/all.parquet", f"--excluded={tmp_path}/gone.csv", "--k=3"
    with pytest.raises(SystemExit, match="0"):
        cli.main(["recommend", str(run), "--all", *options, "cluster.address=local"])
    found = pd.read_parquet(tmp_path / "all.parquet").drop(columns="rank").to_dict("records")
    expected = transgnn.recommend(run, sorted(map(str, range(24))), k=3, excluded=[4, 15])
    assert found == [pytest.approx(x, abs=1e-4) for x in expected]
    assert len(found) == 72 and not {str(x["neighbor"]) for x in found} & {"4", "15"}
