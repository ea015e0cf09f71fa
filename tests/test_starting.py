"""Commands that have little to do load little. Each case is a process of its own."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import transgnn
from transgnn.errors import InputError
from transgnn.execution.executor import Deferred, Executor
from transgnn.workflow import preflight

HEAVY = {"torch", "ray", "faiss", "triton", "numba", "scipy", "duckdb", "jinja2", "pandas"}
COMMAND = """
import json, sys
from transgnn.cli import main
from transgnn.execution import gpu
gpu.has_card = lambda: {has_card}
try:
    main(sys.argv[1:])
finally:
    print(json.dumps(list(sys.modules)))
"""


def loaded_by(*arguments, has_card=False):
    command = [sys.executable, "-c", COMMAND.format(has_card=has_card), *map(str, arguments)]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "0"}
    ended = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert ended.returncode == 0, ended.stderr
    return HEAVY.intersection(json.loads(ended.stdout.splitlines()[-1]))


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    transgnn.example(folder, nodes=100, features=4)
    return [f"data.{table}.path={folder / table}.csv" for table in ("nodes", "edges")]


@pytest.fixture(scope="module")
def finished(tables, tmp_path_factory):
    output = tmp_path_factory.mktemp("finished")
    settings = ["data.nodes.label=topic", "train.epochs=1", "samples.index=Flat"]
    transgnn.run(None, *tables, *settings, f"output={output}")
    return output


# Arrow imports pandas, where that is installed, as soon as it makes an array.
@pytest.mark.parametrize(
    ("settings", "allowed"),
    [
        (["data.nodes.label=topic"], {"pandas"}),
        (["data.nodes.label=x0", "data.nodes.features=[x1,x2]", "output={}"], {"pandas"}),
        (["task.kind=link"], {"pandas", "scipy"}),
    ],
    ids=["classes", "numbers", "links"],
)
def test_check_loads_only_what_the_tables_need(tables, settings, allowed, tmp_path):
    assert loaded_by("check", *tables, *(x.format(tmp_path) for x in settings)) <= allowed


def test_check_of_text_categories_and_dates_compiles_nothing(tables, tmp_path):
    rows = (f"n{n},{n % 3},c{n % 7},2024-01-{1 + n % 28:02},a note on n{n}" for n in range(100))
    (path := tmp_path / "nodes.csv").write_text("\n".join(["id,label,kind,day,note", *rows]))
    kinds = "data.nodes.kinds={kind: category, day: date, note: text}"
    loaded = loaded_by("check", *tables, f"data.nodes.path={path}", "data.nodes.label=label", kinds)
    assert loaded - {"pandas"} == {"duckdb", "scipy"}


@pytest.mark.parametrize("setting", ["train.device=auto", "train.device=cuda", "train.workers=2"])
def test_an_up_to_date_run_loads_no_torch_and_starts_no_ray(finished, setting):
    before = (finished / "metrics.json").read_text()
    assert loaded_by("run", finished, setting, has_card=True) == {"jinja2"}
    assert (finished / "metrics.json").read_text() == before


def test_a_finished_run_still_checks_a_changed_setting(finished):
    with pytest.raises(InputError, match='FAISS has no index "Nonsense"'):
        transgnn.run(finished, "samples.index=Nonsense")


@pytest.mark.slow
@pytest.mark.ray
def test_a_finished_run_starts_its_own_ray_at_the_first_work(finished, tmp_path):
    output = shutil.copytree(finished, tmp_path / "copy")
    settings = [f"output={output}", "cluster.address=local", "export.formats=npy"]
    assert "ray" in loaded_by("run", output, *settings)
    assert list((output / "npy").iterdir())
    assert "ray" not in loaded_by("run", output, *settings)


def test_a_deferred_executor_starts_once_and_only_for_work():
    starts = []
    executor = Deferred(lambda: starts.append("start") or Executor(), is_local=True)
    assert starts == []
    assert list(executor.map("ingest", abs, [-1])) == [(-1, 1)]
    executor.train(lambda: starts.append(executor.call("export", lambda: "work")))
    assert starts == ["start", "work"]


@pytest.mark.parametrize(
    ("setting", "has_card", "last", "tried"),
    [
        ("auto", True, "train", ["auto"]),
        ("auto", False, "train", []),
        ("auto", True, "ingest", []),
        ("cuda", False, "train", ["cuda"]),
        ("cpu", True, "train", []),
    ],
)
def test_the_gpu_is_tried_before_any_work(
    tables, setting, has_card, last, tried, tmp_path, monkeypatch
):
    found = []
    monkeypatch.setattr(preflight, "has_nvidia_device", lambda: has_card)
    monkeypatch.setattr("transgnn.loader.devices.choose_device", found.append)
    config = transgnn.load_config(None, *tables, f"train.device={setting}", f"output={tmp_path}")
    preflight.check_machines(config, ["ingest", last])
    assert found == tried
