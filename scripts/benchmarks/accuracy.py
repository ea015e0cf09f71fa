"""Test scores on real graphs: the defaults, the papers' recipes, an ablation, attention entropy."""

import argparse
import contextlib
import io
import os
import statistics
import sys
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from transgnn import stages

CONF = Path(__file__).parents[2] / "conf"
CITATIONS = ("cora", "citeseer", "pubmed")
SETS = (*CITATIONS, "actor", "minesweeper", "tolokers", "photo")

# Each row is a recipe or None, and overrides.
DEFAULTS = {
    "TransGNN": (None, ""),
    "GAT": (None, "model.kind=gat task.calibrate=false"),
    "MLP": (None, "model.kind=mlp task.calibrate=false"),
}
PLAIN = "model.order=last task.calibrate=false"
ADDITIONS = {
    "TransGNN without the blend": (None, "task.blend=false"),
    "TransGNN without labels as inputs": (None, "features.labels=false"),
    "TransGNN without samples": (None, "samples.k=0"),
    "TransGNN without near samples": (None, "samples.near=0"),
    "TransGNN without the bypass": (None, "model.bypass=false"),
    "GAT with the bypass": (None, "model.kind=gat model.bypass=true task.calibrate=false"),
}
# With few labels, the default has no encoding.
ALL_THREE = f"{PLAIN} encodings.kinds=[hops,degree,pagerank]"
ABLATION = {
    "TransGNN with three encodings": (None, ALL_THREE),
    "without the samples": (None, f"{ALL_THREE} samples.k=0"),
    "without hops": (None, f"{PLAIN} encodings.kinds=[degree,pagerank]"),
    "without degree": (None, f"{PLAIN} encodings.kinds=[hops,pagerank]"),
    "without PageRank": (None, f"{PLAIN} encodings.kinds=[hops,degree]"),
    "without the Transformer": (None, f"{ALL_THREE} model.order=none"),
    "without the GNN": (None, f"{ALL_THREE} model.gnn=mlp"),
    "with the message update": (None, f"{ALL_THREE} samples.update=message"),
    "with the walk update": (None, f"{ALL_THREE} samples.update=walk"),
    "with betweenness": (None, f"{PLAIN} encodings.kinds=[hops,degree,pagerank,betweenness]"),
    "with eigenvectors": (None, f"{PLAIN} encodings.kinds=[hops,degree,pagerank,laplacian]"),
    "with the similarity bias": (None, f"{ALL_THREE} model.similarity_bias=true"),
    "to the letter": ("transgnn-letter", ""),
}
RECIPES = {
    f"{model}-{name}": name
    for model, names in (("gat", (*CITATIONS, "minesweeper", "tolokers")), ("agnn", CITATIONS))
    for name in names
}


@dataclass(frozen=True)
class Run:
    graph: str
    recipe: str | None
    overrides: str
    seed: int

    def metrics(self, options: argparse.Namespace) -> dict[str, Any]:
        """Return what metrics.json holds. A finished run is not repeated."""
        name = f"{self.graph}-{self.recipe}-{self.overrides}-{self.seed}".replace(" ", "-")
        folder = options.data / "tables" / self.graph
        data = [f"data.{table}.path={folder / table}.parquet" for table in ("nodes", "edges")]
        data += ["data.nodes.split=split", "data.nodes.label=label"]
        if self.graph == "ppi":
            stem = options.data / "raw" / "ppi" / "node2vec_PPI"
            data = [f"data.nodes.path={stem}_labels.txt", f"data.edges.path={stem}.edgelist"]
            data.append("data.nodes.format=lists")
        places = (f"output={options.output / name}", f"prepared={options.output / 'prepared'}")
        settings = (*data, *places, f"seed={self.seed}")
        settings += ("task.calibrate=false",) * bool(self.recipe)
        recipe = CONF / f"{self.recipe}.yaml" if self.recipe else None
        with contextlib.redirect_stderr(io.StringIO()):
            return stages.evaluate(recipe, *settings, *self.overrides.split(), *options.overrides)


def score(metrics: dict[str, Any], part: str) -> float:
    return 100 * metrics[part].get("roc_auc", metrics[part].get("accuracy"))


def print_table(title: str, columns: Iterable[str], rows: dict[str, list[str]]) -> None:
    columns = list(columns)
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (1 + len(columns))}|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    tables = ["defaults", "attention", "recipes", "additions", "ablation"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TRANSGNN_DATA"))
    parser.add_argument("--output", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("--tables", nargs="+", default=tables, choices=tables)
    parser.add_argument("--sets", nargs="+", default=[*SETS, "ppi"], choices=[*SETS, "ppi"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--part", default="test", choices=["val", "test"])
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, one thread each")
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    options = parser.parse_args()
    if options.data is None:
        parser.error("set TRANSGNN_DATA or --data to the folder of real graphs")
    options.output.mkdir(parents=True, exist_ok=True)
    if options.jobs > 1:
        os.environ["OMP_NUM_THREADS"] = "1"
    sets, done = [name for name in options.sets if name in SETS], {}

    def measure(cells: list[tuple[str, str | None, str]]) -> list[list[dict[str, Any]]]:
        """Return each seed's metrics for each (graph, recipe, overrides)."""
        runs = [Run(*cell, seed) for seed in range(options.seeds) for cell in cells]
        jobs = {pool.submit(run.metrics, options): run for run in runs if run not in done}
        for job in as_completed(jobs):
            done[jobs[job]] = found = job.result()
            print(jobs[job], f"{score(found, options.part):.1f}", file=sys.stderr, flush=True)
        return [[done[Run(*cell, seed)] for seed in range(options.seeds)] for cell in cells]

    def mean_and_spread(runs: list[dict[str, Any]]) -> tuple[float, str]:
        scores = [score(metrics, options.part) for metrics in runs]
        spread = f" ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
        return statistics.mean(scores), f"{statistics.mean(scores):.1f}{spread}"

    def compare(title: str, variants: dict[str, Any]) -> None:
        found = iter(measure([(name, *row) for row in variants.values() for name in sets]))
        rows = {}
        for variant in variants:
            means, cells = zip(*(mean_and_spread(next(found)) for _ in sets), strict=True)
            rows[variant] = [*cells, f"{statistics.mean(means):.2f}"]
        print_table(title, [*sets, "mean"], rows)

    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        if "defaults" in options.tables:
            compare("Defaults", DEFAULTS)
        if "attention" in options.tables:
            found = measure([(name, *DEFAULTS["GAT"]) for name in options.sets])
            rows = {name: _attention(runs) for name, runs in zip(options.sets, found, strict=True)}
            print_table("GAT", ["Homophily", "Entropy / uniform, by layer"], rows)
        if "recipes" in options.tables:
            recipes = {recipe: name for recipe, name in RECIPES.items() if name in sets}
            found = measure([(name, recipe, "") for recipe, name in recipes.items()])
            cells = ([mean_and_spread(runs)[1]] for runs in found)
            print_table("Recipe", ["Score"], dict(zip(recipes, cells, strict=True)))
        if "additions" in options.tables:
            compare("Additions", ADDITIONS)
        if "ablation" in options.tables:
            compare("Ablation", ABLATION)


def _attention(runs: list[dict[str, Any]]) -> list[str]:
    by_layer = zip(*(run["attention"]["layers"] for run in runs), strict=True)
    ratios = (statistics.mean(layer["ratio"] for layer in layers) for layers in by_layer)
    return [f"{runs[0]['attention']['homophily']:.2f}", ", ".join(f"{r:.3f}" for r in ratios)]


if __name__ == "__main__":
    main()
