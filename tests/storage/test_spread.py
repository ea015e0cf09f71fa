import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dealt import dealt, remote_folder
from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill, ranges
from transgnn.graph.store import Adjacency
from transgnn.ingest.workers import Workers
from transgnn.kernels.smoothing import neighbour_sum
from transgnn.storage import checksums
from transgnn.storage.artifact import build, read_manifest
from transgnn.storage.files import Damaged
from transgnn.storage.folder import Folder
from transgnn.storage.spread import Spread, spread

shared = settings(max_examples=20, suppress_health_check=list(HealthCheck), deadline=None)


def random_graph(seed, nodes):
    random = np.random.default_rng(seed)
    ptr = np.append(0, (random.integers(6, size=nodes) * random.integers(2, size=nodes)).cumsum())
    x = random.normal(size=(nodes, 3)).astype(np.float32)
    return ptr, random.integers(nodes, size=ptr[-1]).astype(np.int32), x


def store(folder, ptr, indices, x, size):
    def work(s):
        own = ptr[s.start : s.stop + (s.stop == len(x))]
        return {
            "x": x[s.start : s.stop],
            "ptr": own,
            "indices": indices[ptr[s.start] : ptr[s.stop]],
        }

    every = ranges(range(len(x)), size)
    return fill(Executor(), "ingest", "rows", work, every, folder, ["ptr", "indices"])


@shared
@given(st.integers(0, 99), st.integers(1, 40), st.integers(3, 50), st.booleans())
def test_a_filled_array_is_whole_however_it_is_stored(tmp_path_factory, seed, nodes, size, remote):
    path, arrays = tmp_path_factory.mktemp("fill"), random_graph(seed, nodes)
    folder = remote_folder(path) if remote else Folder(str(path))
    assert sum(store(folder, *arrays, size)["indices"]) == len(arrays[1])
    for name, array in zip(("ptr", "indices", "x"), arrays, strict=True):
        assert np.array_equal(folder.array(name), array) and folder.nbytes(name) == array.nbytes
        assert folder.exists(f"{name}.parts") == (remote and nodes > size)


@shared
@given(st.integers(0, 99), st.integers(1, 99), st.integers(7, 120))
def test_spread_arrays_give_the_rows_of_whole_ones(tmp_path, monkeypatch, seed, nodes, size):
    folder, (ptr, indices, x) = remote_folder(tmp_path), random_graph(seed, nodes)
    random, whole = np.random.default_rng(seed), Adjacency(ptr, indices)
    with dealt(monkeypatch) as owners:
        store(folder, ptr, indices, x, size)
        rows, edges = (
            spread(folder, "x"),
            Adjacency(spread(folder, "ptr"), spread(folder, "indices")),
        )
        assert isinstance(rows, Spread) and rows.shape == x.shape
        for _ in range(4):  # later ones meet the hubs
            some = random.integers(nodes, size=random.integers(30))
            span = slice(*random.integers(nodes + 2, size=2))
            for at in (some, some[:, None] - 1, span, -1, slice(None, None, 3)):
                assert np.array_equal(rows[at], x[at])
            for at in (some, range(nodes)[span.start % nodes :]):
                assert np.array_equal(edges.rows(at).ptr, whole.rows(at).ptr)
                expected = [j for i in at for j in indices[ptr[i] : ptr[i + 1]]]
                assert edges.rows(at).indices.tolist() == expected
            assert np.array_equal(neighbour_sum(edges, rows, some), neighbour_sum(whole, x, some))
        assert not owners.copied


def test_hubs_are_not_asked_for_again(tmp_path, monkeypatch):
    folder, random = remote_folder(tmp_path), np.random.default_rng(0)
    folder.save("x", x := np.arange(32_000))
    with dealt(monkeypatch):
        rows = spread(folder, "x")
        for _ in range(20):
            some = np.append(np.arange(100) * 7, random.integers(len(x), size=400))
            before = rows.hubs.hits
            assert np.array_equal(rows[some], some)
    assert rows.hubs.hits - before >= 100


def test_parts_make_format_2_and_a_changed_one_is_refused(tmp_path):
    def make(folder):
        return store(folder, *random_graph(0, 30), 10)

    folder = build(remote_folder(tmp_path), "samples", {}, make).folder
    assert read_manifest(folder)["format"] == 2
    part = folder / "x.parts"
    part.write_bytes("000001.npy", part.read_bytes("000001.npy")[:-1] + b"\x01")
    with pytest.raises(Damaged, match=r"000001\.npy is cut off or damaged"):
        folder.array("x")


def test_removing_an_array_frees_its_owners_disks(tmp_path, monkeypatch):
    folder = remote_folder(tmp_path)
    with dealt(monkeypatch):
        store(folder, *random_graph(0, 30), 10)
        spread(folder, "x")[:]
        assert len(list(tmp_path.glob("cache/*/*00000?.npy"))) == 3 + 2  # and a first part of each
        folder.remove_array("x")
        assert len(list(tmp_path.glob("cache/*/*00000?.npy"))) == 2


@shared
@given(st.lists(st.integers(0, 9), min_size=1, max_size=40), st.sampled_from(["left", "right"]))
def test_a_sorted_spread_array_is_searched_as_a_whole_one(tmp_path, monkeypatch, values, side):
    folder, asked = remote_folder(tmp_path), np.arange(-1, 11).reshape(3, 4)
    folder.save("x", x := np.sort(values))
    with dealt(monkeypatch):
        assert np.array_equal(
            spread(folder, "x").searchsorted(asked, side), x.searchsorted(asked, side)
        )


@pytest.mark.parametrize("size", [0, 5, 1000, 4097])
def test_checksums_of_spans_add_up_to_those_of_files(size, tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "TASK_BYTES", 1024)
    folder = Folder(str(tmp_path))
    for name in "ab":
        folder.write_bytes(name, np.random.default_rng(ord(name)).bytes(size))
    assert checksums.all_checksums(folder, "ab") == checksums.checksums(folder, "ab")


def test_shards_that_threads_fill_keep_their_own_rows(tmp_path):
    def work(shard):
        return {"rows": np.repeat(shard.start, shard.start % 7)}

    folder, every = Folder(str(tmp_path)), ranges(range(60), 1)
    fill(Workers(folder, threads=4), "ingest", "rows", work, every, folder, ["rows"])
    assert np.array_equal(folder.array("rows"), np.repeat(range(60), np.arange(60) % 7))
