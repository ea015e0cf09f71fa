"""What a stretch of events amounts to at a time: counts, ages, and means of the latest ones.

Windows hold so many events and not so much time, so they suit any pace, and their ages are rates.
Every value has a fixed scale near 1. A GPU runs the plain forms, around the `search` kernel.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from transgnn.execution.threads import in_parallel
from transgnn.kernels import summaries_numba
from transgnn.kernels.past import Log, draw_past, search
from transgnn.kernels.summaries_numba import NEVER

TICKS = 2**22  # in the training period


class Sums(NamedTuple):
    """One order of the log, as `preprocess/histories.py` has it."""

    times: Tensor
    lasts: Tensor
    sums: Tensor
    labels: Tensor  # without columns, where none is an input
    windows: Tensor


class Clock(NamedTuple):
    ticks: float  # in one unit of time; a shorter age counts as none
    delay: float  # of the labels

    @staticmethod
    def over(span: float, delay: float | None = None) -> "Clock":
        return Clock(TICKS / span, delay or 0.0)


class Windowing(NamedTuple):
    """One foreign key, as `preprocess/aggregates.py` has it."""

    ptr: Tensor
    times: Tensor
    sums: Tensor
    spans: Tensor  # of time
    latest: Tensor  # counts of rows; the last is all
    means: int  # the first channels, which are averaged


class Pairs(NamedTuple):
    """The log by node, and by pair."""

    log: Log
    partners: Tensor
    sums: Sums
    windows: tuple[int, ...]  # of a node's last partners

    def between(self, nodes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
        """Return where each pair's entries start and stop."""
        stops = self.log.ptr[nodes + 1].expand_as(others)
        starts = search(self.partners, self.log.ptr[nodes].expand_as(others), stops, others)
        return starts, search(self.partners, starts, stops, others + 1)


def summary_width(sums: int, labels: int, windows: int) -> int:
    return 5 + windows * (1 + sums + labels) + bool(labels)


def shared_width(labels: int, windows: int) -> int:
    return windows * (2 + labels) + 1


def ages(clock: Clock, times: Tensor, then: Tensor, is_known: Tensor) -> Tensor:
    """`then` has a row for each of `times`."""
    ticks = ((times[:, None] - then) * clock.ticks).float()
    return torch.where(is_known, (ticks.log1p() / 4 - 2).clamp(max=NEVER), NEVER)


def summary_plain(log: Sums, clock: Clock, first: Tensor, stop: Tensor, times: Tensor) -> Tensor:
    """Return the counts of all events, those sent and those received; the ages of the last sent,
    the last received and each window's first; each window's means; and those of its labels.
    """
    at = search(log.times, first, stop, times)
    sums, starts = _windows(log.sums, first, at, log.windows)
    sizes, has_any = (at[:, None] - starts).float(), (at > first)[:, None]
    count, sent = sizes[:, -1], sums[:, -1, 0]
    then = torch.cat([_at(log.lasts, at - 1), _at(log.times, starts)], 1)
    parts = [
        torch.stack([count, sent, count - sent], 1).log1p() / 3,
        ages(clock, times, then, has_any),
        (sums / sizes.clamp(min=1)[:, :, None]).flatten(1),
    ]
    if log.labels.shape[1]:
        parts.append(label_summary(log, clock, first, at, times, sides=2))
    return torch.cat(parts, 1)


def label_summary(
    log: Sums, clock: Clock, first: Tensor, stop: Tensor, times: Tensor, sides: int
) -> Tensor:
    at = search(log.times, first, stop, times - clock.delay)
    sums = _windows(log.labels, first, at, log.windows)[0].unflatten(2, (sides, -1))
    age = ages(clock, times, _at(log.times, at - 1)[:, None], (at > first)[:, None])
    return torch.cat([_means(sums).flatten(1), age], 1)


def summary(log: Sums, clock: Clock, first: Tensor, stop: Tensor, times: Tensor) -> Tensor:
    if times.is_cuda:
        return summary_plain(log, clock, first, stop, times)
    width = summary_width(log.sums.shape[1], log.labels.shape[1], len(log.windows))
    found, inputs = torch.empty(len(times), width), [x.numpy() for x in (*log, first, stop, times)]
    in_parallel(
        summaries_numba.summary, len(times), 20 * found.numel(), [*inputs, *clock], [found.numpy()]
    )
    return found


