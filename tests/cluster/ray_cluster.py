"""Real Ray nodes on loopback, each started by `ray start` as a user would."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cluster.processes import free_ports, kill_with_children, wait_until
from transgnn.cluster.embedded import OBJECT_STORE_BYTES, private_home, private_settings

BIN = Path(sys.executable).parent


class Cluster:
    def __init__(self, folder, stack, head_cpus):
        self._folder, self._stack = folder, stack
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
        port, dashboard = free_ports(2)
        self.address, self.dashboard = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        self._start(head_cpus, ["--head", f"--port={port}", f"--dashboard-port={dashboard}"])

    def add_node(self, cpus=1, prefix=(), **resources):
        """Return the process of a new node, once the node has joined."""
        options = [f"--address={self.address}", f"--resources={json.dumps(resources)}"]
        return self._start(cpus, options, prefix)

    def _start(self, cpus, options, prefix=()):
        command = [
            *prefix,
            *(BIN / "ray", "start", "--block", *options, f"--num-cpus={cpus}", "--num-gpus=0"),
            "--node-ip-address=127.0.0.1",
            f"--object-store-memory={OBJECT_STORE_BYTES}",
            f"--dashboard-agent-listen-port={free_ports(1)[0]}",
            *("--min-worker-port=0", "--max-worker-port=0", "--ray-client-server-port=0"),
        ]
        log = Path(tempfile.mkdtemp(dir=self._folder), "log")
        with log.open("w") as file:
            environment = self.environment | {"PYTHONUNBUFFERED": "1"}
            node = subprocess.Popen(
                command, stdout=file, stderr=file, env=environment, cwd=self._folder
            )
        self._stack.callback(kill_with_children, node)
        wait_until(lambda: node.poll() is not None or "runtime started" in log.read_text())
        assert node.poll() is None, log.read_text()
        return node

    @contextmanager
    def starting(self, *command, cwd=None, **variables):
        """Run a program of this environment as a user of the cluster."""
        with subprocess.Popen(
            [BIN / command[0], *map(str, command[1:])],
            env=self.environment | variables,
            cwd=cwd or self._folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                kill_with_children(process)

    def run(self, *command, status=0, **options):
        """Return the standard output and error of a program that ends with `status`."""
        with self.starting(*command, **options) as process:
            out, err = process.communicate()
        assert process.returncode == status, out + err
        return out, err


@contextmanager
def ray_cluster(head_cpus):
    with ExitStack() as stack:
        # Not under pytest's folder, whose path is too long for Ray's sockets.
        folder = tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True)
        yield Cluster(Path(stack.enter_context(folder)), stack, head_cpus)
