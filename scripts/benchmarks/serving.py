"""A server's answers and an update, beside `predict` and the exact search."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import transgnn
from benchmarks.commands import TRANSGNN, wall_seconds
from benchmarks.machine import describe
from benchmarks.scale import write_parquet
from transgnn.kernels.rows import unit_rows
from transgnn.loader.devices import choose_device

DEGREE, WIDTH, ASKED, CLIENTS, K = 20, 32, 300, 16, 10
ENDS = ("source", "target")
Body = dict[str, Any]


def command(*arguments: object) -> float:
    return wall_seconds([[*TRANSGNN, *map(str, arguments)]], os.environ)


def files(folder: Path) -> list[str]:
    return [f"data.{x}.path={folder / x}.parquet" for x in ("nodes", "edges")]


def numbers(table: pa.Table, *columns: str) -> np.ndarray:
    """Return [rows, columns] of the ids n0, n1, and so on."""
    return np.column_stack([pc.utf8_slice_codeunits(table[x], 1).cast("int64") for x in columns])


def prepare(folder: Path, count: int, settings: list[str]) -> None:
    """Train in `old` on the graph of `whole` without its last 0.1% of nodes, which are in `new`."""
    for name in ("whole", "old", "new"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    write_parquet(folder / "whole", count, count * DEGREE // 2, WIDTH)
    first = count - count // 1000
    for name, columns in (("nodes", ["id"]), ("edges", ENDS)):
        table = pq.read_table(folder / f"whole/{name}.parquet")
        is_new = numbers(table, *columns).max(1) >= first
        pq.write_table(table.filter(is_new), folder / f"new/{name}.parquet")
        pq.write_table(table.filter(~is_new), folder / f"old/{name}.parquet")
    shutil.copy(folder / "whole/config.yaml", folder / "old")
    print(f"training: {command('run', folder / 'old/config.yaml', *settings):.0f} s", flush=True)


def embeddings(run: Path) -> np.ndarray:
    """Return them by id, with a length of 1."""
    table = pq.read_table(run / "embeddings")
    table = table.take(numbers(table, "id")[:, 0].argsort())
    return unit_rows(pc.list_flatten(table["embedding"]).to_numpy().reshape(len(table), -1))


def new_nodes(folder: Path, first: int, prefix: str = "") -> list[Body]:
    """Return requests that each bring one node, from `first` on, and its edges."""
    nodes = pq.read_table(folder / "new/nodes.parquet").drop_columns(["topic", "split"])
    low, high = np.sort(numbers(pq.read_table(folder / "new/edges.parquet"), *ENDS)).T
    return [
        {
            "ids": [name := prefix + row["id"]],
            "nodes": [row | {"id": name}],
            "edges": [
                {"source": name, "target": f"n{x}"} for x in low[(high == at) & (low < first)]
            ],
        }
        for at, row in enumerate(nodes.to_pylist()[:ASKED], first)
    ]


@contextmanager
def server(run: Path) -> Iterator[tuple[str, psutil.Process]]:
    arguments = [*TRANSGNN, "serve", str(run), "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip().partition("//")[2], psutil.Process(process.pid)
        finally:
            process.terminate()


def post(client: HTTPConnection, route: str, body: Body) -> tuple[float, int, str, Any]:
    """Return the seconds, the status, the run's version and the results."""
    started = time.perf_counter()
    client.request("POST", f"/v1/{route}", json.dumps(body), {"Content-Type": "application/json"})
    found = json.loads((reply := client.getresponse()).read()).get("results")
    return time.perf_counter() - started, reply.status, reply.getheader("X-Transgnn-Run", ""), found


def in_turn(address: str, route: str, bodies: list[Body]) -> tuple[float, list[Any]]:
    with closing(HTTPConnection(address)) as client:
        replies = [post(client, route, x) for x in bodies]
    return float(np.median([x[0] for x in replies])), [x[3] for x in replies]


def median_seconds(work: Callable[[int], object], ids: list[int]) -> float:
    times = [time.perf_counter()]
    for own in ids:
        work(own)
        times.append(time.perf_counter())
    return float(np.median(np.diff(times)))


