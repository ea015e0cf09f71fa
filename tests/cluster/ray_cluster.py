"""A real Ray cluster on loopback: a head from `ray start`, and nodes that tests add and kill."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import requests

from cluster.processes import BIN, free_ports, kill_with_children, wait_until
from transgnn.cluster.embedded import OBJECT_STORE_BYTES, private_home, private_settings

# `ray start --address` refuses the setting that keeps a node to loopback.
NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

cpus, gpus, memory, port = map(int, sys.argv[3:])
options = dict(num_cpus=cpus, num_gpus=gpus, object_store_memory=memory)
options.update(dashboard_agent_listen_port=port)
node = Node(RayParams(gcs_address=sys.argv[1], node_ip_address=sys.argv[2], **options), head=False)
print("runtime started")
signal.pause()
"""


class Cluster:
    def __init__(self, folder, stack, host, prefix, takes_jobs):
        self._folder, self._stack = folder, stack
        self.nodes = []
        # Even with statistics off, a head sends one report. It goes to a port that never listens.
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        settings = {
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "RAY_TMPDIR": str(folder),
            "RAY_health_check_period_ms": "500",
            "RAY_enable_metrics_collection": "0",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        }
        merged = os.environ | private_settings() | private_home(folder) | settings
        self.environment = {name: value for name, value in merged.items() if value is not None}
        port, dashboard, client, agent = free_ports(4)
        self.address, self.dashboard = f"{host}:{port}", f"http://127.0.0.1:{dashboard}"
        options = {
            "port": port,
            "include-dashboard": takes_jobs,
            "dashboard-port": dashboard,
            "ray-client-server-port": client,
            "dashboard-agent-listen-port": agent,
            "node-ip-address": host,
            "object-store-memory": OBJECT_STORE_BYTES,
        } | dict.fromkeys(("num-cpus", "num-gpus", "min-worker-port", "max-worker-port"), 0)
        flags = [f"--{name}={value}" for name, value in options.items()]
        self._start([*prefix, BIN / "ray", "start", "--head", "--block", *flags], {})

    def add_node(self, cpus=1, prefix=(), gpus=0, host="127.0.0.1", **variables):
        """Start a node, which is a process with children, and wait until it has joined."""
        arguments = (self.address, host, cpus, gpus, OBJECT_STORE_BYTES, *free_ports(1))
        command = [*prefix, sys.executable, "-c", NODE, *map(str, arguments)]
        self.nodes.append(self._start(command, variables))

    def remove_nodes(self):
        def only_the_head_lives():
            token = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
            answer = requests.get(f"{self.dashboard}/api/v0/nodes", headers=token).json()
            return [node["state"] for node in answer["data"]["result"]["result"]].count(
                "ALIVE"
            ) == 1

        while self.nodes:
            kill_with_children(self.nodes.pop())
        wait_until(only_the_head_lives)

    def _start(self, command, variables):
        log = Path(tempfile.mkdtemp(dir=self._folder), "log")
        with log.open("w") as file:
            environment = self.environment | {"PYTHONUNBUFFERED": "1"} | variables
            node = subprocess.Popen(
                command, stdout=file, stderr=file, env=environment, cwd=self._folder
            )
        self._stack.callback(kill_with_children, node)
        wait_until(lambda: node.poll() is not None or "runtime started" in log.read_text())
        assert node.poll() is None, log.read_text()
        return node


@contextmanager
def ray_cluster(host="127.0.0.1", prefix=(), takes_jobs=True):
    with ExitStack() as stack:
        # Not under pytest's folder, whose path is too long for Ray's sockets.
        folder = tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True)
        yield Cluster(Path(stack.enter_context(folder)), stack, host, prefix, takes_jobs)
