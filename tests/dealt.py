"""Owners in this process, for the arrays in a `memory://` folder."""

import pickle
import uuid
from collections import Counter
from contextlib import contextmanager

from transgnn.storage import owners, parts, spread
from transgnn.storage.cache import Cache
from transgnn.storage.folder import Folder


def remote_folder(tmp_path):
    return Folder(f"memory://{uuid.uuid4().hex}", Cache(str(tmp_path / "cache")))


class Dealt:
    """Requests and answers are pickled, as on their way between machines."""

    def __init__(self):
        self.calls, self.bytes = 0, 0
        self.copied = Counter()  # the bytes of each array that was mapped whole

    def ask(self, work, requests):
        sent = pickle.dumps((work, requests))
        work, requests = pickle.loads(sent)
        answers = pickle.dumps({part: work(request) for part, request in requests.items()})
        self.calls, self.bytes = self.calls + 1, self.bytes + len(sent) + len(answers)
        return pickle.loads(answers)

    def is_here(self, part):
        return part % 4 == 0

    def tell_all(self, work):
        work()


@contextmanager
def dealt(monkeypatch, min_bytes=0):
    """Within the block, a remote array of `min_bytes` or more is spread."""
    known, whole = Dealt(), Folder.array

    def array(folder, name):
        found = whole(folder, name)
        if folder.is_remote and found.nbytes >= max(min_bytes, 1):
            known.copied[f"{folder.url.rpartition('/')[2].partition('-')[0]}/{name}"] = found.nbytes
        return found

    with monkeypatch.context() as patch, owners.asking(known):
        patch.setattr(spread, "MIN_BYTES", min_bytes)
        patch.setattr(parts, "FEWEST_PARTS", 5)
        patch.setattr(Folder, "array", array)
        yield known
