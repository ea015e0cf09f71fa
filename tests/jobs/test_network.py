"""Two nodes with networks of their own, whose names resolve to 127.0.1.1 as on Debian."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest

from cluster.network import HOLD, hold
from cluster.processes import BIN, kill_with_children, run
from cluster.ray_cluster import ray_cluster

pytestmark = [pytest.mark.ray, pytest.mark.slow]

HOSTS = ("10.9.0.1", "10.9.0.2")  # joined by one cable, with no route to anything else


def enter(stack, *command):
    """Start a process in new namespaces; return its id, and a prefix that joins them."""
    if not (pid := hold(stack, *command)):
        pytest.skip("this user cannot make a network namespace")
    spaces = ("--user", "--net", "--mount", "--uts", "--preserve-credentials")
    return pid, ["nsenter", f"--target={pid}", *spaces]


@pytest.fixture
def machines(tmp_path):
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        pytest.skip("ip, unshare or nsenter is missing")
    (tmp_path / "hosts").write_text("127.0.0.1 localhost\n127.0.1.1 debian\n")
    rename = f"mount --bind {tmp_path}/hosts /etc/hosts && hostname debian && {HOLD}"
    with ExitStack() as stack:
        spaces = ("--map-root-user", "--net", "--mount", "--uts")
        _, first = enter(stack, "unshare", *spaces, "sh", "-c", rename)
        pid, second = enter(stack, *first, "unshare", "--net", "sh", "-c", HOLD)
        cable = f"ip link add name net0 type veth peer name net1 netns {pid}"
        if subprocess.run([*first, *cable.split()]).returncode:
            pytest.skip("this kernel has no veth")
        for at, prefix in enumerate((first, second)):
            plug = f"ip address add {HOSTS[at]}/24 dev net{at} && ip link set net{at} up"
            subprocess.run([*prefix, "sh", "-c", plug], check=True)
        yield first, second


def test_gloo_takes_the_network_of_ray_unless_the_user_chose_one(machines, config, tmp_path):
    def check(status):
        settings = (f"output={tmp_path}/run", f"cluster.address={cluster.address}")
        command = (*machines[0][1:], BIN / "transgnn", "check", config, "train.workers=2")
        options = {"env": cluster.environment, "status": status}
        return run(shutil.which("nsenter"), *command, *settings, **options)[1]

    with ray_cluster(HOSTS[0], machines[0]) as cluster:
        del cluster.environment["GLOO_SOCKET_IFNAME"]
        for host, prefix in zip(HOSTS, machines, strict=True):
            cluster.add_node(prefix=prefix, host=host)
        assert "Gloo adds up" in check(0)

        kill_with_children(cluster.nodes.pop())
        cluster.add_node(prefix=machines[1], host=HOSTS[1], GLOO_SOCKET_IFNAME="absent0")
        err = check(2)
        assert "Unable to find address for: absent0" in err and "GLOO_SOCKET_IFNAME" in err
        assert "was lost" not in err
