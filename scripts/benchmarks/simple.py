"""Default runs on real graphs, each beside the best of its own simple methods."""

import argparse
import contextlib
import io
import os
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import yaml

import transgnn
from benchmarks.accuracy import CONF, SETS, print_table

TABLE = (
    "data.nodes={path: nodes.parquet, label: label, split: split}",
    "data.edges.path=edges.parquet",
)
ITEMS = ("task.kind=recommendation",)
BY_TIME = (*ITEMS, "task.k=10", "data.edges={path: edges.parquet, time: time}")
RAW = ("ppi", "airports", "imdb", "facebook", "air-routes", "wikipedia-chameleon")
# The folder, the config in conf/data, and overrides.
GRAPHS: dict[str, tuple[str, str | None, tuple[str, ...]]] = {
    **{
        name: (f"tables/{name}", None, TABLE)
        for name in (*SETS, "computers", "wordnet", "reddit-gad")
    },
    **{name: (f"raw/{name}", name, ()) for name in RAW},
    "lastfm": ("raw/lastfm", None, (*ITEMS, "data.edges={path: data1.txt, test: test1.txt}")),
    "gowalla": (
        "raw/gowalla",
        None,
        (*ITEMS, "data.edges={path: [train.txt, valid.txt], test: test.txt}"),
    ),
    "bitcoin-otc": ("temporal/bitcoin-otc", None, BY_TIME),
    "groceries": ("temporal/groceries", None, BY_TIME),
    "dblp": ("raw/dblp", None, ("task.kind=link", "data.edges.path=com-dblp.ungraph.txt.gz")),
}
SHOWN = ("roc_auc", "accuracy", "r2", "ndcg@10", "recall@20")  # the first that a run has
COLUMNS = ("Seeds", "Score", "Run", "Network alone", "Best baseline", "Seconds", "For baselines")


def run(options: argparse.Namespace, job: tuple[str, int]) -> dict[str, Any]:
    """A finished run is not repeated."""
    (name, seed), (folder, config, given) = job, GRAPHS[job[0]]
    places = f"output={options.output / name}-{seed}", f"prepared={options.output / 'prepared'}"
    with contextlib.chdir(options.data / folder), contextlib.redirect_stderr(io.StringIO()):
        source = config and yaml.safe_load((CONF / "data" / f"{config}.yaml").read_text())
        found = transgnn.run(source, *given, *places, f"seed={seed}", *options.overrides)
    print(name, seed, found[options.part], file=sys.stderr, flush=True)
    return found


def row(runs: list[dict[str, Any]], part: str, score: str | None) -> list[str]:
    score = score or next(name for name in SHOWN if name in runs[0][part])

    def mean(*path: str) -> float:
        found = runs
        for key in (*path, part, score):
            found = [x[key] for x in found]
        return statistics.mean(found)

    values = [x[part][score] for x in runs]
    spread = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
    best = max(runs[0]["baselines"], key=partial(mean, "baselines"))
    seconds = sum(sum(x["seconds"].values()) for x in runs)
    return [
        str(len(runs)),
        score,
        f"{mean():.4f}{spread}",
        f"{mean('network'):.4f}",
        f"{mean('baselines', best):.4f}, {best}",
        f"{seconds / len(runs):.0f}",
        f"{sum(x['seconds']['baselines'] for x in runs) / seconds:.0%}",
    ]


def parse(description: str, sets: list[str], output: str, seeds: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=os.environ.get("TRANSGNN_DATA"))
    parser.add_argument("--output", type=Path, default=Path(output))
    parser.add_argument("--sets", nargs="+", default=sets, choices=sets)
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--part", default="test", choices=["val", "test"])
    parser.add_argument("--score", help="another one than each set's usual")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, one thread each")
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    options = parser.parse_args()
    if options.data is None:
        parser.error("set TRANSGNN_DATA or --data to the folder of real graphs")
    options.output, options.data = options.output.absolute(), options.data.absolute()
    return options


def run_all(options: argparse.Namespace, work: Callable[..., Any]) -> dict[str, list[Any]]:
    """Return what `work` gives for each set, with each seed."""
    if options.jobs > 1:
        os.environ["OMP_NUM_THREADS"] = "1"
    jobs = [(name, seed) for seed in range(options.seeds) for name in options.sets]
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        found = list(pool.map(partial(work, options), jobs))
    return {name: found[at :: len(options.sets)] for at, name in enumerate(options.sets)}


def main() -> None:
    options = parse(__doc__, list(GRAPHS), "runs/simple", seeds=5)
    found = run_all(options, run)
    print_table("Graph", COLUMNS, {x: row(found[x], options.part, options.score) for x in found})


if __name__ == "__main__":
    main()
