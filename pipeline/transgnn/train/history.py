"""The epochs' lines, as JSON and as TensorBoard events."""

import json
import time
from importlib.util import find_spec
from typing import Any

from transgnn.storage.files import Damaged
from transgnn.storage.folder import Folder

HISTORY, EVENTS = "history.jsonl", "tensorboard"
Lines = list[dict[str, Any]]


def write_history(folder: Folder, lines: Lines) -> None:
    folder.write_text(HISTORY, "".join(json.dumps(line) + "\n" for line in lines))


def read_history(folder: Folder) -> Lines:
    text = folder.read_text(HISTORY) if folder.exists(HISTORY) else ""
    try:
        return [json.loads(line) for line in text.splitlines()]
    except ValueError:
        raise Damaged.at(folder / HISTORY) from None


def add_events(folder: Folder, lines: Lines) -> None:
    """Write the epochs that have no events yet into a new file, since S3 cannot append."""
    ends = [name.rpartition(".")[2] for name in (folder / EVENTS).names()]
    new = lines[max((int(end) for end in ends if end.isdecimal()), default=0) :]
    if not new or not find_spec("tensorboardX"):  # a worker's image may do without it
        return
    from tensorboardX.proto import event_pb2, summary_pb2
    from tensorboardX.record_writer import RecordWriter

    event, summary = vars(event_pb2)["Event"], vars(summary_pb2)["Summary"]
    with (folder / EVENTS).writing(f"events.out.tfevents.{len(lines):010}") as path:
        writer = RecordWriter(str(path))
        writer.write(event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        for line in new:
            values = [summary.Value(tag=k, simple_value=x) for k, x in line.items() if k != "epoch"]
            made = event(wall_time=time.time(), step=line["epoch"], summary=summary(value=values))
            writer.write(made.SerializeToString())
        writer.close()
