"""`summary`, `shared` and `aggregates` on a CPU, a row in one pass."""

import numpy as np
from numpy import ndarray

from transgnn.execution.threads import kernel
from transgnn.kernels.bisect import bisect

NEVER = 2.5  # the age of what has not happened, or has no time


@kernel
def _age(elapsed: float, ticks: float) -> float:
    return min(np.log(np.float32(1 + elapsed * ticks)) / 4 - 2, NEVER)


@kernel
def _add_means(labels: ndarray, last: int, before: int, out: ndarray, at: int) -> None:
    """Add those of the entries after `before`, or -1, up to `last`."""
    width = labels.shape[1] // 2
    for side in (0, width):
        count = labels[last, side] - (labels[before, side] if before >= 0 else 0.0)
        if count > 0:
            out[at + side] += np.log(np.float32(1 + count)) / 3
            for column in range(side + 1, side + width):
                total = labels[last, column] - (labels[before, column] if before >= 0 else 0.0)
                out[at + column] += total / (count + 1)


@kernel
def summary(
    start: int,
    stop: int,
    times: ndarray,
    lasts: ndarray,
    sums: ndarray,
    labels: ndarray,
    windows: ndarray,
    firsts: ndarray,
    stops: ndarray,
    bounds: ndarray,
    ticks: float,
    delay: float,
    found: ndarray,
) -> None:
    count, channels, codes = len(windows), sums.shape[1], labels.shape[1]
    for t in range(start, stop):
        first, now, out = firsts[t], bounds[t], found[t]
        at = bisect(times, first, stops[t] - first, now)
        out[:] = 0
        out[3 : 5 + count] = NEVER
        if codes:
            out[-1] = NEVER
        if at == first:
            continue
        sent = sums[at - 1, 0]
        for column, amount in enumerate((float(at - first), sent, at - first - sent)):
            out[column] = np.log(np.float32(1 + amount)) / 3
        for side in range(2):
            out[3 + side] = _age(now - lasts[at - 1, side], ticks)
        known = bisect(times, first, at - first, now - delay) if codes else first
        for turn in range(count):
            begin, place = max(at - windows[turn], first), 5 + count + turn * channels
            out[5 + turn] = _age(now - times[begin], ticks)
            for column in range(channels):
                before = sums[begin - 1, column] if begin > first else 0.0
                out[place + column] = (sums[at - 1, column] - before) / (at - begin)
            if known > first:
                begin, place = known - windows[turn], 5 + count * (1 + channels) + turn * codes
                _add_means(labels, known - 1, begin - 1 if begin > first else -1, out, place)
        if known > first:
            out[-1] = _age(now - times[known - 1], ticks)


@kernel
def shared(
    start: int,
    stop: int,
    ptr: ndarray,
    others: ndarray,
    times: ndarray,
    partners: ndarray,
    pair_times: ndarray,
    labels: ndarray,
    windows: ndarray,
    nodes: ndarray,
    asked: ndarray,
    bounds: ndarray,
    ticks: float,
    delay: float,
    found: ndarray,
) -> None:
    width = 2 + labels.shape[1]
    totals = np.empty(width, np.float32)
    for t in range(start, stop):
        first, now, latest, slot = ptr[nodes[t]], bounds[t], -np.inf, 0
        last = bisect(times, first, ptr[nodes[t] + 1] - first, now) - 1
        low, high = ptr[asked[t]], ptr[asked[t] + 1]
        totals[:] = 0
        for turn in range(len(windows)):
            while slot < min(windows[turn], last + 1 - first):
                partner = others[last - slot]
                slot += 1
                begin = bisect(partners, low, high - low, partner)
                if begin == high or partners[begin] != partner or pair_times[begin] >= now:
                    continue
                end = bisect(partners, begin, high - begin, partner + 1)
                at = bisect(pair_times, begin, end - begin, now)
                totals[0] += 1
                totals[1] += np.log(np.float32(1 + at - begin))
                latest = max(latest, pair_times[at - 1])
                known = bisect(pair_times, begin, at - begin, now - delay) if width > 2 else begin
                if known > begin:
                    _add_means(labels, known - 1, -1, totals, 2)
            for column in range(width):
                found[t, turn * width + column] = totals[column] / windows[turn] ** 0.5
        found[t, -1] = _age(now - latest, ticks)


@kernel
def aggregates(
    start: int,
    stop: int,
    ptr: ndarray,
    times: ndarray,
    sums: ndarray,
    spans: ndarray,
    latest: ndarray,
    means: int,
    rows: ndarray,
    bounds: ndarray,
    ticks: float,
    found: ndarray,
) -> None:
    width = sums.shape[1]
    for t in range(start, stop):
        first, bound, out = ptr[rows[t]], bounds[t], found[t]
        at = bisect(times, first, ptr[rows[t] + 1] - first, bound)
        out[:] = 0
        out[0] = _age(bound - times[at - 1], ticks) if at > first else NEVER
        out[1] = _age(bound - times[first], ticks) if at > first else NEVER
        for window in range(len(spans) + len(latest)):
            if window < len(spans):
                low = bisect(times, first, at - first, bound - spans[window])
            else:
                low = max(at - latest[window - len(spans)], first)
            if low == at:
                continue
            place, share = 3 + window * (1 + width), 1 / (at - low)
            out[place - 1] = np.log(np.float32(1 + at - low)) / 3
            for column in range(width):
                total = sums[at - 1, column] - (sums[low - 1, column] if low > first else 0.0)
                if column < means:
                    out[place + column] = total * share
                else:  # asinh, which is slower as a call
                    grown = np.log(np.float32(abs(total) + np.sqrt(total * total + 1)))
                    out[place + column] = np.copysign(grown, total) / 3
