import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transgnn.errors import InputError
from transgnn.ingest.columns.numbers import plain_numbers
from transgnn.ingest.read import amounts
from transgnn.ingest.read.files import find_files
from transgnn.ingest.read.pieces import pieces
from transgnn.ingest.read.tables import Tables, open_tables

SHORT = st.from_regex(r"-?(0|[1-9][0-9]?)(\.[0-9]{0,4})?", fullmatch=True)
LONG = st.from_regex(r"-?[1-9][0-9]{0,9}(\.[0-9]{0,10})?([eE][+-]?[0-2]?[0-9])?", fullmatch=True)
ODD = st.sampled_from(["", "-", ".5", "007", "+1", "1e", "NA", " 1", '"2"', '"a,""b"', "1x", "é"])
CELLS = st.sampled_from([SHORT, SHORT | st.just(""), SHORT | LONG, SHORT | ODD])


@pytest.fixture(autouse=True, scope="module")
def compiled():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(amounts, "stays_plain", lambda _: False)
        patch.setattr(amounts, "SAMPLE_BYTES", 20)
        yield


def compare(folder, *texts):
    """Return the columns that were read as amounts. All are as the general reader has them."""
    paths = [folder / f"amounts{at}.csv" for at in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    found = open_tables(find_files(list(map(str, paths)), "path"), ["id"])
    order = [0, *range(len(found[0].names) - 1, 0, -1)]
    [piece] = pieces(Tables(found, [order] * len(found), [found[0].names[at] for at in order]))
    if not (read := amounts.read_amounts(piece, order[1:])):
        return []
    (numbers, batches), general = read, list(piece.batches())
    for at in order:
        if at in numbers.columns:
            expected = np.concatenate([plain_numbers(x[at].values) for x in general])
            own = numbers.columns.index(at)
            assert list(map(repr, numbers.values.column(own))) == list(map(repr, expected))
            assert numbers.empty[own] == np.isnan(expected).sum()
        else:
            ours, theirs = (
                [y for x in side for y in zip(x[at].places, x[at].values.to_pylist(), strict=True)]
                for side in (batches, general)
            )
            assert ours == theirs
    return [piece.own.names[at] for at in numbers.columns]


@settings(max_examples=60)
@given(
    st.tuples(CELLS, CELLS).flatmap(lambda x: st.lists(st.tuples(*x), min_size=2, max_size=8)),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_amounts_are_the_numbers_that_arrow_reads(tmp_path_factory, rows, end, is_ended):
    lines = ["id,k,x,y", *(f"n{at},{at},{x},{y}" for at, (x, y) in enumerate(rows))]
    assert "k" in compare(tmp_path_factory.getbasetemp(), end.join(lines) + end * is_ended)


def test_small_files_are_read_together(tmp_path):
    texts = 'id,x,y,z\n"a,b",1.5,1e-3,\nb,-0,2,\n', "id,x,y,z\nc,123456.789,u,\nd,,4,"
    assert compare(tmp_path, *texts) == ["x"]


@pytest.mark.parametrize("line", ["", ",", "# a,1", "id,0", '"c\nd",1', "c,1\rd,2"])
def test_lines_that_are_no_plain_rows_go_to_the_general_reader(tmp_path, line):
    assert compare(tmp_path, f"id,0\na,1\nb,2\n{line}\ne,3\n") == []


@pytest.mark.parametrize("line", ["c,dog", "c,dog,1,2", '"c,dog,1', "c,dog,1e99"])
def test_faults_keep_their_lines(bench, line):
    with pytest.raises(InputError, match="line 4"):
        bench.graph(f"id,label,x\na,cat,1\nb,dog,2\n{line}\nd,cat,3\n")