def shared_plain(
    pairs: Pairs, clock: Clock, nodes: Tensor, others: Tensor, times: Tensor
) -> Tensor:
    """Tell how many of a node's last partners have met the other too, how often, with which labels,
    and how long ago.
    """
    log, key = pairs.sums, nodes.new_zeros((), dtype=torch.int64)
    partners = draw_past(pairs.log, nodes, times, pairs.windows[-1], True, key, 0).ids[:, 1:]
    first, stop = pairs.between(others[:, None], partners)
    bounds = times[:, None].expand_as(first)
    at = search(log.times, first, stop, bounds)
    met = at > first
    values = [met[:, :, None].float(), (at - first)[:, :, None].float().log1p()]
    if log.labels.shape[1]:
        known = search(log.times, first, at, bounds - clock.delay)
        sums = _at(log.labels, known - 1).float() * (known > first)[:, :, None]
        values.append(_means(sums.unflatten(2, (2, -1))).flatten(2))
    totals = torch.cat(values, 2)
    latest = torch.where(met, _at(log.times, at - 1), -torch.inf).amax(1, keepdim=True)
    shares = [totals[:, :size].sum(1) / size**0.5 for size in pairs.windows]
    return torch.cat([*shares, ages(clock, times, latest, met.any(1, keepdim=True))], 1)


def shared(pairs: Pairs, clock: Clock, nodes: Tensor, others: Tensor, times: Tensor) -> Tensor:
    if times.is_cuda:
        return shared_plain(pairs, clock, nodes, others, times)
    found = torch.empty(len(times), shared_width(pairs.sums.labels.shape[1], len(pairs.windows)))
    lists = (*pairs.log, pairs.partners, pairs.sums.times, pairs.sums.labels)
    inputs = [x.numpy() for x in (*lists, torch.tensor(pairs.windows), nodes, others, times)]
    in_parallel(
        summaries_numba.shared, len(times), 5000 * len(times), [*inputs, *clock], [found.numpy()]
    )
    return found


def aggregates_plain(link: Windowing, clock: Clock, rows: Tensor, times: Tensor) -> Tensor:
    """Return the ages of the last and the first child; then each window's count, means and sums."""
    first, stop = link.ptr[rows], link.ptr[rows + 1]
    bounds = torch.cat([times[:, None], times[:, None] - link.spans], 1)
    places = search(
        link.times, first[:, None].expand_as(bounds), stop[:, None].expand_as(bounds), bounds
    )
    at = places[:, 0]
    starts = torch.cat([places[:, 1:], torch.maximum(at[:, None] - link.latest, first[:, None])], 1)
    sums, counts = (
        _between(link.sums, first, starts, at),
        (at[:, None] - starts).float()[:, :, None],
    )
    means, totals = sums[:, :, : link.means] / counts.clamp(min=1), sums[:, :, link.means :]
    then = _at(link.times, torch.stack([at - 1, first], 1))
    values = torch.cat([counts.log1p() / 3, means, totals.asinh() / 3], 2)
    return torch.cat([ages(clock, times, then, (at > first)[:, None]), values.flatten(1)], 1)


def aggregates(link: Windowing, clock: Clock, rows: Tensor, times: Tensor) -> Tensor:
    if times.is_cuda:
        return aggregates_plain(link, clock, rows, times)
    windows = len(link.spans) + len(link.latest)
    found = torch.empty(len(times), 2 + windows * (1 + link.sums.shape[1]))
    inputs = [*(x.numpy() for x in link[:5]), link.means, rows.numpy(), times.numpy(), clock.ticks]
    in_parallel(summaries_numba.aggregates, len(times), 10 * found.numel(), inputs, [found.numpy()])
    return found


def _at(values: Tensor, places: Tensor) -> Tensor:
    rows = values.index_select(0, places.clamp(0, len(values) - 1).reshape(-1))
    return rows.view(*places.shape, *values.shape[1:])


def _windows(sums: Tensor, first: Tensor, at: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
    """Return [n, windows, channels] of the entries just before `at`, and each window's start."""
    starts = torch.maximum(at[:, None] - windows, first[:, None])
    return _between(sums, first, starts, at), starts


def _between(sums: Tensor, first: Tensor, starts: Tensor, at: Tensor) -> Tensor:
    edges = torch.cat([at[:, None], starts], 1)
    totals = _at(sums, edges - 1).masked_fill_((edges <= first[:, None])[:, :, None], 0)
    return (totals[:, :1] - totals[:, 1:]).float()


def _means(sums: Tensor) -> Tensor:
    """Turn sums of `label_codes` into their count, and means that few labels leave near zero."""
    count = sums[..., :1]
    return torch.cat([count.log1p() / 3, sums[..., 1:] / (count + 1)], -1)
