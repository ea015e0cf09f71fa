"""Split the examples, and measure the training period. It is one task, which lists them all."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from transgnn.errors import InputError
from transgnn.graph.events import Code, LabelColumn, Past
from transgnn.graph.split import Split, is_labelled, stratified_split
from transgnn.graph.store import digest
from transgnn.ingest.events.rows import GIVEN
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

SHARES = 0.15, 0.15  # of val and test
SNAPSHOTS = 0.1, 0.25, 0.45, 0.7  # the shares of the training examples that come before each
MAX_CODES = 8


@dataclass(frozen=True)
class Splitting:
    name: str  # of the table
    examples: Folder  # it gets the array `split`
    edges: Folder
    rows: range
    labels: list[LabelColumn]
    is_given: bool
    carves_val: bool  # from the latest training examples, if none is given
    shares: tuple[float, float]
    seed: int
    has_delay: bool
    seconds: float | None
    node_times: list[float]  # the first and the last
    trained: Past | None
    trained_labels: str | None  # their digest, if the model is only applied

    def __call__(self) -> Facts:
        """Return the facts that follow from the rows."""
        own, folder = slice(self.rows.start, self.rows.stop), self.examples
        times, split = folder.array("times")[own], np.array(folder.array(GIVEN))
        labels = folder.array("labels")[own] if self.labels else np.zeros(len(times), np.int32)
        rows = np.flatnonzero((folder.array("ends")[own, 0] >= 0) & is_labelled(labels))
        edge_times = self.edges.array("times")
        known = [x[np.isfinite(x)] for x in (edge_times, times, np.array(self.node_times))]
        earliest = min(x.min(initial=np.inf) for x in known)
        last = max(x.max(initial=-np.inf) for x in known)
        now = float(np.nextafter(last, np.inf)) if last > -np.inf else 0.0
        are_timed, parts = len(known[1]) > 0, split[own][rows]
        times, labels = np.where(are_timed, times[rows], now), labels[rows]

        if cuts := self._cuts(times, parts) if are_timed else []:
            parts += np.searchsorted(cuts, times, "right").astype(np.int8) * (parts == Split.TRAIN)
        elif self.trained_labels not in (None, digest(labels)) and not self.is_given:
            parts[:] = Split.TEST
        elif len(rows) and not self.is_given:
            parts = stratified_split(labels, self.seed)
        split[: own.start] = split[own.stop :] = Split.NONE
        if not self.is_given:
            split[own] = Split.NONE
        split[own][rows] = parts
        folder.save("split", split)
        if not (trains := parts == Split.TRAIN).any() and self.trained_labels is None:
            raise InputError(
                f"{self.name} has no example to train on.\n"
                'Label some rows, and mark some of those as "train" if there is a split column.'
            )
        past, columns = self.trained, self.labels
        if not self.trained_labels:
            past = self._past(times[trains], labels[trains], earliest, cuts)
            columns = _with_rarer(columns, labels[trains])
        return {
            "now": now,
            "are_timed": are_timed,
            "are_whole": bool((known[1] % 1 == 0).all() and abs(now) < 2**63),
            "counts": {x.name.lower(): int((parts == x).sum()) for x in Split if x},
            "past": past,
            "labels": columns,
            "given": digest(labels),
        }

    def _cuts(self, times: ndarray, parts: ndarray) -> list[float]:
        """Return from when training examples go to val, and to test. Equal times stay together."""
        if self.is_given and not (self.carves_val and Split.VAL not in parts):
            return []
        if self.trained and self.trained_labels:
            return self.trained.cuts[: 2 - self.is_given]
        distinct, counts = np.unique(times[parts == Split.TRAIN], return_counts=True)
        before, cuts = (counts.cumsum() - counts) / counts.sum(), list[float]()
        val, test = self.shares[0], self.shares[1] * (not self.is_given and len(distinct) > 2)
        for share in [test] * bool(test) + [val + test] * bool(val):
            least = 1 + (share < val + test)  # distinct times that must stay before it
            if len(before) > least:
                at = least + int(np.abs(before[least:] - (1 - share)).argmin())
                before, cuts = before[:at], [float(distinct[at]), *cuts]
        return cuts * 2 if test and not val else cuts

    def _past(self, times: ndarray, labels: ndarray, earliest: float, cuts: list[float]) -> Past:
        until = float(times.max())
        found = Past(
            cuts=cuts,
            until=until,
            span=until - earliest if earliest < until else 1.0,
            seconds=self.seconds,
            snapshots=sorted({*np.quantile(times, SNAPSHOTS, method="lower").tolist(), until}),
            codes=_codes(labels, self.labels) if self.has_delay else [],
        )
        if self.trained:  # whose weights have learned these scales
            found.span, found.codes = self.trained.span, self.trained.codes or found.codes
        return found


def _with_rarer(columns: list[LabelColumn], labels: ndarray) -> list[LabelColumn]:
    ones, zeros = ((labels.reshape(len(labels), -1) == x).sum(0) for x in (1, 0))
    return [
        x.model_copy(update={"rarer": int(ones[at] <= zeros[at])}) for at, x in enumerate(columns)
    ]


def _codes(labels: ndarray, columns: list[LabelColumn]) -> list[Code]:
    """Return one for each number or flag, and for each class but the commonest; the most varied."""
    table, found = labels.reshape(len(labels), -1).astype(np.float64), []
    for at, values in enumerate(table.T):
        values, classes = values[~np.isnan(values)], columns[min(at, len(columns) - 1)].classes
        if classes and table.shape[1] == len(columns):
            shares = np.bincount(values.astype(int), minlength=len(classes)) / max(len(values), 1)
            order = np.argsort(-shares, kind="stable")[1:].tolist()
            forms = [(x, shares[x], (shares[x] * (1 - shares[x])) ** 0.5) for x in order]
        else:
            forms = [(None, values.mean(), values.std())] if len(values) else []
        found += [Code(column=at, value=x, mean=m, spread=s) for x, m, s in forms if s]
    found.sort(key=lambda code: -code.spread * bool(columns[0].classes))
    return found[:MAX_CODES] or [Code(column=0, value=None, mean=0, spread=1)]
