import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from transgnn.kernels import past, summaries
from transgnn.kernels.table import putter

TIMES = st.lists(st.sampled_from([-torch.inf, 0, 1, 1.5, 2, 1e18]), max_size=12).map(sorted)
CASES = given(
    st.lists(TIMES, min_size=1, max_size=4).filter(any),
    st.integers(1, 5),
    st.booleans(),
    st.integers(0, 2**32 - 1),
)
BOUNDS = [-1, 0, 1, 1.25, 2, 3, 2e18]


def arguments(rows, fanout, recent, key, device="cpu"):
    times = torch.tensor([x for row in rows for x in row], dtype=torch.float64)
    log = torch.tensor([0, *map(len, rows)]).cumsum(0), 100 + torch.arange(len(times)).int(), times
    nodes = torch.arange(len(rows)).int().repeat_interleave(len(BOUNDS))
    bounds, key = torch.tensor(BOUNDS, dtype=torch.float64).repeat(len(rows)), torch.tensor(key)
    log = past.Log(*(x.to(device) for x in log))
    return log, nodes.to(device), bounds.to(device), fanout, recent, key.to(device), 2


@CASES
def test_a_draw_takes_only_earlier_events_and_each_once(rows, fanout, recent, key):
    log, nodes, bounds, *_ = given_to = arguments(rows, fanout, recent, key)
    found = past.draw_past(*given_to)
    assert all(map(torch.equal, found, past.draw_past_plain(*given_to)))
    for node, bound, ids, places, count in zip(
        *(x.tolist() for x in (nodes, bounds, *found)), strict=True
    ):
        earlier = [int(log.ptr[node]) + at for at, x in enumerate(rows[node]) if x < bound]
        drawn = [x for x in places if x >= 0]
        assert count == len(earlier) and len(set(drawn) & set(earlier)) == len(drawn) == min(
            count, fanout
        )
        assert ids == [node, *(100 + x if x >= 0 else -1 for x in places[1:])]
        assert not recent or drawn == earlier[::-1][:fanout]


def test_a_uniform_draw_is_even():
    log, times = (
        arguments([list(range(20))], 1, False, 0)[0],
        torch.linspace(9.1, 9.9, 8000).double(),
    )
    places = past.draw_past(
        log, torch.zeros(8000).int(), times, 3, False, torch.tensor(5), 0
    ).places
    assert (places[:, 1:].flatten().bincount() / 8000).tolist() == pytest.approx(
        [0.3] * 10, abs=0.02
    )


@pytest.mark.gpu
@settings(max_examples=6)
@CASES
def test_triton_finds_the_same(rows, fanout, recent, key):
    """Runs in Triton's interpreter where there is no GPU."""
    triton = pytest.importorskip("transgnn.kernels.past_triton")
    log, nodes, bounds, *_ = given_to = arguments(
        rows, fanout, recent, key, "cuda" if torch.cuda.is_available() else "cpu"
    )
    expected = past.draw_past_plain(*given_to)
    assert all(map(torch.equal, triton.draw_past(*given_to), expected))
    places = triton.search(log.times, log.ptr[nodes], log.ptr[nodes + 1], bounds)
    assert torch.equal(places, log.ptr[nodes] + expected.counts)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=5), st.integers(0, 3), st.integers(0, 99))
def test_both_forms_of_the_aggregates_agree(lengths, means, seed):
    random = np.random.default_rng(seed)
    times = [np.sort(random.choice([-np.inf, *range(9)], x)) for x in lengths]
    sums = [random.normal(size=(x, 3)).cumsum(0) * 9 for x in lengths]
    arrays = np.cumsum([0, *lengths]), np.concatenate(times), np.concatenate(sums)
    sizes = np.array([0.5, 3.0]), np.array([1, 4, 2**40])
    link = summaries.Windowing(*map(putter(torch.device("cpu")), (*arrays, *sizes)), means)
    rows, bounds = torch.randint(len(lengths), (20,)), torch.randint(11, (20,)).double()
    asked = link, summaries.Clock.over(9.0), rows, bounds
    torch.testing.assert_close(summaries.aggregates(*asked), summaries.aggregates_plain(*asked))
