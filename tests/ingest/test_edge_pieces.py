"""Edges that many tasks read and sort give the graph that one task gives."""

import pickle
from collections import Counter

import fsspec
import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from dealt import dealt, remote_folder
from storage.s3_server import s3_server
from transgnn.errors import InputError
from transgnn.execution import shards
from transgnn.execution.executor import Executor
from transgnn.ingest import stage
from transgnn.ingest.edges import adjacency, new_nodes, records, sorting
from transgnn.ingest.nodes import id_sorting, spills
from transgnn.ingest.read import cutting
from transgnn.storage.folder import Folder

NODES, EDGES = 60, 240
LINK = ("data.nodes=null", "task.kind=link")
CASES = {
    "text": (),
    "added integers": ("data.edges.unknown=add", "data.directed=true"),
    "typed": ("data.edges={type_column: kind, weight: w}", "data={directed: true, reverse: true}"),
    "drawn": (*LINK, "data.edges={type_column: kind, weight: w}"),
    "timed integers": (*LINK, "data.edges.time=t", "data.directed=true"),
    "given": (*LINK, "data.edges={split: part, source_type_column: kind, target_type: q}"),
}
QUICK = ("added integers", "drawn")


class Unreliable(Executor):
    """Tasks travel pickled, end in reverse, and each second one runs twice."""

    is_local = False

    def __init__(self):
        self.tasks = Counter()

    def map(self, stage, work, items):
        for at, item in reversed(list(enumerate(items))):
            sent = pickle.dumps((work, item))
            self.tasks.update(name for name in TASKS if name.encode() in sent)
            for _ in range(2 - at % 2):
                copy, own = pickle.loads(sent)
                result = pickle.dumps(copy(own))
            yield item, pickle.loads(result)


TASKS = ("_Reading", "Entries", "_Side", "_deal_keys", "IdOrder", "_Parting")


def shrink(monkeypatch):
    for module, name, size in (
        (stage, "ONE_TASK_BYTES", 0),
        (cutting, "MIN_BYTES", 1200),
        (shards, "MIN_SHARD", 25),
        (spills, "FEWEST_IDS", 20),
        (id_sorting, "STRETCH", 7),
        (new_nodes, "MOST_HELD", 10),
        (records, "CHUNK_EDGES", 16),
        (sorting, "FEWEST_SORTED", 70),
        (sorting, "STRIDE", 4),
        (adjacency, "MOST_NODES", 40),
    ):
        monkeypatch.setattr(module, name, size)


def tables(case, order=0):
    """The edges have repeats, reverses, loops, equal times and a hub."""
    random = np.random.default_rng(0)
    ids = np.array([f"{'n' * ('integers' not in case)}{7 * at}" for at in range(NODES)])
    ends = (random.random((2, EDGES)) ** [[1], [5]] * NODES).astype(int)
    choices = (["p", "q", "r"], ["0.1", "2", "3e3", ""], range(40), ["train"] * 8 + ["test"])
    columns = [*ids[ends], *(random.choice(x, EDGES).astype(str) for x in choices)]
    nodes = [f"{name},{at % 2}" for at, name in enumerate(ids[:: 1 + 4 * ("added" in case)])]
    edges = list(map(",".join, zip(*columns, strict=True)))
    return [
        "\n".join([header, *np.random.default_rng(order).permutation(rows), ""])
        for header, rows in (("id,label", nodes), ("source,target,kind,w,t,part", edges))
    ]


def content(artifact):
    folder, facts = artifact.folder, artifact.facts
    names = {name.partition(".")[0] for name in folder.names()} - {"ids"}
    arrays = {name: folder.array(name).tolist() for name in names if folder.has_array(name)}
    kept = ("num_edges", "relations", "edge_types", "mean_weights", "held_out", "repeated_edges")
    return arrays | {name: facts[name] for name in (*kept, "self_loops", "node_types")}


def config_of(bench, case, nodes, edges):
    return bench.config(nodes, edges, *CASES[case], "data.edges={source: source, target: target}")


