"""The run that is served, which follows its folder. A new one is ready before it takes over."""

import os
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from transgnn.errors import InputError, RunError
from transgnn.live.answers import Live, Question
from transgnn.live.delta import Delta, Pairs
from transgnn.monitor.progress import say, warn
from transgnn.storage.artifact import fingerprint
from transgnn.storage.folder import Folder
from transgnn.workflow.opening import extras_of, open_run
from transgnn.workflow.run_folder import PATCH, STATE, read_state

POLL_SECONDS, REMOTE_POLL_SECONDS = 0.5, 10


@dataclass(frozen=True)
class Served:
    live: Live
    version: str
    files: ExitStack  # temporary ones


class Current:
    def __init__(self, url: str) -> None:
        self.url, self._stopped, self.switches = url, threading.Event(), 0
        place, version = self._published()
        self.served = self._opened(place, version or "unfinished")
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def close(self) -> None:
        self._stopped.set()
        self.served.files.close()

    def _published(self) -> tuple[str, str | None]:
        """Return the run's own folder, and its version unless it is being published."""
        place = self.url if "://" in self.url else os.path.realpath(self.url)
        if not (top := Folder(place)).exists(STATE):
            return place, None
        state = read_state(top)
        tables = {name: x["fingerprint"] for name, x in state["tables"].items()}
        wanted = {
            "embeddings",
            *["index"] * state.get("config", {}).get("export", {}).get("index", False),
        }
        if PATCH not in state and ("moving" in state or not wanted <= tables.keys()):
            return place, None
        return place, fingerprint(
            {"in": place, "model": state["model"], "of": tables, "with": state.get(PATCH)}
        )

    def _opened(self, place: str, version: str) -> Served:
        with ExitStack() as stack:
            run = open_run(place)
            live = Live((extras := extras_of(run, stack)).with_states(run))
            for recommends in (False, True):
                live.searcher.add_indices(partial(extras.build, "approximate"), recommends)
            for index in live.searcher.indices.values():
                count, recall = len(index.span), index.facts["recall"]
                say(f"search: approximate among {count:,} nodes, with a recall of {recall:.3f}")
            _warm_up(live)
            return Served(live, version, stack.pop_all())

    def _watch(self) -> None:
        failed = None
        while not self._stopped.wait(REMOTE_POLL_SECONDS if "://" in self.url else POLL_SECONDS):
            version = None
            try:
                place, version = self._published()
                if version in (None, self.served.version, failed):
                    continue
                served = self._opened(place, str(version))
                if self._published() == (place, version):  # so all its files are of one run
                    served, self.served = self.served, served
                    self.switches += 1
                    say(f"serving the run that is now in {place}")
                served.files.close()
                del served
            except Exception as error:  # the run that is served stays good, whatever happened
                with suppress(InputError, RunError, OSError):
                    if version and self._published()[1] == version:
                        failed = version
                        warn(f"{self.url} cannot be opened, so its earlier run is served: {error}")


def _warm_up(live: Live) -> None:
    """Load the kernels that a new node needs, so that no request waits for them."""
    names, first = live.names, np.zeros(1, int)
    with suppress(InputError):
        live.best(Question("similar"), live.engine.stored, first)
        if live.facts.database:
            view, new = live.engine.stored, first + names.spans[live.labelled_kinds()[0]].start
        else:
            kind, new = names.types_of(first), np.array([names.count])
            edge = Pairs(
                np.array([[names.count - 1, new[0]]]), first, np.ones(1), np.full(1, np.nan)
            )
            delta = Delta(names.added(kind, [""]), new, live.engine.features(first))
            view = live.engine.view(delta if live.facts.events else replace(delta, edges=edge), new)
        view.states(new)
        if live.entry.labels and live.entry.level.ends == 1:
            view.outputs(new)
