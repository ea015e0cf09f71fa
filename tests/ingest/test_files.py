import os
import uuid

import fsspec
import pytest

from transgnn.config.load import load_config

NODES = "id,label,x\na,cat,1\nb,dog,2\nc,cat,6\n"


@pytest.mark.parametrize("name", ["", "*.csv", "part-?.csv"])
def test_a_folder_or_a_glob_is_one_table_whatever_the_folder_is_called(bench, tmp_path, name):
    folder = tmp_path / 'it\'s [a] "*"; DROP TABLE given; --'
    folder.mkdir()
    (folder / "part-0.csv").write_text("source,target\na,b\n")
    (folder / "part-1.csv").write_text("target,source\nc,b\n")
    (folder / "_SUCCESS").touch()
    expected = bench.graph(NODES, "a,b\nb,c\n", "data.directed=true").facts
    assert bench.graph(NODES, folder / name, "data.directed=true").facts == expected


def test_a_file_name_with_glob_characters_is_meant_literally(bench, tmp_path):
    (tmp_path / "e[1].csv").write_text("a,b\n")
    (tmp_path / "e1.csv").write_text("a,b\nb,c\n")
    assert bench.graph(NODES, tmp_path / "e[1].csv").facts.num_edges == 2


def test_column_names_are_only_text(bench):
    name = "x\"); DROP TABLE given; -- 'y'"
    nodes = {"id": ["a", "b", "c"], "label": [0, 1, 0], name: [1, 2, 3], "a.b": [1, 2, 4]}
    graph = bench.graph(nodes, {name: ["a"], "*": ["b"]})
    assert [column.name for column in graph.facts.columns] == [name, "a.b"]


def test_a_missing_file_suggests_its_neighbour(bench, tmp_path):
    (tmp_path / "links.csv").touch()
    message = bench.refusal(NODES, tmp_path / "link.csv")
    assert message.endswith('link.csv does not exist.\nDid you mean "links.csv"?')
    assert "matches no file" in bench.refusal(NODES, tmp_path / "*.tsv")


def test_urls_are_listed_and_read_through_fsspec(bench):
    config = bench.config(NODES, {"source": ["a", "b"], "target": ["b", "c"]})
    memory, base = fsspec.filesystem("memory"), f"memory://{uuid.uuid4().hex}"
    memory.put(config.data.nodes[0].path[0], f"{base}/nodes/0.csv")
    memory.put(config.data.edges[0].path[0], f"{base}/edges.parquet")
    remote = load_config(config, f"data.nodes.path={base}/nodes", f"data.edges.path={base}/e*")
    assert bench.build(remote).facts == bench.build(config).facts


def test_only_content_and_settings_that_matter_make_a_new_store(bench):
    def fingerprint(*settings, nodes=NODES):
        config = bench.config(nodes, "a,b\n", *settings)  # in a new folder each time
        os.utime(config.data.nodes[0].path[0], (next(bench.turn), 0))
        return bench.build(config).fingerprint

    assert fingerprint() == fingerprint("seed=1", "train.lr=0.5")
    changed = [
        fingerprint(),
        fingerprint(nodes=NODES.replace("6", "7")),
        fingerprint("data.directed=true"),
        fingerprint("task.kind=multilabel"),
        fingerprint("train.inductive=true"),
        fingerprint("train.inductive=true", "seed=1"),
    ]
    assert len(set(changed)) == len(changed)


@pytest.mark.parametrize("step", [1, -1])
def test_node_files_must_have_the_same_columns(bench, step):
    assert 'has no column "x"' in bench.refusal([NODES, "id,label\nd,cat\n"][::step])
