"""A process that clears up after an embedded Ray, however its driver ends.

Left alone, Ray's agents outlive a killed driver by a minute, and its workers go on writing for
seconds.
"""

import os
import select
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

SECONDS_BETWEEN_LOOKS = 0.5


@contextmanager
def watched_folder() -> Iterator[str]:
    """Yield a folder that ends with the block or the process, as do children that name it."""
    # Ray's sockets live here, and a socket's path must be short.
    folder = tempfile.mkdtemp(prefix="transgnn-", dir=os.environ.get("RAY_TMPDIR", "/tmp"))
    command = [sys.executable, "-P", __file__, str(os.getpid()), folder]
    watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    try:
        yield folder
    finally:
        watchdog.communicate(b"end")


def _watch(driver: int, folder: str) -> None:
    family: set[psutil.Process] = set()
    # Standard input ends when the driver does. By then its descendants have other parents.
    while not select.select([sys.stdin], [], [], SECONDS_BETWEEN_LOOKS)[0]:
        with suppress(psutil.Error):
            for child in psutil.Process(driver).children():
                with suppress(psutil.Error):
                    if child.pid != os.getpid() and any(folder in word for word in child.cmdline()):
                        family |= {child, *child.children(recursive=True)}
        family = {process for process in family if process.is_running()}
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch(int(sys.argv[1]), sys.argv[2])
