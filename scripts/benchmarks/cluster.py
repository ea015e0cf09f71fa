"""How a run from S3 to S3 is shared among Ray nodes with networks and disks of their own.

The nodes are namespaces of this machine, with one CPU each, so the times say nothing. Their disks
are in its memory. It needs `ip`, `unshare`, `nsenter` and SeaweedFS's `weed`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import transgnn
from benchmarks.commands import NETWORK_ALONE, TRANSGNN
from benchmarks.following import stages_of
from benchmarks.meters import Meter, Use
from cluster.network import BRIDGE, PRIVATE, Network, is_possible, is_private, space_of
from cluster.processes import kill_with_children
from cluster.ray_cluster import ray_cluster
from jobs.runs import Trap, embeddings
from storage.s3_server import s3_server
from transgnn.storage.bucket import reaching
from transgnn.storage.cache import Cache
from transgnn.storage.folder import Folder
from transgnn.storage.space import size_text

SETTINGS = ("model.hidden=32", "train.epochs=2", "train.device=cpu", *NETWORK_ALONE)
# A node is killed as it touches a file of the stage, once so many such have passed.
KILLS = {
    "ingest": (r"/graph-\w+/", 1),
    "search": (r"/samples-\w+/", 1),
    "hops": (r"/hops-\w+/", 1),
    "training": (r"/checkpoint\.safetensors", 1),
    "inference": (r"/outputs-\w+/", 1),
    "export": (r"/export-\w+/", 0),
}
DISK_SECONDS, PROCESS_SECONDS = 0.05, 1.0  # between two looks


class Trial:
    """A head without CPUs, which runs the command, and the nodes."""

    def __init__(self, network: Network, stack: ExitStack, nodes: int, kills: list[str]) -> None:
        self.network, self.stack, self.kills, self.killed = network, stack, kills, []
        self.head = network.add_machine(stack)
        self.ray = stack.enter_context(ray_cluster(self.head.host, self.head.prefix, False))
        del self.ray.environment["GLOO_SOCKET_IFNAME"]
        self.trap = Trap(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        self.machines = []
        for _ in range(nodes):
            self.add_node()
        self.meters = [Meter(machine) for machine in (self.head, *self.machines)]
        self.looked, self.driver_memory = 0.0, 0

    def add_node(self) -> None:
        self.machines.append(machine := self.network.add_machine(self.stack))
        variables = self.trap.variables if self.kills else {}
        self.ray.add_node(prefix=machine.prefix, host=machine.host, **variables)

    def run(self, *settings: str) -> dict[str, dict[int, Use]]:
        """Return, by stage, what each machine used. The head is number 0."""
        cluster = (f"cluster.address={self.ray.address}", "cluster.autoscaling=true")
        command = [*self.head.prefix, *TRANSGNN, "run", *settings, *cluster]
        uses: dict[str, dict[int, Use]] = defaultdict(lambda: defaultdict(Use))
        self.arm()
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        self.driver = subprocess.Popen(command, env=self.ray.environment, **pipes)
        self.stack.callback(kill_with_children, self.driver)
        for stage, _ in stages_of(self.driver, self.look, DISK_SECONDS):
            for at, meter in enumerate(self.meters):
                uses[stage][at] += meter.take()
        return uses

    def arm(self) -> None:
        for stage in self.kills[len(self.killed) :][:1]:
            self.trap.arm(*KILLS[stage])

    def look(self) -> None:
        for meter in self.meters:
            meter.look_at_disk()
        with suppress(psutil.NoSuchProcess):
            held = psutil.Process(self.driver.pid).memory_info()
            self.driver_memory = max(self.driver_memory, held.rss - held.shared)
        caught = self.trap.holding()
        if caught or time.monotonic() - self.looked > PROCESS_SECONDS:
            self.looked = time.monotonic()
            for meter in self.meters:
                meter.look_at_processes()
        if caught:
            self.replace([space_of(x.pid) for x in self.machines].index(space_of(caught.pid)))

    def replace(self, node: int) -> None:
        kill_with_children(self.ray.nodes[node])
        self.killed.append(self.kills[len(self.killed)])
        print(f"killed node {node + 1} in {self.killed[-1]}", file=sys.stderr, flush=True)
        self.trap.release()
        self.arm()
        self.add_node()
        self.meters.append(Meter(self.machines[-1]))


def measure(options: argparse.Namespace, folder: Path, stack: ExitStack) -> list[dict[str, Any]]:
    network = Network(folder)
    (folder / "s3").mkdir()
    bucket = Folder(stack.enter_context(s3_server(folder / "s3", BRIDGE)), Cache(str(folder)))
    size = {"nodes": options.nodes, "degree": options.degree, "features": options.width}
    config, settings = transgnn.example(folder / "tables", **size), (*SETTINGS, *options.overrides)
    for file in config.parent.glob("[!.]*"):
        with reaching(f"{bucket}/{file.name}") as (files, path):
            files.put_file(str(file), path)

    @cache
    def alone(workers: int) -> np.ndarray:
        """Several workers need an embedded Ray. This run compiles the kernels, too."""
        output, threads = folder / f"alone-{workers}", {"OMP_NUM_THREADS": "1"}
        command = [*TRANSGNN, "run", config, *settings, f"train.workers={workers}"]
        command += [f"output={output}", "cluster.train.cpus=1"]
        subprocess.run(command, stdout=sys.stderr, env=os.environ | threads, check=True)
        return embeddings(output, options.nodes)

    def trial(nodes: int, kills: list[str]) -> dict[str, Any]:
        expected = alone(workers := nodes if options.share_training else 1)
        output, started = bucket / "run", time.monotonic()
        with ExitStack() as own:
            cluster = Trial(network, own, nodes, kills)
            uses = cluster.run(f"{bucket}/config.yaml", *settings, f"train.workers={workers}")
        prepared = output / "prepared"
        [store] = (name for name in prepared.names() if name.startswith("graph-"))
        machines = range(len(cluster.meters))
        uses["all"] = {at: sum((x[at] for x in uses.values()), Use()) for at in machines}
        found = {
            "nodes": nodes,
            "killed": cluster.killed,
            "seconds": time.monotonic() - started,
            "store": prepared.size(store),
            "prepared": output.size("prepared"),
            "driver_memory": cluster.driver_memory,
            "difference": float(abs(embeddings(output, options.nodes) - expected).max()),
            "stages": {stage: [asdict(x[at]) for at in machines] for stage, x in uses.items()},
        }
        bucket.remove("run")
        show(found)
        return found

    return [trial(nodes, list(KILLS) * options.kill) for nodes in options.machines]


def show(found: dict[str, Any]) -> None:
    store, prepared = found["store"], found["prepared"]
    killed = f", with one killed in each of {', '.join(found['killed'])}" * bool(found["killed"])
    print(f"\n{found['nodes']} node(s){killed}: {found['seconds']:.0f} s.")
    print(f"The store is {size_text(store)}, and all of prepared {size_text(prepared)}.")
    print("Each cell has the most of any one node. Shares of CPU time count the head's too.")
    titles = ["Stage", "All CPU seconds", "Share of them", "Sent", "Received", "Peak disk"]
    titles += ["Of the store", "Of prepared", "Largest file", "Head: CPU; sent; disk"]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for stage, (head, *nodes) in found["stages"].items():
        cpu = sum(x["cpu"] for x in (head, *nodes))
        most = {key: max(x[key] for x in nodes) for key in ("cpu", "sent", "received", "disk")}
        files = [(size, name) for x in nodes for name, size in x["files"].items()]
        size, name = max(files, default=(0, ""))
        cells = [stage, f"{cpu:.0f}", f"{most['cpu'] / max(cpu, 0.01):.0%}"]
        cells += [size_text(most[key]) for key in ("sent", "received", "disk")]
        cells += [f"{most['disk'] / whole:.0%}" for whole in (store, prepared)]
        cells.append(f"{name.split('-', 2)[-1]} {size_text(size)}" if size else "")
        of_head = [f"{head['cpu'] / max(cpu, 0.01):.0%}"]
        of_head += [size_text(head[key]) for key in ("sent", "disk")]
        print(f"| {' | '.join(cells)} | {'; '.join(of_head)} |")
    head, *nodes = found["stages"]["all"]
    print("Each node's peak disk, of the store:", *(f"{x['disk'] / store:.0%}" for x in nodes))
    print("Each node's peak memory:", ", ".join(size_text(x["memory"]) for x in nodes))
    memories = map(size_text, (found["driver_memory"], head["memory"]))
    print("The head's peak memory: {} in the command, {} with Ray's processes.".format(*memories))
    result = (
        f"differ by up to {x:.3g} from" if (x := found["difference"]) else "equal, bit for bit,"
    )
    print(f"The embeddings {result} those of one machine.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500_000, help="of the graph")
    parser.add_argument("--degree", type=int, default=20)
    parser.add_argument("--width", type=int, default=128, help="of the features")
    parser.add_argument(
        "--machines", type=lambda x: list(map(int, x.split(","))), default="1,2,4", help="Ray nodes"
    )
    parser.add_argument("--kill", action="store_true", help="and replace a node in each stage")
    parser.add_argument("--share-training", action="store_true", help="a worker on each node")
    parser.add_argument("--json", type=Path, help="a file for every machine's figures")
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    options = parser.parse_args()
    if not is_private():
        if not is_possible():
            raise SystemExit("This needs ip, unshare and nsenter, and the right to use them.")
        os.execvp(PRIVATE[0], [*PRIVATE, sys.executable, *sys.orig_argv[1:]])
    with ExitStack() as stack:
        found = measure(options, Path(stack.enter_context(tempfile.TemporaryDirectory())), stack)
    if options.json:
        options.json.write_text(json.dumps(found))


if __name__ == "__main__":
    main()
