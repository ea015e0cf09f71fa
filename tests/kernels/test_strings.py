import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from transgnn.kernels.strings import StringIndex, hashes

BATCHES = st.lists(st.tuples(st.lists(st.text("ab\0é", max_size=3), max_size=30), st.booleans()))


@given(BATCHES)
def test_numbers_equal_a_dict(batches):
    index, known = StringIndex(), {}
    for strings, add in batches:
        expected = [known.setdefault(x, len(known)) if add else known.get(x, -1) for x in strings]
        assert index.numbers(pa.array(["cut", *strings])[1:], add).tolist() == expected
    assert index.strings().to_pylist() == list(known)


def test_the_hash_that_saved_models_depend_on():
    def plain(text):
        state = 0xCBF29CE484222325
        for byte in text.encode():
            state = (state ^ byte) * 0x100000001B3 % 2**64
        for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
            state = (state ^ state >> 33) * factor % 2**64
        return state ^ state >> 33

    words = ["", "a", "Zürich"]
    assert hashes(pa.array(words)).tolist() == list(map(plain, words))
