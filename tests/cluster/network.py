"""Machines made of namespaces: each has an address, a name and a disk of its own.

They hang on one bridge, which is itself in a private namespace, so nothing has a route outside.
"""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil

from cluster.processes import kill_with_children

# What runs behind this may make a `Network`. Every process that it starts ends with it.
PRIVATE = ("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child")
BRIDGE = "10.9.0.1"
HOLD = "ip link set lo up && echo ready && exec sleep infinity"


def is_possible():
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        return False
    trial = "ip link add type bridge && ip link add type veth"
    return not subprocess.run([*PRIVATE, "sh", "-c", trial], capture_output=True).returncode


def is_private():
    """Whether this process was started behind `PRIVATE`, where not even loopback is up."""
    return os.getpid() == 1 and not any(x.isup for x in psutil.net_if_stats().values())


def hold(stack, *command):
    """Start a command that ends in `HOLD`. Return its process's id, or None if it failed."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    stack.callback(kill_with_children, process)
    return process.pid if stack.enter_context(process.stdout).readline() else None


def space_of(pid):
    """Return what all the processes of one machine have in common."""
    return Path(f"/proc/{pid}/ns/net").stat().st_ino


@dataclass(frozen=True)
class Machine:
    name: str
    host: str
    pid: int  # of a process that keeps its namespaces
    temporary: Path  # its TMPDIR: the same path on every machine, and another disk

    @property
    def prefix(self):
        """What follows this runs on the machine."""
        spaces = ("--net", "--mount", "--uts")
        return ["nsenter", f"--target={self.pid}", *spaces, "env", f"TMPDIR={self.temporary}"]

    @property
    def disk(self):
        return Path(f"/proc/{self.pid}/root{self.temporary}")

    def traffic(self):
        """Return the bytes sent, and those received."""
        counts = Path(f"/proc/{self.pid}/net/dev").read_text().partition("eth0:")[2].split()
        return int(counts[8]), int(counts[0])


class Network:
    def __init__(self, folder):
        assert is_private(), "a bridge is made only behind PRIVATE"
        self._folder, self._made = folder, 0
        (folder / "disk").mkdir()
        (folder / "hosts").write_text("127.0.0.1 localhost\n")
        _shell(
            f"mount --bind {folder}/hosts /etc/hosts",
            "ip link set lo up",
            "ip link add bridge0 type bridge",
            f"ip address add {BRIDGE}/16 dev bridge0",
            "ip link set bridge0 up",
        )

    def add_machine(self, stack):
        """It goes when `stack` closes, and its disk with it."""
        self._made += 1
        name, host, disk = f"machine{self._made}", f"10.9.1.{self._made}", self._folder / "disk"
        with (self._folder / "hosts").open("a") as hosts:
            hosts.write(f"{host} {name}\n")
        # A tmpfs knows its use at any moment, files that are removed but still mapped included.
        script = f"mount -t tmpfs -o size=90% tmpfs {disk} && hostname {name} && {HOLD}"
        pid = hold(stack, "unshare", "--net", "--mount", "--uts", "sh", "-c", script)
        machine = Machine(name, host, pid, disk)
        _shell(
            f"ip link add {name} type veth peer name eth0 netns {pid}",
            f"ip link set {name} master bridge0 up",
        )
        _shell(f"ip address add {host}/16 dev eth0", "ip link set eth0 up", prefix=machine.prefix)
        return machine


def _shell(*commands, prefix=()):
    subprocess.run([*prefix, "sh", "-c", " && ".join(commands)], check=True)
