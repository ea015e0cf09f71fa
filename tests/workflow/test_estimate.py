"""The estimate beside what a run takes, and refusals before the tables are read."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import transgnn
from cluster.processes import BIN, on_own_disk, run
from transgnn.errors import InputError
from transgnn.ingest import glance as glancing
from transgnn.ingest.glance import glance
from transgnn.workflow import foresight

NODES, WIDTH = 6000, 12
SMALL = ("train.epochs=1", "train.device=cpu", "loader.fanout=[2]", "model.hidden=32")


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return transgnn.example(tmp_path_factory.mktemp("graph"), nodes=NODES, features=WIDTH)


@pytest.fixture
def glances(monkeypatch):
    """Small tables are taken for large ones."""
    monkeypatch.setattr(foresight, "MIN_BYTES", 0)
    monkeypatch.setattr(glancing, "WINDOW_BYTES", 2**12)


def size_of(*folders):
    return sum(x.stat().st_size for folder in folders for x in folder.rglob("*") if x.is_file())


def test_the_estimated_disk_is_near_what_each_stage_leaves(graph, tmp_path):
    estimate = transgnn.stages.check(graph, *SMALL, f"output={tmp_path}")["estimate"]
    transgnn.run(graph, *SMALL, f"output={tmp_path}")
    patterns = {
        "ingest": ["*/graph-*"],
        "encodings": ["*/degree-*", "*/pagerank-*", "*/community-*"],
        "search": ["*/samples-*"],
        "hops": ["*/hops-*", "*/landmarks-*"],
        "inference": ["*/outputs-*"],
        "export": ["embeddings", "predictions", "index"],
    }
    stages = {x["stage"]: x for x in estimate["stages"]}
    assert stages.keys() == {*patterns, "training"}
    for stage, names in patterns.items():
        left = size_of(*(folder for name in names for folder in tmp_path.glob(name)))
        assert stages[stage]["disk"] == pytest.approx(left, rel=0.2), stage
    assert estimate["disk"] >= sum(x["disk"] for x in stages.values())
    of_gat = transgnn.stages.check(graph, "model.kind=gat", f"output={tmp_path}")["estimate"]
    assert [x["stage"] for x in of_gat["stages"]] == ["ingest", "training", "inference", "export"]


@pytest.mark.usefixtures("glances")
@pytest.mark.parametrize("form", ["csv", "gz", "parquet", "files", "npy"])
def test_a_glance_is_near_the_graph_and_its_least_is_below(graph, form, tmp_path):
    settings = []
    for name in ("nodes", "edges"):
        source, path = graph.with_name(f"{name}.csv"), tmp_path / f"{name}.{form}"
        if form == "gz":
            path.write_bytes(gzip.compress(source.read_bytes(), 1))
        elif form == "parquet":
            pq.write_table(pyarrow.csv.read_csv(source), path)
        elif form == "files":
            path.mkdir()
            for at, batch in enumerate(pyarrow.csv.read_csv(source).to_batches(600)):
                pyarrow.csv.write_csv(batch, path / f"{at}.csv")
        settings += [f"data.{name}.path={path}"] * path.exists()
    if form == "npy":
        np.save(tmp_path / "x.npy", np.ones((NODES, WIDTH)))
        settings = ["data.nodes.features=[]", f"data.nodes.feature_files={tmp_path}/x.npy"]
    likely, least = glance(transgnn.load_config(graph, *settings))
    for key, real in {"nodes": NODES, "edges": 5 * NODES, "features": 4 * NODES * WIDTH}.items():
        assert getattr(likely, key) == pytest.approx(real, rel=0.3), key
        assert 0.3 * real < getattr(least, key) <= real, key


def test_repeated_ids_and_zeros_are_not_counted_on(tmp_path):
    ids, x = np.arange(4000) % 1000, np.eye(100)[np.arange(4000) % 100]
    vectors = pa.FixedSizeListArray.from_arrays(x.reshape(-1), 100)
    pq.write_table(pa.table({"id": ids, "to": ids[::-1], "x": vectors}), tmp_path / "t")
    edges = (f"data.edges.path={tmp_path}/t", "task.kind=link", f"output={tmp_path}/run")
    likely, least = glance(transgnn.load_config(None, *edges))
    assert least.nodes <= likely.nodes == 1000
    nodes = (f"data.nodes.path={tmp_path}/t", "data.nodes.features=[x]")
    likely, least = glance(transgnn.load_config(None, *edges, *nodes))
    assert least.nodes <= likely.nodes == 1000
    assert least.features <= 8 * 1000 <= likely.features <= 16 * 1000


@pytest.mark.usefixtures("glances")
@pytest.mark.parametrize(
    ("problem", "settings"),
    [
        ("drawing the split", ["memory.host=128KiB", "data.nodes.split=null"]),
        ("training on one example", ["memory.host=4MiB", "model.hidden=512"]),
    ],
)
def test_too_little_memory_is_refused_before_ingest_and_only_where_training_would_be(
    graph, problem, settings, tmp_path, capsys
):
    settings = (graph, *SMALL, f"output={tmp_path}", *settings)
    for command in (transgnn.run, transgnn.stages.check):
        with pytest.raises(InputError, match=f"^{problem}.* needs about .*\nRaise memory.host, or"):
            command(*settings)
    assert not list(tmp_path.rglob("graph-*"))
    transgnn.stages.ingest(*settings)
    assert "warning: ingest may take about" in capsys.readouterr().err
    with pytest.raises(InputError, match="training needs about"):
        transgnn.run(*settings)
    with pytest.raises(InputError, match=f"^{problem}"):  # another graph's store spares no check
        transgnn.run(*settings, "data.nodes.features=[x0, x1]")


@pytest.mark.usefixtures("glances")
def test_a_large_input_gets_its_estimate_first_and_a_flawed_one_its_own_error(
    graph, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(foresight, "LARGE_BYTES", 0)
    transgnn.stages.check(graph, f"output={tmp_path}")
    said = capsys.readouterr().err
    assert said.index("about 6,000 nodes") < said.index("estimate: ") < said.index("graph: done")
    with pytest.raises(InputError, match=r"^reading .* needs about 256.0 MiB"):
        transgnn.stages.ingest(graph, f"output={tmp_path}/other", "memory.host=64MiB")
    (tmp_path / "edges.csv").write_text("source,target\nn0,n1\nn2\n")
    with pytest.raises(InputError, match=r"^[^\n]*edges.csv, line 3[^\n]*\n[^\n]*$"):
        transgnn.run(graph, f"output={tmp_path}", f"data.edges.path={tmp_path}/edges.csv")


@pytest.mark.slow
def test_a_disk_that_is_too_small_is_refused_and_a_doubtful_one_warned_of(tmp_path):
    graph = transgnn.example(tmp_path, nodes=40_000, features=16)
    (small := tmp_path / "small").mkdir()

    def said(size, command, setting, status):
        program, *prefix = on_own_disk(small, size)
        arguments = (BIN / "transgnn", command, graph, f"{setting}={small}/run")
        return run("/usr/bin/env", program, *prefix, *arguments, status=status)[1]

    for size, setting in (("8m", "output"), ("4m", "prepared")):
        err = said(size, "run", setting, 2)
        assert err.startswith("error: about 40,000 nodes") and f"set {setting} to another" in err
    assert "warning: about 40,000 nodes" in said("48m", "check", "output", 0)
