"""Full disks, each a small one in a mount namespace of the test's own."""

import json
import re
import subprocess
import sys

import pytest

import transgnn
from cluster.processes import on_own_disk

FILL = """
import json, resource, sys, tempfile, numpy as np, safetensors.numpy, pyarrow as pa, pyarrow.parquet
from pathlib import Path
from transgnn.errors import RunError
from transgnn.storage.cache import Cache
from transgnn.storage.folder import Folder
from transgnn.storage.space import temporary_folder

folder, large = Folder(sys.argv[1]), np.random.default_rng(0).random(2**18)
tempfile.tempdir = folder.url

def by_safetensors():
    with folder.writing("a.npy") as path:
        safetensors.numpy.save_file({"a": large}, path)

def by_arrow():
    with folder.writing("a.npy") as path:
        pyarrow.parquet.write_table(pa.table({"a": large}), path)

def temporary():
    with temporary_folder() as path:
        Path(path, "a").write_bytes(large)

def limited():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**12, 2**12))
    folder.save("a", large[: 2**12])

folder.save("a", np.arange(3))
for write in (
    lambda: folder.save("a", large),
    by_safetensors,
    by_arrow,
    temporary,
    lambda: Cache(folder.url).get("s3://b/a.npy", "1", 2**21, lambda path: path.write_bytes(large)),
    limited,
):
    try:
        write()
    except RunError as error:
        print(json.dumps(str(error)))
print(json.dumps([folder.array("a").tolist(), *folder.stamps()]))
print(json.dumps([path.name for path in Path(folder.url).rglob(".draft-*")]))
"""
COMMANDS = """
import json, sys, tempfile, transgnn
from pathlib import Path

small, roomy, config = sys.argv[1:]
for temporary, command, *settings in (
    (small, transgnn.stages.check),
    (small, transgnn.run, f"output={roomy}/a"),
    (roomy, transgnn.run, f"output={roomy}/b", f"prepared={small}/shared"),
    (roomy, transgnn.run, f"output={small}/run"),
):
    tempfile.tempdir = temporary
    try:
        command(config if settings else {"data": transgnn.load_config(config).data}, *settings)
    except transgnn.RunError as error:
        left = [x.name for x in Path(small).rglob("*") if x.is_file() and x.name != ".lock"]
        print(json.dumps([str(error), left]))
"""


def printed(code, disk, size, *arguments):
    command = [*on_own_disk(disk, size), sys.executable, "-c", code, disk, *arguments]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return [json.loads(line) for line in ended.stdout.splitlines()]


def test_a_full_disk_is_explained_and_leaves_only_the_old_file(tmp_path):
    *errors, left, drafts = printed(FILL, tmp_path, "1m")
    more = r"needs more than the [\d.]+ KiB that is free"
    cures = (
        r"Free some space: a.npy needs 2.0 MiB, and [\d.]+ KiB is free",
        f"Free some space: a.npy {more}",
        f"Free some space: a.npy {more}",
        f"Free some space, or set TMPDIR to another disk: temporary work {more}",
        "Free some space, or set cluster.cache.path to another disk: a.npy needs 2.0 MiB",
        "Raise the limit on a file's size: a.npy needs 32.1 KiB",
    )
    for error, cure in zip(errors, cures, strict=True):
        assert re.match(f"cannot write to {tmp_path}.*\n{cure}", error), error
    assert (left, drafts) == ([[0, 1, 2], "a.npy"], [])


@pytest.mark.slow
def test_a_command_names_the_disk_that_is_full_and_leaves_nothing_on_it(tmp_path):
    config = transgnn.example(tmp_path / "roomy", nodes=5000, features=8)
    (small := tmp_path / "small").mkdir()
    found = printed(COMMANDS, small, "64k", config.parent, config)
    assert [left for _, left in found] == [[]] * 4
    assert all(x.startswith(f"cannot write to {small}") and " needs " in x for x, _ in found)
    assert ["TMPDIR" in error for error, _ in found] == [True, True, False, False]
