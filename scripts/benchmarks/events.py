"""Default runs on real logs, each beside all of its simple methods."""

import argparse
import contextlib
import io
import statistics
import sys
from pathlib import Path
from typing import Any

import pandas as pd

import transgnn
from benchmarks.accuracy import print_table
from benchmarks.simple import parse, run_all

# The score, and the settings.
LOGS = {
    "uci": ("average_precision", "task.kind=temporal_link"),
    "bitcoin-otc": ("average_precision", "data.edges={label: distrusts, label_delay: 0}"),
    "flights": (
        "mae",
        "task.kind=regression",
        "data.nodes.path=airports.parquet",
        "data.edges={path: flights.parquet, label: arr_delay, label_delay: 3h}",
    ),
    "groceries": (
        "ndcg@10",
        "task={kind: recommendation, repeats: true, k: 10}",
        "data.nodes={path: items.parquet, type: item}",
        "data.edges.split=part",
    ),
}
COLUMNS = ("Seeds", "Score", "Run", "Network alone", "Baselines", "Seconds")


def edges_of(name: str, options: argparse.Namespace) -> Path:
    """Two logs need a column more: whether a rating is below 0, and the last month as the test."""
    given, made = (
        options.data / "temporal" / name / "edges.parquet",
        options.output / f"{name}.parquet",
    )
    if name in ("bitcoin-otc", "groceries") and not made.exists():
        edges = pd.read_parquet(given)
        if name == "groceries":
            edges["part"] = (edges["time"] >= "2017-12-01").map({True: "test", False: "train"})
        else:
            edges["distrusts"] = edges.pop("rating") < 0
        made.parent.mkdir(parents=True, exist_ok=True)
        edges.to_parquet(made)
    return made if made.exists() else given


def run(options: argparse.Namespace, job: tuple[str, int]) -> dict[str, Any]:
    """A finished run is not repeated."""
    (name, seed), edges = job, edges_of(job[0], options)
    given = f"data.edges.path={edges}", "data.edges.time=time", *LOGS[name][1:], f"seed={seed}"
    places = f"output={options.output / name}-{seed}", f"prepared={options.output / 'prepared'}"
    with (
        contextlib.chdir(options.data / "temporal" / name),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        found = transgnn.run(None, *given, *places, *options.overrides)
    print(name, seed, found[options.part], file=sys.stderr, flush=True)
    return found


def row(runs: list[dict[str, Any]], part: str, score: str) -> list[str]:
    def mean(scores: Any) -> str:
        return f"{statistics.mean(x[part][score] for x in scores):.4f}"

    spread = f" ± {statistics.stdev(x[part][score] for x in runs):.4f}" if runs[1:] else ""
    others = (f"{x} {mean(run['baselines'][x] for run in runs)}" for x in runs[0]["baselines"])
    seconds = statistics.mean(sum(x["seconds"].values()) for x in runs)
    alone = mean(x["network"] for x in runs)
    return [str(len(runs)), score, mean(runs) + spread, alone, ", ".join(others), f"{seconds:.0f}"]


def main() -> None:
    options = parse(__doc__, list(LOGS), "runs/events", seeds=3)
    for name in options.sets:  # before any run reads them
        edges_of(name, options)
    found = run_all(options, run)
    rows = {x: row(found[x], options.part, options.score or LOGS[x][0]) for x in found}
    print_table("Log", COLUMNS, rows)


if __name__ == "__main__":
    main()
