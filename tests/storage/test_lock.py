import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.processes import python
from transgnn.errors import InputError
from transgnn.storage import lease
from transgnn.storage.folder import Folder
from transgnn.storage.lock import locked

HOLD = """
import sys, time
from transgnn.storage import lease
from transgnn.storage.cache import Cache
from transgnn.storage.folder import Folder
from transgnn.storage.lock import locked

lease.LEASE_SECONDS = 3
folder = Folder(sys.argv[1], Cache(sys.argv[2]))
with locked(folder, wait=False), folder.writing("inner/half") as path:
    path.write_text("half")
    print(flush=True)
    while True:
        time.sleep(0.05)
"""


@pytest.fixture(autouse=True)
def _renew_often(monkeypatch):
    monkeypatch.setattr(lease, "RENEWALS_PER_LEASE", 100)


def test_a_held_folder_is_refused_and_a_released_one_is_not(folder):
    refused = pytest.raises(InputError, match="another run is writing")
    with locked(folder, wait=False), refused, locked(folder, wait=False):
        pass
    with locked(folder, wait=False):
        assert folder.names() == []


def test_waiting_runs_take_turns(folder):
    folder.write_json("count", 0)
    together = threading.Barrier(4)

    def count(_):
        together.wait()
        with locked(folder, wait=True):
            folder.write_json("count", folder.read_json("count") + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(8)))
    assert folder.read_json("count") == 8


def test_a_killed_run_does_not_block_the_next(folder, tmp_path):
    with python(HOLD, folder, tmp_path) as holder:
        assert holder.stdout.readline()
    with locked(folder, wait=False):
        assert not folder.exists("inner/half")


def test_a_killed_runs_drafts_are_removed_but_not_those_under_another_lock(tmp_path):
    run, shared = tmp_path / "run", tmp_path / "run/prepared/samples"
    with python(HOLD, run, tmp_path) as killed:
        assert killed.stdout.readline()
    with python(HOLD, shared, tmp_path) as alive:
        assert alive.stdout.readline()
        assert len(list(run.rglob("half"))) == 2
        with locked(Folder(str(run)), wait=False):
            assert [path.is_relative_to(shared) for path in run.rglob("half")] == [True]


def test_a_run_that_slept_through_its_lease_stops(remote, tmp_path):
    in_background = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
    with python(in_background + HOLD, remote, tmp_path) as sleeper:
        assert sleeper.stdout.readline()
        sleeper.send_signal(signal.SIGSTOP)
        with locked(remote, wait=True):
            sleeper.send_signal(signal.SIGCONT)
            assert "another run took over" in sleeper.stderr.read()
            assert not remote.exists("inner/half")


def test_a_folder_copied_from_an_object_store_can_be_locked(tmp_path):
    (tmp_path / ".lock").mkdir()
    (tmp_path / ".lock" / "1").write_text("")
    folder = Folder(str(tmp_path))
    with locked(folder, wait=False), pytest.raises(InputError), locked(folder, wait=False):
        pass
