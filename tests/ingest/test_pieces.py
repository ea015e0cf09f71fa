import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transgnn.errors import InputError
from transgnn.ingest.read import cutting
from transgnn.ingest.read.files import find_files
from transgnn.ingest.read.lists import ListsTable
from transgnn.ingest.read.pieces import pieces, read_pieces
from transgnn.ingest.read.tables import Tables, open_tables
from transgnn.ingest.workers import Workers

WORKERS = Workers(None, threads=2)


def opened(*paths):
    found = open_tables(find_files(list(map(str, paths)), "path"), [])
    names = found[0].names
    return Tables(found, [range(len(names))] * len(found), names)


def rows_of(batches):
    return [
        row
        for batch in batches
        for row in zip(batch[0].places, *(x.values.to_pylist() for x in batch), strict=True)
    ]


def read_copy(piece):
    return rows_of(pickle.loads(pickle.dumps(piece)).batches())


def compare(tables, step):
    """Return the number of pieces that were read, which give the same rows and places."""
    whole = rows_of(tables.batches("reading"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cutting, "MIN_BYTES", step)
        parts = read_pieces(WORKERS, "reading", read_copy, tables)
        cut = [row for part in parts for row in part]
        assert [row[1:] for row in cut] == [row[1:] for row in whole]
        assert [row[0] for row in cut] == sorted({row[0] for row in cut})
        for at in range(0, len(cut), 5):
            assert tables.place(int(cut[at][0])) == tables.place(int(whole[at][0]))
    return len(parts)


LINES = ["a,1", "é,22", '"x,y",3', '"two\nlines",4', '"say ""b""",5', "", "# note", ",", "id,x"]


@settings(max_examples=30)
@given(
    st.lists(st.sampled_from(LINES), min_size=5, max_size=30),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff", "Title\n\n"]),
    st.integers(4, 40),
    st.booleans(),
)
def test_pieces_of_text_hold_its_rows(tmp_path_factory, lines, end, top, step, is_ended):
    path = tmp_path_factory.getbasetemp() / "pieces.csv"
    text = top + end.join(["id,x", "a,1", "b,2", "c,3", *lines]) + end * is_ended
    path.write_bytes(text.encode())
    compare(opened(path), step)


def test_cells_of_several_lines_do_not_keep_a_file_whole(tmp_path):
    rows = (f'n{at},"one, two\nthree\nfour, five",{at}\n' for at in range(100))
    (path := tmp_path / "a.csv").write_text("id,about,x\n" + "".join(rows))
    assert compare(opened(path), 200) > 10


def test_a_malformed_row_is_refused_as_in_the_whole_file(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_text("id,x\n" + ("a,1\n" * 300 + "b\n") * 2)
    monkeypatch.setattr(cutting, "MIN_BYTES", 100)
    with pytest.raises(InputError, match=r"line 302: .* \(2 rows like it\)"):
        read_pieces(WORKERS, "reading", lambda x: list(x.batches()), opened(path))


def test_other_forms_are_cut_too(tmp_path):
    records = [{"id": f"n{at}", "x": at} for at in range(60)]
    (lines := tmp_path / "a.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    pq.write_table(pa.Table.from_pylist(records), groups := tmp_path / "a.parquet", 7)
    (ragged := tmp_path / "a.txt").write_text("from to\n" + "1 2 3\n4 5\n" * 40)
    lists = ListsTable(find_files([str(ragged)], "path")[0], has_header=True, as_edges=False)
    for tables in (opened(lines), opened(groups), Tables([lists], [[0, 1]], lists.names)):
        assert compare(tables, 100) > 2


def test_small_files_are_one_piece(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.csv").write_text(f"id,x\n{name},1\n")
    assert len(pieces(opened(tmp_path))) == compare(opened(tmp_path), 100) == 1
