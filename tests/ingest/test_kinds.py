"""Columns of every kind, as features."""

import datetime

import numpy as np
import pyarrow as pa
import pytest

from transgnn.graph.features import dense

EDGES = "source,target\n"
ROWS = 60
AT = np.arange(ROWS)
RANDOM = np.random.default_rng(0)
WORDS = np.array(["red", "green", "blue", "wide", "open", "old", "new", "fast", "deep", "warm"])


def table(**columns):
    rows = len(next(iter(columns.values())))
    return {"id": range(rows), "label": np.random.default_rng(1).permutation(rows) % 2, **columns}


def text(*cells):
    return "id\tlabel\tx\n" + "".join(f"n{at}\t{at % 2}\t{x}\n" for at, x in enumerate(cells))


def kinds(graph):
    return {column.name: column.kind for column in graph.facts.columns}


MIXED = {
    "age": RANDOM.integers(18, 80, ROWS),
    "city": WORDS[AT % 3],
    "shop_id": AT % 4 + 100,
    "tags": [";".join(WORDS[RANDOM.permutation(10)[: 1 + at % 3]]) for at in AT],
    "items": [list(RANDOM.permutation(9)[: 1 + at % 4]) for at in AT],
    "joined": [f"2024-03-{1 + at % 28:02}" for at in AT],
    "bio": [" ".join(RANDOM.choice(WORDS, 6)) for _ in AT],
    "answer": np.array(["yes", "no", "maybe"])[AT % 3],
    "vector": list(RANDOM.normal(size=(ROWS, 3))),
    "email": [f"u{at}@example.org" for at in AT],
    "customerId": AT * 7 + 10**9,
    "row": AT + 1,
    "planet": ["Earth"] * ROWS,
}


def test_each_column_gets_its_kind_and_the_choice_is_printed(bench, capsys):
    expected = {"age": "number", "joined": "date", "vector": "vector", "bio": "words"}
    expected |= dict.fromkeys(("city", "shop_id", "answer"), "category")
    expected |= dict.fromkeys(("tags", "items"), "list")
    assert kinds(bench.graph(table(**MIXED), EDGES)) == expected
    said = capsys.readouterr().err
    assert 'left out, as like an id: "email", "customerId", "row"' in said
    assert 'left out, as constant: "planet"' in said
    assert 'category of 3 values: "city", "answer"' in said
    assert "gives the label away" not in said


def test_a_kind_can_be_overridden(bench):
    settings = ("data.nodes.kinds={AGE: category, bio: skip}", "data.nodes.kinds.row=number")
    found = kinds(bench.graph(table(**MIXED), EDGES, *settings))
    assert (found["age"], found["row"], "bio" in found) == ("category", "number", False)
    assert 'Did you mean "age"' in bench.refusal(
        table(**MIXED), EDGES, "data.nodes.kinds.agee=skip"
    )


def test_the_order_of_the_rows_changes_no_feature(bench):
    given = pa.table(table(**MIXED)).drop_columns("row")
    assert (
        bench.graph(given.to_pydict(), EDGES).facts
        == bench.graph(given[::-1].to_pydict(), EDGES).facts
    )


def test_a_category_has_places_for_rare_values_and_empty_cells(bench):
    cells = [*(f"v{at // 2}" for at in range(140)), "V0", "once", ""]
    graph = bench.graph({"id": range(143), "label": np.arange(143) % 2, "x": cells}, EDGES)
    values, x = graph.facts.columns[0].values, dense(graph.features)
    assert (len(values), x.sum(1).tolist()) == (70, [1] * 143)
    assert x.argmax(1)[-3:].tolist() == [values.index("v0"), 70, 71]


def test_lists_and_text_become_rows_of_length_one(bench):
    lists = bench.graph(text("a;b", '["B", "c"]', "", "a|a|c"), EDGES)
    np.testing.assert_allclose(
        lists.features**2, [[0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0], [0] * 4, [0.5, 0, 0.5, 0]], 1e-6
    )
    texts = text("Red wine, old", "old  RED wine!", "中国 wine")
    x = dense(bench.graph(texts, EDGES, "features.text=hashed").features)
    np.testing.assert_allclose(x @ x[0], [1, 1, 1 / 3], 1e-6)


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%Y %H:%M", "%d %b %Y", "%B %d, %Y"],
)
def test_a_date_is_the_same_in_any_spelling(bench, form):
    days = [datetime.date(2024, 1, 2), datetime.date(2023, 12, 25), datetime.date(2024, 7, 4)]
    written = bench.graph(text(*(day.strftime(form) for day in days)), EDGES)
    np.testing.assert_array_equal(written.features, bench.graph(table(x=days), EDGES).features)
    assert written.features[:, 0].argsort().tolist() == [1, 0, 2]


