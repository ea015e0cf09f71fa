"""Node types, edge types and weights in the store."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transgnn.ingest.edges import records, sorting

TYPED = "id,kind,label,x,y\n1,film,a,1,\n2,film,b,3,\n1,actor,,,5\n9,actor,,,7\n"
BY_KIND = "data.nodes.type_column=kind"
ACTS = ("data.edges.source_type=actor", "data.edges.target_type=film")
EDGE = st.tuples(st.integers(0, 4), st.integers(0, 4), st.sampled_from("pqr"), st.integers(1, 4))


@settings(max_examples=25)
@given(st.lists(EDGE, min_size=1, max_size=30), st.sampled_from(["both", "one", "reverse"]))
def test_types_and_weights_match_plain_python(new_bench, edges, way):
    edges = [*edges, (0, 1, "p", 1), (1, 2, "q", 1)]
    with pytest.MonkeyPatch.context() as patch:
        for module, name, size in (
            (records, "CHUNK_EDGES", 4),
            (sorting, "FEWEST_SORTED", 6),
            (sorting, "STRIDE", 2),
        ):
            patch.setattr(module, name, size)
        graph = new_bench().graph(
            {"id": range(5), "label": [0, 1, 0, 1, 0]},
            dict(zip("stkw", zip(*edges, strict=True), strict=True)),
            "data.edges={type_column: k, weight: w}",
            f"data.directed={way != 'both'}",
            f"data.reverse={way == 'reverse'}",
        )
    edges, types, weights = [e for e in edges if e[0] != e[1]], defaultdict(set), defaultdict(float)
    for source, target, kind, weight in edges:
        ways = [(target, source, kind), (source, target, kind + " (reversed)" * (way == "reverse"))]
        for row, column, name in ways[: 1 if way == "one" else 2]:
            types[row, column].add(name)
            weights[row, column] += weight / np.mean([e[3] for e in edges if e[2] == kind])
    facts, rows = graph.facts, np.arange(5).repeat(graph.incoming.degree())
    assert list(zip(rows, graph.incoming.indices, strict=True)) == sorted(types)
    found = [
        {facts.edge_types[k] for k in facts.relations[r]} for r in graph.edge_values("relations")
    ]
    assert found == [types[pair] for pair in sorted(types)]
    expected = [weights[pair] for pair in sorted(types)]
    np.testing.assert_allclose(np.diff(graph.edge_values("weight_sums")), expected, 1e-4)


def test_each_type_has_its_own_ids_and_columns(bench):
    graph = bench.graph(TYPED, "s,t\n1,1\n9,2\n", BY_KIND, *ACTS)
    assert (graph.facts.node_types, graph.facts.labelled_types) == (
        {"actor": 2, "film": 2},
        ["film"],
    )
    assert graph.ids().to_pylist() == ["1", "9", "1", "2"]
    assert graph.incoming.indices.tolist() == [2, 3, 0, 1]
    assert graph.features.tolist() == [[-1, 0, 1, 0], [1, 0, 1, 0], [0, -1, 0, 1], [0, 1, 0, 1]]
    by_row = "data.edges={source_type_column: a, target_type_column: b}"
    same = bench.graph(TYPED, "s,t,a,b\n1,1,Actor,film\n2,9,film,actor\n", BY_KIND, by_row)
    assert same.facts == graph.facts


def test_an_end_without_a_type_needs_an_id_that_only_one_type_has(bench):
    assert bench.graph(TYPED, "9,2\n", BY_KIND).incoming.indices.tolist() == [3, 1]
    message = bench.refusal(TYPED, "s,t\n9,2\n9,1\n", BY_KIND)
    assert 'line 3: column "t" holds "1", an id in several node types' in message
    assert 'holds "9", which is not an id in' in bench.refusal(TYPED, "s,t\n9,9\n", BY_KIND, *ACTS)


def test_a_type_may_come_from_edges_alone(bench, capsys):
    graph = bench.graph(TYPED, "s,t\nx,1\n", BY_KIND, "data.edges.source_type=tag", ACTS[1])
    assert graph.facts.node_types == {"actor": 2, "film": 2, "tag": 1}
    assert 'no edge has a node of type "actor"' in capsys.readouterr().err


def test_weights_that_are_empty_zero_negative_or_written_with_commas(bench):
    nodes, weighted = "id,label\na,x\nb,y\nc,x\n", ("data.edges.weight=w", "data.directed=true")
    graph = bench.graph(nodes, "s;t;w\nb;a;0,5\nc;a;1,5\na;b;\na;c;0\n", *weighted)
    assert np.diff(graph.edge_values("weight_sums")).tolist() == [0.5, 1.5, 1]
    assert 'line 2: column "w" holds "-1", but' in bench.refusal(
        nodes, "s,t,w\na,b,-1\n", *weighted
    )


def test_a_type_is_the_same_in_another_letter_case(bench):
    def stored(nodes, other):
        edges = f"s,t,k\n1,1,acts\n9,2,{other}\n9,1,writes\n"
        graph = bench.graph(nodes, edges, BY_KIND, *ACTS, "data.edges.type_column=k")
        return len(graph.facts.node_types), len(graph.facts.edge_types), graph.features.tolist()

    assert stored(TYPED.replace("9,actor", "9,Actor"), "ACTS") == stored(TYPED, "acts")
