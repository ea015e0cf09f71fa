import datetime

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transgnn.graph.split import Split
from transgnn.ingest.edges import sorting
from transgnn.ingest.edges.chunks import Chunk
from transgnn.ingest.edges.pairs import hashed, latest, pair_up
from transgnn.ingest.workers import Workers
from transgnn.storage.folder import Folder

LINK = ("data.nodes=null", "task.kind=link")
CHAIN = [(at, at + 1) for at in range(100)]


def text(rows, header="source,target"):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def held(graph, part):
    return {frozenset(pair) for pair in np.array(graph.ids())[graph.held_out(part)].tolist()}


@pytest.mark.parametrize("directed", ["false", "true"])
def test_a_random_split_keeps_repeats_and_reverses_out_of_the_adjacency(bench, messages, directed):
    def split(rows, *settings):
        return bench.graph("", text(rows), *LINK, f"data.directed={directed}", *settings)

    rows = CHAIN + CHAIN + [pair[::-1] for pair in CHAIN]
    graph = split(rows)
    parts = [set(map(frozenset, messages(graph))), held(graph, Split.VAL), held(graph, Split.TEST)]
    assert list(map(len, parts)) == [85, 5, 10]
    assert set().union(*parts) == set(map(frozenset, messages(graph.with_all_edges())))
    assert len(set().union(*parts)) == 100
    assert split(rows[::-1]).facts == graph.facts
    assert held(split(rows, "seed=1"), Split.TEST) != parts[2]


@pytest.mark.parametrize("form", ["number", "text", "zones", "parquet"])
def test_a_time_split_holds_out_the_latest_edges(bench, form):
    days = [datetime.datetime(2020, 1, 1) + datetime.timedelta(at) for at in range(100)]
    times = {"number": range(100), "zones": [f"{day.isoformat()}+02:00" for day in days]}.get(
        form, days
    )
    rows = [(time, *pair) for time, pair in zip(times, CHAIN, strict=True)]
    rows.append((rows[-1][0], 1, 0))  # an early edge again
    columns = dict(zip(("when", "a", "b"), map(list, zip(*rows, strict=True)), strict=True))
    graph = bench.graph(
        "", columns if form == "parquet" else text(rows, "when,a,b"), *LINK, "data.edges.time=when"
    )
    for part, pairs in ((Split.VAL, CHAIN[85:90]), (Split.TEST, CHAIN[90:])):
        found = {frozenset(map(int, pair)) for pair in held(graph, part)}
        assert found == set(map(frozenset, pairs))


def test_a_split_may_be_a_column_or_files_and_a_held_out_edge_never_trains(bench, tmp_path, capsys):
    rows = [
        ("a", "b", "Train"),
        ("b", "c", ""),
        ("c", "d", "val"),
        ("d", "a", "test"),
        ("a", "d", "train"),
    ]
    by_column = bench.graph("", text(rows, "from,to,part"), *LINK, "data.edges.split=part")
    assert "1 edge in more than one of train, val and test" in capsys.readouterr().err
    assert (by_column.facts.num_edges, held(by_column, Split.TEST)) == (4, {frozenset("ad")})
    (folder := tmp_path / "all").mkdir()
    for name, edges in (("train", "a b\nb c\na d"), ("val", "c d"), ("test", "d a")):
        (folder / name).write_text(f"from to\n{edges}")
    files = [f"data.edges.{name}={folder / name}" for name in ("val", "test")]
    assert bench.graph("", folder, *LINK, *files).facts == by_column.facts


def test_validation_comes_out_of_the_training_edges(bench):
    rows = [(*pair, "test" if at < 20 else "train") for at, pair in enumerate(CHAIN)]
    graph = bench.graph("", text(rows, "a,b,c"), *LINK, "data.edges.split=c")
    assert graph.facts.held_out == {"val": 4, "test": 20}


@pytest.mark.parametrize(
    ("edges", "setting", "expected"),
    [
        (
            "a,b,t\n1,2,5\n2,3,soon",
            "data.edges.time=t",
            'line 3: column "t" holds "soon", which is not a number',
        ),
        ("a,b,t\n1,2,\n", "data.edges.time=t", 'line 2: column "t" is empty'),
        (
            text([(*pair, 5) for pair in CHAIN], "a,b,t"),
            "data.edges.time=t",
            "remove data.edges.time",
        ),
        ("a,b,s\n1,2,dev", "data.edges.split=s", "not train, val or test"),
        ("a,b,s\n1,2,test", "data.edges.split=s", "no edge is left to train on"),
        ("source,target\na,a\n", "seed=0", "no edge is left to train on"),
        ("1,2\n", "data.edges.time=3", "has 2 columns"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(bench, edges, setting, expected):
    assert expected in bench.refusal("", edges, *LINK, setting)


def test_the_hash_that_stored_splits_depend_on():
    for row in ((0, 1), (7, 3, 0), (2**31 - 2, 5, 2**32 - 1)):
        assert [tuple(hashed(*np.array([row]).T))] == duckdb.sql(f"SELECT hash{row}").fetchall()


TIMED = st.tuples(st.integers(0, 4), st.integers(5, 9), st.integers(-3, 9), st.integers(-1, 1))


@settings(max_examples=15)
@given(st.lists(TIMED, min_size=1, max_size=60), st.integers(1, 4))
def test_the_latest_pairs_are_those_of_a_plain_sort(tmp_path_factory, rows, stride):
    earliest = {(a, b): turn for a, b, *turn in sorted(rows, key=lambda x: x[2:], reverse=True)}
    turns = sorted(earliest.values(), reverse=True)
    folder = Folder(str(tmp_path_factory.mktemp("pairs")))
    source, target, time, tick = np.array(rows, np.int32).T
    edges = {"source": source, "target": target, "time": 1.0 * time, "tick": tick.astype("i2")}
    edges |= {"type": np.zeros(len(rows), "i2"), "part": np.full(len(rows), Split.TRAIN, "i1")}
    chunk, workers = Chunk.write(folder, "edges", edges), Workers(folder)
    chunk.types = np.zeros(1, "i2")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "STRIDE", stride)
        patch.setattr(sorting, "FEWEST_SORTED", 12)
        paired = pair_up(workers, [chunk], 1, None, folder)
        for count, turn in enumerate(turns, 1):
            with_ties = sum(other >= turn for other in turns)
            assert latest(workers, paired, count) == (complex(*turn), with_ties)
        assert latest(workers, paired, len(turns) + 1) == (-np.inf, len(turns))
