from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transgnn.kernels import strings as module
from transgnn.kernels.strings import StringIndex, hashes, sorted_distinct
from transgnn.kernels.strings_keys import build, by_table, keys_of, look_up

BATCHES = st.lists(st.tuples(st.lists(st.text("ab\0é", max_size=3), max_size=30), st.booleans()))


def allowing(nanoseconds):
    return patch.multiple(module, PLAIN_ALLOWANCE=nanoseconds, _spent=0)


@pytest.mark.parametrize("plain_batches", [0, 2, 1000])
@given(BATCHES)
def test_numbers_equal_a_dict(plain_batches, batches):
    index, known = StringIndex(), {}
    for at, (strings, add) in enumerate(batches):
        expected = [known.setdefault(x, len(known)) if add else known.get(x, -1) for x in strings]
        with allowing(10**12 * (at < plain_batches)):
            found = index.numbers(pa.array(["cut", *strings])[1:], add)
        assert (found.tolist(), found.dtype, found.flags.writeable) == (expected, "int32", True)
    assert index.strings().to_pylist() == list(known)


def test_many_small_batches_do_not_stay_quadratic():
    index = StringIndex()
    with allowing(1000 * module.PER_LOOK_UP):
        for number in range(100):
            assert index.numbers(pa.array([number]), add=True) == [number]
    assert not isinstance(index._known, pa.Array)


@pytest.mark.parametrize("allowance", [0, 10**12], ids=["compiled", "plain"])
def test_the_hash_that_saved_models_depend_on(allowance):
    def plain(text):
        state = 0xCBF29CE484222325
        for byte in text.encode():
            state = (state ^ byte) * 0x100000001B3 % 2**64
        for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
            state = (state ^ state >> 33) * factor % 2**64
        return state ^ state >> 33

    words = ["", "a", "Zürich"]
    with allowing(allowance):
        found = hashes(pa.array(["cut", *words, None])[1:])
        assert found.tolist() == list(map(plain, [*words, ""]))
        assert hashes(pa.array([], pa.string())).dtype == found.dtype == "uint64"


WORDS = st.lists(st.builds(str.__add__, st.sampled_from(["", "long-start-"]), st.text("ab\0é")))


@given(WORDS, st.sampled_from(["", "shared"]))
def test_sorted_distinct_equals_pythons(words, start):
    words = [start + word for word in words]
    found = sorted_distinct(pa.array(["cut", *words], pa.large_string())[1:])
    assert found.to_pylist() == sorted(set(words), key=str.encode)


@given(WORDS, WORDS, st.integers(1, 3))
def test_tables_of_keys_equal_a_dict_in_both_forms(known, others, count):
    numbers = {word: at for at, word in enumerate(known)}
    asked = pa.array(["cut", *others, *known], pa.string())[1:]
    with allowing(10**12):
        keys = keys_of(pa.array(list(numbers), pa.string()), 2)
    keys[:, 1] |= np.array(list(numbers.values()), np.uint64) + np.uint64(1)
    order, bounds = by_table(keys, count)
    homes = 2 * np.diff(bounds) + 1
    tables = list(map(build, np.split(keys[order], bounds[1:-1]), homes))
    index = np.concatenate(tables), np.cumsum([0, *map(len, tables[:-1])]), homes
    for allowance in (0, 10**12):
        with allowing(allowance):
            found = look_up(keys_of(asked, 2), *index)
            assert found.tolist() == [numbers.get(word, -1) for word in (*others, *known)]
            assert (look_up(keys_of(asked, 3), *index) == -1).all()
