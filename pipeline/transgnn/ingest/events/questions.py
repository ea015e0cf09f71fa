"""Make examples of a log without labels: pairs at times, of which some took place."""

import numpy as np
from numpy import ndarray

from transgnn.errors import InputError
from transgnn.graph.events import (
    EDGE_ROWS,
    HAPPENED,
    HAPPENED_INSTEAD,
    LABEL_ROWS,
    PARTNER,
    RANDOM,
    Past,
    rows_in,
)
from transgnn.graph.split import Split
from transgnn.ingest.events.rows import Arrays
from transgnn.kernels.bisect import first_from
from transgnn.kernels.candidates import candidates
from transgnn.kernels.negatives import other_targets
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

# The training pairs come last, as only the simple methods read those of a forecast.
MOST_EVENTS = {Split.VAL: 2**16, Split.TEST: 2**18, Split.TRAIN: 2**16}
TRIES = 16  # to find a past partner other than the target
MOST_USERS = {Split.VAL: 2**11, Split.TEST: 2**14, Split.TRAIN: 2**12}
CANDIDATES, PERIODS = 100, 6


def ask_about_events(store: Folder, spans: list[range]) -> Facts:
    """Beside each event stand a random target, and another that its source has had before."""
    ends, times, split = ((store / EDGE_ROWS).array(x) for x in ("ends", "times", "split"))
    parts = []
    for part, most in MOST_EVENTS.items():
        random = np.random.default_rng(part)
        rows = _some(rows_in(store / EDGE_ROWS, part), most, random)
        (sources, targets), when = ends[rows].T, times[rows]
        pool = np.unique(ends[(split > Split.NONE) & (split <= part), 1])
        others = other_targets(pool, spans, targets, random.random((len(rows), 1)))[:, 0]
        partners = _partners(store, sources, targets, when, random.random((len(rows), TRIES)))
        happened = np.where(partners < 0, HAPPENED, HAPPENED_INSTEAD)
        for asked, label in ((targets, happened), (others, RANDOM), (partners, PARTNER)):
            labels, kept = np.broadcast_to(np.int32(label), len(rows)), asked >= 0
            parts.append(_table(sources[kept], asked[kept], when[kept], labels[kept], part))
    return _save(parts, store)


def _partners(
    store: Folder, sources: ndarray, targets: ndarray, when: ndarray, chances: ndarray
) -> ndarray:
    ptr, others, times, rows = (
        store.array(f"event_{x}") for x in ("ptr", "others", "times", "rows")
    )
    first = ptr[sources][:, None]
    counts = first_from(times, ptr[sources], ptr[sources + 1], when)[:, None] - first
    places = first + (chances * counts).astype(np.int64)
    suits = (counts > 0) & (rows[places] >= 0) & (others[places] != targets[:, None])
    return np.where(suits.any(1), others[places[np.arange(len(places)), suits.argmax(1)]], -1)


def ask_about_periods(store: Folder, past: Past, trains: bool) -> Facts:
    """At a period's start, ask about each user's candidates. Training's last as long as val's.

    A label is whether the user takes the item then, the user's turn, and how many it takes in all.
    """
    ends, times, split = ((store / EDGE_ROWS).array(x) for x in ("ends", "times", "split"))
    periods = [
        (x, rows) for x in (Split.VAL, Split.TEST) if len(rows := np.flatnonzero(split == x))
    ]
    length = max(np.ptp(times[split == Split.VAL]) if Split.VAL in split else 0, past.span / 20)
    for stop in past.until - length * np.arange(PERIODS * trains):
        rows = np.flatnonzero((split == Split.TRAIN) & (times <= stop) & (times > stop - length))
        if len(rows) and times[rows].min() > past.until - past.span:
            periods.append((Split.TRAIN, rows))
    if not (shared := sum(part == Split.TRAIN for part, _ in periods)) and trains:
        raise InputError(
            "task.repeats learns from periods as long as that of val, and none fits before it.\n"
            "Lower task.val_share, or give a longer log."
        )
    parts, turn = [], 0
    for part, rows in periods:
        taken, start = np.unique(_keys(*ends[rows].T)), float(times[rows].min())
        users, counts = np.unique(taken >> 32, return_counts=True)
        most = MOST_USERS[part] // (shared if part == Split.TRAIN else 1)
        some = _some(np.arange(len(users)), most, np.random.default_rng(len(users)))
        items = candidates(store, past.span, users[some], start, CANDIDATES)
        at, items = (items >= 0).nonzero()[0], items[items >= 0]
        sources = users[some][at]
        labels = [np.isin(_keys(sources, items), taken), turn + at, counts[some][at]]
        when = np.full(len(items), start)
        parts.append(_table(sources, items, when, np.column_stack(labels).astype(np.int32), part))
        turn += len(some)
    facts = _save(parts, store)
    split = (store / LABEL_ROWS).array("split")
    return facts | {"counts": {x.name.lower(): int((split == x).sum()) for x in Split if x}}


def _keys(sources: ndarray, targets: ndarray) -> ndarray:
    return sources.astype(np.int64) << 32 | targets


def _some(rows: ndarray, most: int, random: np.random.Generator) -> ndarray:
    return rows if len(rows) <= most else rows[np.sort(random.choice(len(rows), most, False))]


def _table(
    sources: ndarray, targets: ndarray, times: ndarray, labels: ndarray, part: int
) -> Arrays:
    ends = np.column_stack([sources, targets]).astype(np.int32)
    return {"ends": ends, "times": times, "labels": labels, "split": np.full(len(ends), part, "i1")}


def _save(parts: list[Arrays], store: Folder) -> Facts:
    parts = parts or [_table(np.empty(0), np.empty(0), np.empty(0), np.empty((0, 3), np.int32), 0)]
    for name in parts[0]:
        (store / LABEL_ROWS).save(name, np.concatenate([part[name] for part in parts]))
    stop = sum(int((part["split"] != Split.TRAIN).sum()) for part in parts)
    return {"examples": LABEL_ROWS, "first": 0, "stop": stop}