@pytest.mark.parametrize(
    "case", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in CASES]
)
def test_tasks_and_the_order_of_rows_change_nothing(case, bench, tmp_path, monkeypatch):
    whole = bench.build(config_of(bench, case, *tables(case)))
    shrink(monkeypatch)
    threaded = bench.build(config_of(bench, case, *tables(case, order=1)))
    assert threaded.folder != whole.folder
    assert threaded.facts["digests"] == whole.facts["digests"]
    config, cluster = config_of(bench, case, *tables(case, order=2)), Unreliable()
    shared = stage.ingest(config, Folder(str(tmp_path / "shared")), cluster)
    assert shared.facts["digests"] == whole.facts["digests"]
    is_link = LINK[1] in CASES[case]
    has_new_ids = is_link or "added" in case
    assert min(cluster.tasks[x] for x in TASKS[: 4 + has_new_ids + is_link]) > 2
    with dealt(monkeypatch) as owners:
        remote = stage.ingest(config, remote_folder(tmp_path), Unreliable())
    assert not [name for name in owners.copied if name.endswith(("indices", "ptr", "_edges"))]
    assert remote.folder.exists("indices.parts")
    assert content(remote) == content(shared) == content(threaded) == content(whole)


@pytest.mark.slow
def test_tables_on_s3_are_read_in_pieces(bench, tmp_path, tmp_path_factory, monkeypatch):
    config = config_of(bench, "text", *tables("text"))
    whole = bench.build(config)
    [edges] = tmp_path.rglob("edges.csv")
    pq.write_table(pyarrow.csv.read_csv(edges), edges.with_suffix(".parquet"), row_group_size=30)
    shrink(monkeypatch)
    with s3_server(tmp_path_factory.mktemp("s3")) as bucket:
        for file in (edges, edges.with_suffix(".parquet")):
            fsspec.filesystem("s3").put_file(str(file), url := f"{bucket}/{file.name}")
            config = bench.config(*tables("text"), f"data.edges.path={url}")
            found = stage.ingest(config, Folder(str(tmp_path / "s3")), cluster := Unreliable())
            assert found.facts["digests"] == whole.facts["digests"]
            assert cluster.tasks["_Reading"] > 1


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("n0,nobody,p,1,1,train", 'column "target" holds "nobody", which is not an id in'),
        ("n0,n7,p,-1,1,train", 'column "w" holds "-1", but a weight cannot be negative'),
        ("n0,n7,,1,1,train", 'column "kind" is empty'),
        ("n0,n7", '"n0,n7" has 2 cells'),
    ],
    ids=["id", "weight", "type", "width"],
)
def test_an_error_names_the_first_line_and_counts_all(row, expected, bench, tmp_path, monkeypatch):
    nodes, edges = tables("typed")
    lines = edges.splitlines()
    lines[149] = lines[229] = row
    config = config_of(bench, "typed", nodes, "\n".join(lines))
    shrink(monkeypatch)
    with pytest.raises(InputError, match="2 rows like it") as error:
        stage.ingest(config, remote_folder(tmp_path), Unreliable())
    assert f"edges.csv, line 150: {expected}" in str(error.value)


def test_an_ingest_that_stopped_while_it_merged_can_run_again(bench, tmp_path, monkeypatch):
    config, root = config_of(bench, "text", *tables("text")), Folder(str(tmp_path / "stopped"))
    whole, merge = bench.build(config), adjacency._Side.merge

    def failing(side, runs, cuts, nodes):
        if not nodes.start:
            raise KeyboardInterrupt
        return merge(side, runs, cuts, nodes)

    shrink(monkeypatch)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        failing.__name__ = "merge"  # by which it is pickled
        patch.setattr(adjacency._Side, "merge", failing)
        stage.ingest(config, root, Unreliable())
    monkeypatch.setattr(sorting, "FEWEST_SORTED", 150)
    assert content(stage.ingest(config, root, Unreliable())) == content(whole)
