"""Default runs on RelBench's three tasks of Formula 1, each beside all of its simple methods.

A task that ends in `-2005` moves the whole protocol back by five years, and so has no label from
the real test. Choose settings on those.
"""

import argparse
import contextlib
import io
import sys
from typing import Any

import pandas as pd
import yaml

import transgnn
from benchmarks.accuracy import CONF, print_table
from benchmarks.events import COLUMNS, row
from benchmarks.simple import parse, run_all

SCORES = {"dnf": "roc_auc", "top3": "roc_auc", "position": "mae"}


def moved_back(task: str, options: argparse.Namespace) -> list[str]:
    made = options.output / f"{task}-2005.parquet"
    if not made.exists():
        labels = pd.read_parquet(options.data / f"relational/f1/tasks/driver-{task}.parquet")
        labels = labels[labels["split"] != "test"].copy()
        parts = (labels["time"] >= "2000").map({True: "val", False: "train"})
        labels["split"] = parts.where(labels["split"] == "train", "test")
        made.parent.mkdir(parents=True, exist_ok=True)
        labels.to_parquet(made)
    return [f"data.labels.path={made}", "data.until=2005-01-01"]


def run(options: argparse.Namespace, job: tuple[str, int]) -> dict[str, Any]:
    """A finished run is not repeated."""
    (name, seed), (task, _, year) = job, job[0].partition("-")
    source = yaml.safe_load((CONF / "data" / f"f1-driver-{task}.yaml").read_text())
    given = [f"output={options.output / name}-{seed}", f"prepared={options.output / 'prepared'}"]
    given += [f"seed={seed}", *(moved_back(task, options) if year else ()), *options.overrides]
    with (
        contextlib.chdir(options.data / "relational" / "f1"),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        found = transgnn.stages.evaluate(source, *given)
    print(name, seed, found[options.part], file=sys.stderr, flush=True)
    return found


def main() -> None:
    options = parse(__doc__, [*SCORES, *(f"{x}-2005" for x in SCORES)], "runs/relational", seeds=5)
    for task in SCORES:  # before any run reads them
        moved_back(task, options)
    found = run_all(options, run)
    scores = {x: options.score or SCORES[x.partition("-")[0]] for x in found}
    print_table("Task", COLUMNS, {x: row(found[x], options.part, scores[x]) for x in found})


if __name__ == "__main__":
    main()
