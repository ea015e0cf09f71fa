"""Whole runs of each task with the plain forms and the fused ones. It fails if those are worse."""

import argparse
import os
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import transgnn

SWITCH = "TRANSGNN_FUSED_GPU"
FEATURES = 32


@dataclass(frozen=True)
class Case:
    kind: str
    metric: str
    margin: float  # beyond what another seed changes
    label: str | None = None
    settings: tuple[str, ...] = ()
    nodes: int = 4000
    epochs: int = 12


CASES = {
    "classification": Case("classification", "accuracy", 0.04, "topic"),
    "multilabel": Case("multilabel", "roc_auc", 0.03, "tags"),
    "regression": Case("regression", "r2", 0.05, "amount"),
    # Only with a finite fanout is a step on edges captured.
    "link": Case("link", "roc_auc", 0.03, settings=("loader.fanout=[10,10]",), epochs=5),
    "recommendation": Case("recommendation", "recall@20", 0.06, nodes=1000, epochs=4),
    "embedding": Case("embedding", "roc_auc", 0.03, epochs=5),
    # Large enough for the GPU's search, and for the defaults of large graphs.
    "large": Case("classification", "accuracy", 0.03, "topic", nodes=100_000, epochs=3),
}


def write_views(folder: Path, users: int) -> dict[str, Any]:
    """Return a config for users who mostly view the 20 items of their own taste."""
    random, items = np.random.default_rng(0), users // 2
    user = np.arange(users).repeat(10)
    liked = user % (items // 20) * 20 + random.integers(20, size=len(user))
    item = np.where(random.random(len(user)) < 0.8, liked, random.integers(items, size=len(user)))
    pyarrow.csv.write_csv(pa.table({"user": user, "item": item}), folder / "views.csv")
    return {"data": {"edges": {"path": folder / "views.csv"}}, "task": {"kind": "recommendation"}}


def write_tables(folder: Path, case: Case, nodes: int) -> dict[str, Any]:
    """Return a config for an example's graph, with a label of each kind that follows the topic."""
    if case.kind == "recommendation":
        return write_views(folder, nodes)
    transgnn.example(folder, nodes=nodes, features=FEATURES)
    table = pyarrow.csv.read_csv(folder / "nodes.csv")
    topics = np.unique(table["topic"].to_pylist(), return_inverse=True)[1]
    table = table.append_column("tags", pa.array([[f"a{x % 2}", f"b{x % 3}"] for x in topics]))
    table = table.append_column("amount", pa.array(topics + table["x0"].to_numpy() / 4))
    pyarrow.parquet.write_table(table, folder / "nodes.parquet")
    features = [f"x{at}" for at in range(FEATURES)]
    data: dict[str, Any] = {
        "nodes": {"path": folder / "nodes.parquet", "id": "id", "features": features},
        "edges": {"path": folder / "edges.csv"},
    }
    if case.label:
        data["nodes"] |= {"label": case.label, "split": "split"}
    return {"data": data, "task": {"kind": case.kind}}


def score(scores: dict[str, Any], case: Case) -> float:
    return (scores["test"] or scores["val"])[case.metric]


def faults(case: Case, plain: dict[str, Any], fused: dict[str, Any], device: str) -> list[str]:
    """Return what is wrong with a case, from the metrics of its two runs."""
    found = []
    if not score(fused, case) >= score(plain, case) - case.margin:
        found.append(f"the fused path is worse by more than {case.margin}")
    for name, metrics in (("plain", plain), ("fused", fused)):
        paths = metrics.get("paths", {})
        forms = [pair for path in paths.values() for pair in path.items()]
        found += [f"{what} fell back ({form})" for what, form in forms if ": " in form]
        if device == "cuda":
            stages = ("train", "export")
            if any(paths.get(stage, {}).get("device") != device for stage in stages):
                found.append(f"the {name} run left the GPU")
            if any(form == "fused" for _, form in forms) != (name == "fused"):
                found.append(f"the {name} run took the other path")
    return list(dict.fromkeys(found))


def compare(name: str, device: str, small: bool, overrides: list[str]) -> bool:
    case, runs = CASES[name], {}
    nodes, epochs = (200, 1) if small else (case.nodes, case.epochs)
    settings = (f"train.device={device}", f"train.epochs={epochs}", *case.settings, *overrides)
    settings += ("task.baselines=false", "samples.k=16")  # a blend would hide a path's fault
    with tempfile.TemporaryDirectory() as folder:
        config = write_tables(Path(folder), case, nodes)
        for path in ("plain", "fused"):
            os.environ.pop(SWITCH, None)
            os.environ.update({SWITCH: "0"} if path == "plain" else {})
            started = time.perf_counter()
            runs[path] = metrics = transgnn.run(config, f"output={folder}/{path}", *settings)
            stages = {stage: round(x, 1) for stage, x in metrics["seconds"].items()}
            print(f"{name}, {path}: {time.perf_counter() - started:.1f} s, {stages}")
            for stage, forms in metrics.get("paths", {}).items():
                print(f"  {stage}: {forms}")
    plain, fused = (score(metrics, case) for metrics in runs.values())
    baseline = max(score(scores, case) for scores in runs["plain"]["baselines"].values())
    found = faults(case, runs["plain"], runs["fused"], device)
    if not small and not min(plain, fused) > baseline:
        found.append("a path does not beat the baseline")
    scores = f"{case.metric} {fused:.4f} fused, {plain:.4f} plain, {baseline:.4f} baseline"
    print(f"result: {'; '.join([scores, *found])}")
    return not found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--small", action="store_true", help="too small to learn from")
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    options = parser.parse_args()
    passed = [compare(x, options.device, options.small, options.overrides) for x in options.cases]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
