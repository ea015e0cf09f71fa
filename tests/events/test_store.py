"""The events as stored, their histories, and what is said of bad input."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import transgnn
from events import logs
from transgnn.graph.prepared import Prepared
from transgnn.graph.store import Graph, GraphFacts
from transgnn.kernels import summaries
from transgnn.loader.history import Histories, node_width, pair_width
from transgnn.storage.artifact import find
from transgnn.storage.folder import Folder

NODE, TIME = st.integers(0, 4), st.integers(0, 9)
EVENTS = st.lists(st.tuples(NODE, NODE, TIME, st.integers(-9, 9)), min_size=3, max_size=30)


def stored(folder, *given, **tables):
    store = find(Folder(transgnn.stages.ingest(None, *logs.write(folder, **tables), *given)))
    return Graph(store.folder, GraphFacts(**store.facts))


@settings(max_examples=12)
@given(EVENTS)
def test_the_log_and_the_histories_equal_a_scan_of_the_rows(rows):
    rows = [*rows, *((x, x, 0, x) for x in range(5))]
    edges = pd.DataFrame(rows, columns=["source", "target", "at", "y"])
    given = ("task.kind=regression", "data.edges={time: at, label: y, label_delay: 2}")
    with (
        tempfile.TemporaryDirectory() as name,
        patch("transgnn.ingest.edges.sorting.FEWEST_SORTED", 16),
        patch("transgnn.ingest.edges.sorting.STRIDE", 2),
        patch("transgnn.preprocess.histories.TASK_ENTRIES", 8),
    ):
        graph = stored(Path(name), *given, edges=edges)
        made = transgnn.stages.preprocess(Path(name, "run"))["histories"]
        histories = Histories(
            Prepared(graph, {"histories": find(Folder(made))}), torch.device("cpu")
        )
        lists = [graph.events.log(x).tolist() for x in ("times", "others", "rows")]
    entries = [(u, t, v, at) for at, (u, v, t, _) in enumerate(rows)]
    entries += [(v, t, u, ~at) for at, (u, v, t, _) in enumerate(rows)]
    owners = histories.log.ptr.diff().numpy()
    assert list(zip(np.arange(5).repeat(owners), *lists, strict=True)) == sorted(entries)

    u, v, t = torch.cartesian_prod(*map(torch.arange, (5, 5, 13))).T.contiguous()
    u, v, t, facts = u.int(), v.int(), t.double(), graph.events.facts
    pairs, nodes = histories.of_pairs(u, v, t), histories.of_nodes(u, t)
    assert (pairs.shape[1], nodes.shape[1]) == (pair_width(facts), node_width(facts))
    asked = list(zip(u.tolist(), v.tolist(), t.tolist(), strict=True))
    sent = [sum(x[:2] == (a, b) and x[2] < when for x in rows) for a, b, when in asked]
    known = [sum(x[1] == a and x[2] < when - 2 for x in rows) for a, _, when in asked]
    assert (3 * pairs[:, 1]).expm1().round().tolist() == sent
    assert (3 * nodes[:, -3]).expm1().round().tolist() == known
    with patch.multiple(summaries, summary=summaries.summary_plain, shared=summaries.shared_plain):
        torch.testing.assert_close(histories.of_pairs(u, v, t), pairs, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(histories.of_nodes(u, t), nodes, atol=1e-4, rtol=1e-4)


def test_other_forms_of_the_table_give_the_same_store(tmp_path):
    edges, found = logs.payments(200), []
    text = edges.rename(columns=str.title).to_csv(index=False, sep=";").replace(".", ",")
    (tmp_path / "saved.csv").write_text("Payments of 2024\n\n" + text + ";;;;;\n")
    edges = edges[["amount", "channel", "target", "fraud", "source", "at"]]
    edges.assign(fraud=edges["fraud"].astype(str)).to_parquet(tmp_path / "typed.parquet")
    for name in ("run/../edges.csv", "saved.csv", "typed.parquet"):
        graph = stored(tmp_path, logs.FRAUD, f"data.edges.path={tmp_path}/{name}", edges=edges)
        found.append([graph.facts.digests[x] for x in ("events", "labels")])
    assert found[0] == found[1] == found[2]


def test_several_tables_keep_their_own_features_and_rows(tmp_path):
    edges = logs.payments(200)
    visits = edges[["source", "target", "at"]].assign(minutes=np.arange(200) % 7)
    paths = logs.write(tmp_path, visits=visits, edges=edges)
    first = f"{{path: {tmp_path}/visits.csv, type: visit, time: at, features: [minutes]}}"
    second = f"{{path: {tmp_path}/edges.csv, type: pay, time: at, label: fraud}}"
    found = transgnn.stages.check(None, f"data.edges=[{first}, {second}]", paths[-1])
    assert (
        "400 events" in found["summary"]
        and 'edges, number: "minutes", "amount"' in found["summary"]
    )
    assert found["split"] == {"train": 140, "val": 30, "test": 30}
    transgnn.run(None, f"data.edges=[{first}, {second}]", paths[-1], *logs.SMALL)
    assert logs.predictions(tmp_path)["row"].tolist() == list(range(200))


def test_a_column_that_gives_the_label_away_is_named(tmp_path, capsys):
    edges = logs.payments(200)
    stored(tmp_path, logs.FRAUD, edges=edges.assign(refund=edges["fraud"] * 20))
    assert "data.edges.kinds.refund=skip" in capsys.readouterr().err


def spoil(table, column, value):
    return table.astype({column: object}).assign(
        **{column: lambda x: x[column].mask(x.index == 5, value)}
    )


EDGES, USERS = logs.payments(200), logs.users()
LABELS, JOINED = logs.churn(EDGES), "data.nodes.time=joined"
NUMBERED = EDGES.assign(at=range(200))


@pytest.mark.parametrize(
    ("given", "tables", "message"),
    [
        (
            [logs.FRAUD],
            {"edges": spoil(EDGES, "at", "soon")},
            r'edges.csv, line 7: column "at" holds "soon"',
        ),
        ([logs.FRAUD], {"edges": spoil(EDGES, "at", "")}, r'line 7: column "at" is empty'),
        (
            [logs.FRAUD],
            {"edges": spoil(EDGES, "amount", "much")},
            r"line 7: .*\n.*data.edges.kinds",
        ),
        ([logs.FRAUD], {"edges": NUMBERED}, "label_delay is 2h, but the times are plain numbers"),
        ([logs.FRAUD], {"edges": EDGES.assign(fraud=1)}, "set data.edges.label to another"),
        (
            [logs.FRAUD, JOINED],
            {"nodes": spoil(USERS, "joined", "2025-01-01")},
            "does not exist yet",
        ),
        ([logs.FRAUD, JOINED], {"nodes": spoil(USERS, "joined", "x")}, "nodes.csv, line 7"),
        (logs.CHURN, {"labels": spoil(LABELS, "at", "soon")}, 'labels.csv, line 7: column "at"'),
        (
            logs.CHURN,
            {"labels": spoil(LABELS, "user", "x"), "nodes": USERS},
            "not the id of a node",
        ),
        (logs.CHURN, {"labels": LABELS, "edges": NUMBERED}, "cannot be compared"),
        (
            logs.CHURN,
            {"labels": LABELS.drop(columns="left")},
            r'no column "left" \(data.labels.label',
        ),
        (
            [*logs.CHURN, JOINED],
            {"labels": LABELS, "nodes": spoil(USERS, "joined", "2025-01-01")},
            r"labels.csv, line 7: .* does not exist yet",
        ),
        ([logs.FRAUD, "data.edges.label_delay=soon"], {}, "a duration such as"),
        ([logs.FRAUD, "data.edges.features=[fraud]"], {}, "is used as data.edges.label and again"),
        ([logs.FRAUD, "model.sample_states=stored"], {}, "does not apply to a run on events"),
        (["task.kind=temporal_link"], {}, "needs the edges' times"),
        (
            ["task.kind=link", "data.edges.features=[amount]"],
            {},
            "does not apply to task.kind=link",
        ),
    ],
    ids=range(17),
)
def test_bad_input_is_named(given, tables, message, tmp_path):
    with pytest.raises(transgnn.InputError, match=message):
        stored(tmp_path, *given, **{"edges": EDGES} | tables)
