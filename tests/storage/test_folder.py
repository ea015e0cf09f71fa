import numpy as np
import pytest

from transgnn.errors import InputError
from transgnn.storage import audit
from transgnn.storage.artifact import SCRATCH, build, find, place
from transgnn.storage.folder import Folder


def test_files_come_back_as_written(folder):
    assert folder.names() == [] and not folder.exists("a")
    folder.write_json("a.json", {"é": [1, None]})
    folder.save("empty", np.zeros((0, 3), np.int8))
    (folder / "in [1] #?%20").save("x", np.arange(6).reshape(2, 3))

    assert folder.names() == ["a.json", "empty.npy", "in [1] #?%20"]
    assert folder.read_json("a.json") == {"é": [1, None]}
    assert folder.array("empty").shape == (0, 3)
    assert (folder / "in [1] #?%20").array("x").tolist() == [[0, 1, 2], [3, 4, 5]]
    assert folder.nbytes("in [1] #?%20/x") == 48
    assert folder.size("in [1] #?%20") == folder.local("in [1] #?%20/x.npy").stat().st_size
    with pytest.raises(FileNotFoundError):
        folder.read_text("absent")


def test_a_failed_write_leaves_the_old_file(folder):
    folder.write_text("a", "old")
    with pytest.raises(ZeroDivisionError), folder.writing("a") as path:
        path.write_text("new")
        raise ZeroDivisionError
    assert folder.names() == ["a"] and folder.read_text("a") == "old"


def test_removing_and_moving_touch_only_the_name_given(folder):
    for name in ("a[1]/x", "a[1]/deep/y", "a1/x", "a[1]2/x", "b"):
        folder.write_text(name, name)
    folder.move("a[1]", folder / "old")
    folder.remove("b")
    folder.remove("absent")

    assert not folder.exists("a[1]") and not folder.exists("b")
    assert folder.read_text("old/a[1]/deep/y") == "a[1]/deep/y"
    folder.remove("old")
    assert folder.names() == ["a1", "a[1]2"]


def test_an_artifact_is_made_once_and_its_damage_is_found(folder):
    made = []

    def make(target):
        made.append(target)
        target.write_text("inner/a", "whole")
        target.write_text(f"{SCRATCH}/b", "work")
        return {"answer": 1}

    for _ in range(2):
        assert build(folder, "degree", {"k": 1}, make).facts == {"answer": 1}
    assert made == [place(folder, "degree", {"k": 1})]
    assert not made[0].exists(SCRATCH)
    made[0].write_text("inner/a", "cut")
    with pytest.raises(InputError, match="damaged: inner"):
        find(made[0])
    build(folder, "degree", {"k": 1}, make)
    assert made[1].read_text("inner/a") == "whole"

    made[0].write_text("inner/a", "WHOLE")
    with audit.auditing(lambda works: [work() for work in works]), pytest.raises(audit.Discarded):
        assert find(made[0])
        audit.settle()
    assert made[0].names() == []


@pytest.mark.parametrize("written", [["a"], ["a", f"{SCRATCH}/b"]])
def test_a_failed_attempt_keeps_its_files_only_if_it_can_go_on(tmp_path, written):
    def make(target):
        for name in written:
            target.write_text(name, "")
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        build(root := Folder(str(tmp_path)), "degree", {}, make)
    assert list(place(root, "degree", {}).stamps()) == written * (len(written) > 1)


def test_an_unknown_kind_of_storage_is_named():
    with pytest.raises(InputError, match="s4:// is no known kind"):
        Folder("s4://bucket").exists("a")
