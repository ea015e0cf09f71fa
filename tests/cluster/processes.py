"""Start, await and end the real processes that tests use."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

BIN = Path(sys.executable).parent


def wait_until(condition, seconds=300):
    """Return the first true value of `condition`. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)
    return value


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_with_children(process):
    """End a process and all that it started at one stroke, as the loss of a machine does."""
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        family = [parent, *parent.children(recursive=True)]
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    action(member)
    process.wait()


@contextmanager
def started(program, *arguments, **options):
    """Run a program of this environment, with pipes to its input and output."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [BIN / program, *map(str, arguments)]
    with subprocess.Popen(command, text=True, **pipes, **options) as process:
        try:
            yield process
        finally:
            kill_with_children(process)


def python(code, *arguments):
    return started(sys.executable, "-c", code, *arguments)


def run(program, *arguments, status=0, **options):
    """Return the standard output and error of a program that ends with `status`."""
    with started(program, *arguments, **options) as process:
        out, err = process.communicate()
    assert process.returncode == status, out + err
    return out, err


def on_own_disk(folder, size="64m"):
    """Return a prefix for a command that sees an empty disk of `size` in place of `folder`."""
    script = 'mount -t tmpfs -o "size=$1" tmpfs "$0" && shift && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder), size]
    with suppress(FileNotFoundError):
        if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    pytest.skip("this user cannot make a mount namespace")