def test_a_date_that_reads_both_ways_needs_the_setting(bench):
    nodes = text("01/02/2024", "02/01/2024")
    assert 'line 2: column "x" holds "01/02/2024", in which the day' in bench.refusal(nodes, EDGES)
    for order, later in (("day-first", 0), ("month-first", 1)):
        assert (
            bench.graph(nodes, EDGES, f"data.nodes.dates={order}").features[:, 0].argmax() == later
        )
    assert "line 4" in bench.refusal(text("2024-01-01", "2024-01-02", "2024-13-45"), EDGES)


def test_a_heavy_tail_is_tamed_and_an_empty_cell_flagged(bench):
    logs = np.random.default_rng(0).normal(size=400)
    graph = bench.graph(table(views=[None, *np.exp(3 * logs[1:])], plain=logs), EDGES)
    assert [bool(column.taming) for column in graph.facts.columns] == [True, False, False]
    assert np.corrcoef(graph.features[1:, 0], logs[1:])[0, 1] > 0.98
    assert (graph.features[0, 0], graph.features[:, 2].nonzero()[0].tolist()) == (0, [0])


def test_prices_and_percentages_are_numbers(bench):
    graph = bench.graph(text("$1,200.50", "12%", "-€3"), EDGES, "data.nodes.scaling=none")
    assert graph.features[:, 0].tolist() == [1200.5, 12, -3]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_column_that_gives_the_label_away_earns_a_warning(bench, capsys, task):
    label = RANDOM.integers(3, size=ROWS) if task == "classification" else RANDOM.normal(size=ROWS)
    nodes = table(
        copy=label * 2.5 + 0.01 * RANDOM.random(ROWS), hint=label + RANDOM.normal(size=ROWS)
    )
    bench.graph(
        nodes | {"label": label, "name": WORDS[label.astype(int) % 3]}, EDGES, f"task.kind={task}"
    )
    said = capsys.readouterr().err
    warned = {name for name in ("copy", "hint", "name") if f'"{name}" gives the label away' in said}
    assert warned == ({"copy", "name"} if task == "classification" else {"copy"})


def test_repeated_rows_are_compared_in_their_categories_too(bench):
    nodes = "id,label,city\na,x,Rome\nb,y,Rome\nc,y,Oslo\nd,y,Oslo\n"
    assert "line 6" in bench.refusal(nodes + "a,x,Oslo\n", EDGES)
    assert bench.graph(nodes + "a,x,Rome\n", EDGES).facts == bench.graph(nodes, EDGES).facts


@pytest.mark.parametrize("form", ["{}, {}, {}", "{},{},{}", "{} {} {}", "{};{};{}", "({}, {}, {})"])
def test_a_vector_needs_no_brackets(bench, form):
    rows = [[0.0, 1.0, -0.5], [0.125, 2e-9, 3.0]]
    graph = bench.graph(text(*(form.format(*x) for x in rows)), EDGES, "data.nodes.scaling=none")
    np.testing.assert_allclose(graph.features, rows)


def test_whole_numbers_in_a_row_are_a_list_unless_named_a_vector(bench):
    nodes, named = text("1;2", "3;4"), "data.nodes={kinds: {x: vector}, scaling: none}"
    assert kinds(bench.graph(nodes, EDGES)) == {"x": "list"}
    assert bench.graph(nodes, EDGES, named).features.tolist() == [[1, 2], [3, 4]]


def test_phone_numbers_are_ids_but_large_amounts_are_not(bench, capsys):
    columns = {
        "home": [f"+1 2{at:02} 555 01{at:02}" for at in AT],
        "work": [f"(201) 555-01{at:02}" for at in AT],
        "cell": [f"077009{at * 37:05}" for at in AT],
        "account_number": AT * 7919 + 10**11,
        "revenue": AT * 7919 + 10**11,
        "mobile": AT % 2,
        "month": [f"{1 + at % 12:02}" for at in AT],
    }
    expected = dict.fromkeys(("revenue", "mobile", "month"), "number")
    assert kinds(bench.graph(table(**columns), EDGES)) == expected
    assert 'like an id: "home", "work", "cell", "account_number"' in capsys.readouterr().err