def compare_searches(address: str, run: Path, ids: list[int]) -> None:
    x = embeddings(run)
    (flat := faiss.IndexFlatIP(x.shape[1])).add(x)
    seconds, found = in_turn(address, "similar", [{"ids": [f"n{own}"], "k": K} for own in ids])
    best = flat.search(x[ids], K + 1)[1][:, 1:]
    hits = [
        np.isin([int(y["neighbor"][1:]) for y in a], b) for a, b in zip(found, best, strict=True)
    ]
    print(f"similar: {1000 * seconds:.2f} ms, with a recall of {np.mean(hits):.3f}")
    for name, work in (
        ("FAISS's flat index in memory", lambda own: flat.search(x[[own]], K + 1)),
        ("transgnn.similar", lambda own: transgnn.similar(run, f"n{own}", k=K)),
    ):
        exact = median_seconds(work, ids[:20])
        print(f"  {name}: {1000 * exact:.1f} ms, {exact / seconds:.0f} times as long", flush=True)


def load(
    address: str,
    process: psutil.Process,
    requests: list[tuple[str, Body]],
    seconds: float,
    switch: Callable[[], object],
) -> None:
    stopped, memory = threading.Event(), []

    def ask(seed: int) -> list[tuple[float, int, str]]:
        random, replies = np.random.default_rng(seed), []
        with closing(HTTPConnection(address)) as client:
            while not stopped.is_set():
                replies.append(post(client, *requests[random.integers(len(requests))])[:3])
        return replies

    with ThreadPoolExecutor(CLIENTS) as threads:
        running = [threads.submit(ask, x) for x in range(CLIENTS)]
        for tenth in range(10):
            if tenth == 4:
                switch()
            time.sleep(seconds / 10)
            memory.append(round(((own := process.memory_info()).rss - own.shared) / 2**20))
        stopped.set()
    times, statuses, versions = zip(*(x for own in running for x in own.result()), strict=True)
    median, tail, most = 1000 * np.percentile(times, [50, 99, 100])
    print(
        f"{CLIENTS} clients: {len(times) / seconds:.0f} requests a second to "
        f"{len(set(versions))} runs, {sum(x != 200 for x in statuses)} failed; median "
        f"{median:.1f} ms, 99th percentile {tail:.1f} ({tail / median:.1f} times), most {most:.0f}"
        f"\n  anonymous MiB after each tenth: {memory}"
    )


def measure(folder: Path, seconds: float) -> None:
    run, whole, updated = (folder / x / "run" for x in ("old", "whole", "new"))
    if not (timed := folder / "predict.json").exists():
        timed.write_text(str(command("predict", run, *files(whole.parent), f"output={whole}")))
    predicting, expected, before = float(timed.read_text()), embeddings(whole), embeddings(run)
    shutil.rmtree(updated, ignore_errors=True)
    updating, first = (
        command("update", run, *files(updated.parent), f"output={updated}"),
        len(before),
    )
    cosines = np.einsum("ij,ij->i", embeddings(updated), expected)
    touched = np.unique(numbers(pq.read_table(folder / "new/edges.parquet"), *ENDS))
    print(
        f"predict: {predicting:.0f} s\nupdate: {updating:.1f} s, {predicting / updating:.1f} times "
        f"as fast; mean cosine {cosines[first:].mean():.4f} on the new nodes, "
        f"{cosines[touched].mean():.4f} with their neighbours, {cosines.mean():.4f} on all",
        flush=True,
    )
    (link := folder / "current").unlink(missing_ok=True)
    link.symlink_to(run)
    with server(link) as (address, process):
        median, found = in_turn(address, "embed", bodies := new_nodes(folder, first))
        ours = unit_rows(np.array([x[0]["embedding"] for x in found], np.float32))
        cosine = (ours * expected[first:][: len(ours)]).sum(1).mean()
        print(
            f"a new node: {1000 * median:.1f} ms, {predicting / median:,.0f} times as fast as "
            f"predict; mean cosine {cosine:.4f}"
        )
        ids = np.random.default_rng(0).choice(first, len(bodies), replace=False).tolist()
        compare_searches(address, run, ids)
        requests = [("embed", x) for x in new_nodes(folder, first, "other ")]
        requests += [(route, {"ids": [f"n{x}"]}) for route in ("predict", "similar") for x in ids]
        (later := folder / "later").symlink_to(updated)
        load(address, process, requests, seconds, lambda: later.replace(link))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=300, help="of the load test")
    parser.add_argument("--keep", help="a folder that keeps the run and predict's time")
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    options = parser.parse_args()
    print(describe(choose_device("auto")), flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.keep or temporary, str(options.nodes)).absolute()
        if not (folder / "old/run/embeddings").exists():
            prepare(folder, options.nodes, ["train.epochs=1", *options.overrides])
        measure(folder, options.seconds)


if __name__ == "__main__":
    main()
