"""What a machine of `cluster.network` uses."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from cluster.network import Machine, space_of


@dataclass
class Use:
    cpu: float = 0  # seconds
    sent: int = 0
    received: int = 0
    # Peaks. The memory is without mapped files.
    disk: int = 0
    memory: int = 0
    files: dict[str, int] = field(default_factory=dict)  # the largest size seen, by name

    def __add__(self, later: "Use") -> "Use":
        files = self.files | {x: max(n, self.files.get(x, 0)) for x, n in later.files.items()}
        sums = self.cpu + later.cpu, self.sent + later.sent, self.received + later.received
        return Use(*sums, max(self.disk, later.disk), max(self.memory, later.memory), files)


class Meter:
    """Counts from when it is made. Each `take` returns what was used since the last."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self._space = machine, space_of(machine.pid)
        self._cpu: dict[psutil.Process, float] = {}  # Ray waits for no worker, so each is watched
        self._use, self._traffic = Use(), (0, 0)
        self.take()

    def look_at_disk(self) -> None:
        if (used := shutil.disk_usage(self.machine.disk).used) <= self._use.disk:
            return
        self._use.disk, files = used, self._use.files
        for folder, _, names in os.walk(self.machine.disk):
            for name in names:
                with suppress(FileNotFoundError):
                    files[name] = max(files.get(name, 0), Path(folder, name).stat().st_size)

    def look_at_processes(self) -> None:
        memory = 0
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if space_of(process.pid) == self._space:
                    held, seconds = process.memory_info(), sum(process.cpu_times()[:2])
                    memory += held.rss - held.shared
                    self._use.cpu += seconds - self._cpu.get(process, 0)
                    self._cpu[process] = seconds
        self._use.memory = max(self._use.memory, memory)

    def take(self) -> Use:
        self.look_at_processes()
        self.look_at_disk()
        use, before = self._use, self._traffic
        self._use, self._traffic = Use(), self.machine.traffic()
        use.sent, use.received = (now - x for now, x in zip(self._traffic, before, strict=True))
        return use
