import pytest

import transgnn
from transgnn.ingest.describe import as_lines


def test_the_data_is_described(bench):
    nodes = "id,label,x,mail\na,cat,1,p\nb,dog,2,q\nc,cat,6,r\nd,,3,s\n"
    found = transgnn.stages.check(bench.config(nodes, "a,b\nb,a\nb,c\nc,c\n"))
    counts = [
        found[key] for key in ("nodes", "edges", "isolated_nodes", "repeated_edges", "self_loops")
    ]
    assert counts == [4, 2, 1, 1, 1]
    assert found["degree"] == {"min": 0, "median": 1, "mean": 1, "max": 2}
    for line in ("classes: cat 2 (66.7%), dog 1 (33.3%)", 'number: "x"', 'like an id: "mail"'):
        assert line in as_lines(found)


def test_all_problems_are_listed_at_once_and_a_run_names_the_first(bench):
    nodes = "id,label,part,x\na,cat,train,1\nb,dog,dev,2\nc,cat,val,inf\n"
    nodes += "a,dog,train,1\n,cat,,3\nd,cat\n"
    edges = "s,t,w\na,b,1\nb,zz,1\nb,c,-2\nc\n"
    config = bench.config(
        nodes, edges, "data.nodes.split=part", "data.edges.weight=w", "data.nodes.features=[x, y]"
    )
    with pytest.raises(transgnn.InputError) as error:
        transgnn.stages.check(config)
    title, *problems = str(error.value).split("\n\n")
    assert title == "the input has 9 problems:"
    assert all(len(problem.splitlines()) == 2 for problem in problems)
    places = {problem.partition(":")[0].rpartition("/")[2] for problem in problems}
    assert places > {
        *(f"nodes.csv, line {n}" for n in range(3, 8)),
        *(f"edges.csv, line {n}" for n in (3, 4, 5)),
    }
    assert not list(bench.folder.rglob("manifest.json"))
    with pytest.raises(transgnn.InputError, match=r'^[^\n]*no column "y"[^\n]*\n[^\n]*$'):
        transgnn.run(config)


def test_a_table_that_cannot_be_read_hides_no_problem_of_another(bench):
    with pytest.raises(transgnn.InputError, match=r"(?s)2 problems.*is empty.*edges.csv, line 3"):
        transgnn.stages.check(bench.config("", "source,target\na,b\nb,\n"))


def test_it_needs_no_output_and_points_features_by_id_to_their_setting(bench):
    data = bench.config().model_dump(include={"data"})
    assert transgnn.stages.check(data)["nodes"] == 3
    assert "feature_files" in bench.refusal('{"a": [1], "b": [2, 3]}')
