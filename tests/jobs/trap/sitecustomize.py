"""Holds a real process just before it completes a chosen file, so a test can strike at that point.

Python loads this at start when its folder is on PYTHONPATH. `jobs.runs.Trap` is the other side.
"""

import os
import re
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

FOLDER = Path(os.environ["TRAP"])
matches = Counter()


def file_of(event, arguments):
    """Return the file that is being completed on a disk, or begun for an object store."""
    if event == "os.rename":
        return str(arguments[1])
    if event == "tempfile.mkdtemp" and (caller := sys._getframe(3)).f_code.co_name == "draft":
        return caller.f_locals["url"]


def on_event(event, arguments):
    if not (file := file_of(event, arguments)) or file.startswith(str(FOLDER)):
        return
    with suppress(FileNotFoundError):
        skipped, pattern = (FOLDER / "armed").read_text().split(" ", 1)
        matches[pattern] += (is_match := bool(re.search(pattern, file)))
        if is_match and matches[pattern] > int(skipped):
            sprung = (FOLDER / "armed").rename(FOLDER / f"sprung-{os.getpid()}")
            while sprung.exists():
                time.sleep(0.05)
    with (FOLDER / "completed").open("a") as log:
        log.write(f"{file}\n")


sys.addaudithook(on_event)
