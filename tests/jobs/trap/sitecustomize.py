"""Holds a real process just before it completes a chosen file, so a test can strike at that point.

Python loads this at start when its folder is on PYTHONPATH. `jobs.runs.Trap` is the other side.
"""

import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

FOLDER = Path(os.environ["TRAP"])
matches = 0


def on_event(event, arguments):
    global matches
    if event != "os.rename" or str(arguments[1]).startswith(str(FOLDER)):
        return
    with suppress(FileNotFoundError):
        skipped, pattern = (FOLDER / "armed").read_text().split(" ", 1)
        if re.search(pattern, str(arguments[1])) and (matches := matches + 1) > int(skipped):
            sprung = (FOLDER / "armed").rename(FOLDER / f"sprung-{os.getpid()}")
            while sprung.exists():
                time.sleep(0.05)
    with (FOLDER / "completed").open("a") as log:
        log.write(f"{arguments[1]}\n")


sys.addaudithook(on_event)
