import pyarrow as pa
import pytest

BIG = 2**53 + 1


def test_ids_come_back_as_written(bench):
    nodes = [f"id,label\nnull,x\n{BIG},y\n7,x\n", "label,id\ny,NA\nx,007\n"]
    graph = bench.graph(nodes, [f"from,to\n007,{BIG}\n", "from,to\nNA,null\n"])
    assert graph.ids().to_pylist() == ["007", "7", str(BIG), "NA", "null"]
    assert graph.incoming.indices.tolist() == [2, 0, 4, 3]


def test_integer_ids_keep_their_type_and_match_digits_in_text(bench, messages):
    nodes = {"id": pa.array([10, 2**63 + 1, 9], pa.uint64()), "label": [0, 1, 0]}
    graph = bench.graph(nodes, f"9,{2**63 + 1}\n", "data.directed=true")
    assert graph.ids().type == pa.uint64()
    assert graph.ids().to_pylist() == [9, 10, 2**63 + 1]
    assert messages(graph) == [(9, 2**63 + 1)]


@pytest.mark.parametrize(("added", "ids"), [("300", [1, 7, 300]), ("007", ["007", "1", "7"])])
def test_an_added_id_widens_the_type_rather_than_change(bench, added, ids):
    nodes = {"id": pa.array([7, 1], pa.int8()), "label": [0, 1]}
    assert bench.graph(nodes, f"1,{added}\n", "data.edges.unknown=add").ids().to_pylist() == ids


def test_float_ids_are_accepted_only_while_exact(bench):
    nodes = {"id": [1, 2], "label": [0, 1]}
    assert bench.graph(nodes, {"s": [1.0], "t": [2.0]}).facts.num_edges == 2
    message = bench.refusal(nodes, {"s": [1.0, 1.0], "t": [2.0, 2.0**53]})
    assert 'edges.parquet, row 2: column "t"' in message
    assert "not an exact id" in message


def test_an_empty_id_is_refused(bench):
    assert 'line 3: column "id" is empty' in bench.refusal("id,label\na,x\n ,y\n")


@pytest.mark.parametrize("again", ["a,dog,1", "a,cat,3", "a,cat,"])
def test_a_node_listed_twice_is_refused_or_its_first_row_kept(bench, again):
    nodes = "id,label,x\na,cat,1\nb,dog,2\nc,cat,6\n"
    twice = f"{nodes}{again}\n{again}\n"
    message = bench.refusal(twice)
    assert 'nodes.csv, line 5: column "id" holds "a"' in message
    assert "line 2 lists with other values (2 rows like it)" in message
    assert "data.nodes.duplicates=first" in message
    kept = bench.graph(twice, "a,b\nb,c\n", "data.nodes.duplicates=first")
    assert kept.facts == bench.graph(nodes).facts


def test_identical_rows_are_merged_with_a_warning(bench, capsys):
    nodes = "id,label,x\na,cat,\nb,dog,2\nc,cat,6\n"
    assert bench.graph([nodes, nodes]).facts == bench.graph(nodes).facts
    assert "merged 3 identical repeated rows" in capsys.readouterr().err


def test_a_row_of_totals_earns_a_warning(bench, capsys):
    bench.graph("id,label,x\na,cat,1\nb,dog,2\nc,cat,6\nTotal,,9\n")
    assert "line 5 is read as a node" in capsys.readouterr().err
