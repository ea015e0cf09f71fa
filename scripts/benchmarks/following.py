"""Tell from what `transgnn run` says when each of its stages ends."""

import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from queue import Empty, SimpleQueue

# By the kind of artifact. Any other kind is an encoding.
STAGES = {
    "tables": "ingest",
    "sentences": "ingest",
    "graph": "ingest",
    "samples": "search",
    "landmarks": "hops",
    "hops": "hops",
    "model": "training",
    "outputs": "inference",
    "export": "export",
}
REST = "the rest"  # starting, checksums and the report
END = re.compile(r"(\w+): (?:done in ([\d.]+) s|wrote )")


def stages_of(
    process: subprocess.Popen, look: Callable[[], None], every: float
) -> Iterator[tuple[str, float]]:
    """Yield a stage and its seconds whenever a part of it ends, and call `look` meanwhile.

    The process's standard error is a pipe of text, and is passed on.
    """
    lines: SimpleQueue[str] = SimpleQueue()
    reader = threading.Thread(target=lambda: list(map(lines.put, process.stderr)), daemon=True)
    reader.start()
    started = last = time.monotonic()
    counted = 0.0
    while reader.is_alive() or not lines.empty():
        look()
        try:
            line = lines.get(timeout=every)
        except Empty:
            continue
        print(line, end="", file=sys.stderr, flush=True)
        if ended := END.match(line):
            seconds, last = float(ended[2] or time.monotonic() - last), time.monotonic()
            counted += seconds
            yield STAGES.get(ended[1], "encodings"), seconds
    if process.wait():
        raise SystemExit(f"the run failed, with status {process.returncode}")
    yield REST, time.monotonic() - started - counted
