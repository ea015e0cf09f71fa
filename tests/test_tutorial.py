"""Run the tutorials' commands in a shell, and compare what they print with what the page shows."""

import json
import os
import re
from pathlib import Path

import pytest

from cluster.processes import BIN, run
from cluster.ray_cluster import ray_cluster

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "tutorial.md").read_text()
ON_ONE_MACHINE, ON_A_CLUSTER = re.split(r"\n## .*cluster\n", PAGE)
FOLDER, LEFT_OUT = "/home/you/demo", "..."
PROGRESS = re.compile(r"[\w ]+: [\d,]+/[\d,]+ ")  # only work that takes long prints these


def commands(text):
    """Yield each command of the console blocks, with the output that is shown for it."""
    for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL):
        for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            yield step.partition("\n")[::2]


def form(output):
    """Return the lines without their numbers. Some stages come in any order, so this has none."""
    output = re.sub(r"raysubmit_\w+|\d+([.,]\d+)*", "#", output)
    return {" ".join(line.split()) for line in output.splitlines() if line.strip()}


def shell(command, folder, environment):
    settings = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    script = f"exec 2>&1; {command}"
    output, _ = run("/bin/sh", "-c", script, cwd=folder, env=environment | settings)
    lines = output.replace(str(folder), FOLDER).splitlines(keepends=True)
    return "".join(line for line in lines if not PROGRESS.match(line))


def follow(text, folder, environment):
    steps = list(commands(text))
    assert steps
    for command, shown in steps:
        printed, expected = form(shell(command, folder, environment)), form(shown)
        if LEFT_OUT in expected:
            printed = printed & expected | {LEFT_OUT}
        assert printed == expected, command


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo").resolve()
    follow(ON_ONE_MACHINE, path, os.environ)
    return path


def test_two_tables_become_a_prediction_and_a_search(folder):
    assert (folder / "grown" / "report.html").exists()


@pytest.mark.ray
@pytest.mark.slow
def test_the_same_config_runs_as_a_job(folder):
    with ray_cluster() as cluster:
        cluster.add_node(cpus=2)
        follow(ON_A_CLUSTER, folder, cluster.environment | {"RAY_ADDRESS": cluster.dashboard})


@pytest.mark.slow
def test_a_database_becomes_predictions_of_churn(tmp_path):
    page = (DOCS / "churn.md").read_text()
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    follow(page, tmp_path.resolve(), os.environ)
    metrics = json.loads((tmp_path / "churn" / "metrics.json").read_text())
    assert metrics["test"]["roc_auc"] > 0.72
