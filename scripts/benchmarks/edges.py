"""Test scores of the tasks on edges, on real graphs, beside their baselines."""

import argparse
import os
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

import transgnn

CONF = Path(__file__).parents[2] / "conf"
LASTFM = "edges.path={0}/raw/lastfm/data1.txt edges.test={0}/raw/lastfm/test1.txt"
CORA = "edges.path={0}/tables/cora/edges.parquet nodes.path={0}/tables/cora/nodes.parquet"
DATA = {
    "transgnn-lastfm": LASTFM,
    "lightgcn-lastfm": LASTFM,
    "transgnn-gowalla": "edges.path={0}/raw/gowalla edges.test={0}/raw/gowalla/test.txt",
    "link-dblp": "edges.path={0}/raw/dblp",
    "embedding-cora": CORA,
}


def probe(embeddings: Path, nodes: Path) -> float:
    """Return the test accuracy of a logistic regression with an L2 penalty of C = 1."""
    table = pd.read_parquet(nodes).merge(pd.read_parquet(embeddings), on="id")
    x, y = torch.tensor(np.stack(table["embedding"])), torch.tensor(table["label"].factorize()[0])
    train, test = (torch.tensor(table["split"].eq(part).to_numpy()) for part in ("train", "test"))
    linear = torch.nn.Linear(x.shape[1], int(y.max()) + 1)
    optimizer = torch.optim.LBFGS(linear.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        total = functional.cross_entropy(linear(x[train]), y[train], reduction="sum")
        total += linear.weight.square().sum() / 2
        total.backward()
        return total

    optimizer.step(loss)
    return float((linear(x[test]).argmax(1) == y[test]).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TRANSGNN_DATA"))
    parser.add_argument("--output", type=Path, default=Path("runs/edges"))
    parser.add_argument("--recipes", nargs="+", default=list(DATA), choices=list(DATA))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    options = parser.parse_args()
    if options.data is None:
        parser.error("set TRANSGNN_DATA or --data to the folder of real graphs")
    for recipe in options.recipes:
        data, runs = [f"data.{part.format(options.data)}" for part in DATA[recipe].split()], []
        for seed in range(options.seeds):
            output = options.output / f"{recipe}-{seed}"
            settings = (*data, f"output={output}", f"seed={seed}", *options.overrides)
            metrics = transgnn.run(CONF / f"{recipe}.yaml", *settings)
            baseline, plain = next(iter(metrics["baselines"].items()))
            scores = metrics["test"] | {f"{baseline} {k}": x for k, x in plain["test"].items()}
            if recipe == "embedding-cora":
                nodes = options.data / "tables" / "cora" / "nodes.parquet"
                scores["accuracy"] = probe(output / "embeddings", nodes)
            runs.append(scores | {"seconds": sum(metrics["seconds"].values())})
        print(f"{recipe}, {options.seeds} seeds:")
        for name in runs[0]:
            values = [run[name] for run in runs]
            spread = f" ± {statistics.stdev(values):.4f}" if len(values) > 1 else ""
            print(f"  {name} {statistics.mean(values):.4f}{spread}", flush=True)


if __name__ == "__main__":
    main()
