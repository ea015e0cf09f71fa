import pytest

from transgnn.ingest.edges import records, sorting

NODES = "id,label,x\na,cat,1\nb,dog,2\nc,cat,6\n"
DANGLING = "from,to\na,b\n\nb,p-99\nq,a\n"


def test_an_unknown_id_is_refused_with_its_place(bench):
    problem, cure = bench.refusal(NODES, DANGLING).split("\n")
    assert 'edges.csv, line 4: column "to" holds "p-99", which is not an id in ' in problem
    assert problem.endswith("nodes.csv (2 rows like it).")
    assert "data.edges.unknown=drop" in cure


def test_unknown_ids_can_be_dropped(bench, messages, capsys):
    graph = bench.graph(NODES, DANGLING, "data.edges.unknown=drop")
    assert messages(graph) == [("b", "a"), ("a", "b")]
    assert "dropped 2 edges" in capsys.readouterr().err


def test_added_nodes_are_unlabelled_and_average(bench):
    graph = bench.graph(NODES, DANGLING, "data.edges.unknown=add")
    assert graph.ids().to_pylist() == ["a", "b", "c", "p-99", "q"]
    assert graph.labels.tolist() == [0, 1, 0, -1, -1]
    assert graph.features[3:].tolist() == [[0, 1], [0, 1]]  # the mean, and the flag
    assert graph.facts.num_edges == 6


def test_a_directed_ring_keeps_its_direction(bench, messages):
    ring = [(node, (node + 1) % 5) for node in range(5)]
    edges = {"source": [edge[0] for edge in ring], "target": [edge[1] for edge in ring]}
    nodes = {"id": range(5), "label": [0, 1, 0, 1, 0]}
    graph = bench.graph(nodes, edges, "data.directed=true")
    assert sorted(messages(graph)) == messages(graph, outgoing=True) == ring


def test_repeats_and_loops_are_dropped_and_counted(bench, capsys, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_EDGES", 1)
    monkeypatch.setattr(sorting, "FEWEST_SORTED", 2)
    monkeypatch.setattr(sorting, "STRIDE", 1)
    graph = bench.graph(NODES, "a,b\nb,a\na,b\nc,c\n")
    assert graph.incoming.indices.tolist() == [1, 0]
    assert (
        "merged 2 repeated edges (an edge and its reverse are one)\ndropped 1 self-loop"
        in capsys.readouterr().err
    )


@pytest.mark.parametrize("edges", ["source,target\n", "source,target", {"s": [], "t": []}])
def test_a_graph_may_have_no_edges(bench, capsys, edges):
    assert bench.graph(NODES, edges).incoming.ptr.tolist() == [0, 0, 0, 0]
    assert "holds no edge" in capsys.readouterr().err


@pytest.mark.parametrize(
    "edges",
    [
        "a,b\nb,c\n",
        "a b\nb c\n",
        "\ufeffa,b,0.5\nb,c,1\n",
        "# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\na\tb\nb\tc\n",
        "citing,cited\na,b\nb,c\n",
        ",source,target\n0,a,b\n1,b,c\n",
        ["a,b\n", "b,c\n"],
    ],
)
def test_the_first_row_is_an_edge_unless_it_is_a_header(bench, edges):
    assert bench.graph(NODES, edges).facts == bench.graph(NODES).facts


def test_a_first_row_that_could_be_either_needs_the_setting(bench):
    add = "data.edges.unknown=add"
    assert "data.edges.header" in bench.refusal(NODES, "p,q\na,b\n", add)
    assert bench.graph(NODES, "p,q\na,b\n", add, "data.edges.header=false").num_nodes == 5
    assert bench.graph(NODES, "p,q\na,b\n", add, "data.edges.header=true").num_nodes == 3


def test_ids_that_look_like_column_names(bench):
    nodes = "id,label\nnode1,x\nnode2,y\ntarget,x\n"
    assert bench.graph(nodes, "node1,node2\n").facts.num_edges == 2
    assert bench.graph(nodes, "source,target\nnode1,target\n").facts.num_edges == 2


def test_one_named_end_leaves_the_other_column_to_the_other(bench, messages):
    graph = bench.graph(NODES, "to,from\na,b\n", "data.edges.source=from", "data.directed=true")
    assert messages(graph) == [("b", "a")]


def test_first_edges_of_two_files_are_not_taken_for_swapped_names(bench, messages):
    graph = bench.graph(NODES, ["a,b\n", "b,a\n"], "data.directed=true")
    assert messages(graph) == [("b", "a"), ("a", "b")]


def test_passing_over_columns_called_source_and_target_earns_a_warning(bench, capsys):
    bench.graph(NODES, "via,target,source\nc,a,b\n")
    assert 'edges go from "via" to "target"' in capsys.readouterr().err


def test_dropping_is_no_cure_where_no_edge_has_its_nodes(bench):
    nodes, edges = "name,label,key\np,x,a\nq,y,b\nr,x,c\n", "from,to\na,b\nb,c\nc,a\n"
    message = bench.refusal(nodes, edges)
    assert ("data.nodes.id" in message, "unknown=" in message) == (True, False)
    assert bench.graph(nodes, edges, "data.nodes.id=key").facts.num_edges == 6
