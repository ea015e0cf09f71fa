"""What a type's ids look like, which decides how they are spelled and sorted."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.ingest.nodes import spelling
from transgnn.ingest.nodes.spelling import AS_FLOAT, NULLS, are_null, are_plain, plainly
from transgnn.ingest.nodes.spills import Spill, in_groups, per_task, read_all, spill_groups
from transgnn.ingest.workers import Workers
from transgnn.kernels.strings import hashes
from transgnn.storage.folder import Folder

MOST_STRAYS = 2
SAMPLED = 256  # of each task's ids


@dataclass
class IdSurvey:
    has_digits: bool = False
    has_floats: bool = False  # whole numbers that are not written in digits alone
    has_words: bool = False  # other than `nulls`
    others: list[str] = field(default_factory=list)  # the first few that are not digits
    nulls: list[str] = field(default_factory=list)  # words that may stand for no id
    rounded: list[str] = field(default_factory=list)
    extremes: list[int] = field(default_factory=list)  # as integers, where those are asked for
    are_integers: bool = True  # that come back as they are written
    sample: list[str] = field(default_factory=list)

    def add(self, later: "IdSurvey") -> None:
        self.has_digits |= later.has_digits
        self.has_floats |= later.has_floats
        self.has_words |= later.has_words
        self.are_integers &= later.are_integers
        self.others = list(dict.fromkeys(self.others + later.others))[: MOST_STRAYS + 1]
        self.nulls = list(dict.fromkeys(self.nulls + later.nulls))
        self.rounded = self.rounded or later.rounded
        self.extremes += later.extremes
        self.sample += later.sample

    def form(self, given: pa.DataType) -> pa.DataType:
        """Return the integer type of the ids, unless an added one, such as `007`, has none."""
        if pa.types.is_integer(given) and self.are_integers:
            for kind in (given, pa.int64()):
                limits = np.iinfo(str(kind))
                if all(limits.min <= value <= limits.max for value in self.extremes):
                    return kind
        return pa.large_string()

    def strays(self, count: int) -> list[str]:
        """Return the one or two words among `count` distinct ids that are otherwise numbers."""
        if len(self.others) > MOST_STRAYS or count <= 3 * len(self.others):
            return []
        return [x for x in self.others if not re.match(AS_FLOAT, x)]


def survey_ids(workers: Workers, spills: Sequence[Spill], as_integers: bool) -> IdSurvey:
    total, size = IdSurvey(), per_task(sum(map(len, spills)))
    work = partial(_survey, as_integers, max(size // SAMPLED, 1))
    for found in workers.each("reading ids", work, in_groups(spills, len, size)):
        total.add(found)
    return total


def _survey(as_integers: bool, step: int, spills: list[Spill]) -> IdSurvey:
    ids = plain = read_all(spills)
    digits = are_plain(ids)
    found = IdSurvey(bool(digits.true_count), are_integers=as_integers)
    found.sample = ids.take(np.arange(0, len(ids), step)).to_pylist()
    if digits.false_count:
        others, plain = ids.filter(pc.invert(digits)), plainly(ids)
        is_null = are_null(others, (*NULLS, "NA"))
        found.has_floats, found.rounded = not plain.equals(ids), spelling.rounded(others)
        found.has_words = are_plain(plain).false_count > is_null.sum()
        found.nulls = others.filter(is_null).unique().to_pylist()
        few = others[: 2**10].unique()
        found.others = (few if len(few) > MOST_STRAYS else others.unique())[:3].to_pylist()
    if as_integers:
        found.extremes = _extremes(plain)
        found.are_integers = bool(found.extremes) or not len(ids)
    return found


def _extremes(ids: pa.Array) -> list[int]:
    for kind in (pa.int64(), pa.uint64()) if len(ids) else ():
        with suppress(pa.ArrowInvalid):
            if (integers := ids.cast(kind)).cast(ids.type).equals(ids):
                return list(pc.min_max(integers).as_py().values())
    return []


def find_twins(workers: Workers, spills: Sequence[Spill]) -> list[str]:
    """Return ids that spell one number in different ways, if there are any."""
    groups = in_groups(spills, len, per_task(sum(map(len, spills))))
    deal = partial(_deal_numbers, workers.scratch / "twins", len(groups))
    dealt = workers.each("comparing ids", deal, list(enumerate(groups)))
    found = list(workers.each("comparing ids", _twins, list(zip(*dealt, strict=True))))
    workers.scratch.remove("twins")
    return next(filter(None, found), [])


def _deal_numbers(folder: Folder, count: int, group: tuple[int, list[Spill]]) -> list[Spill]:
    """Twins go to the same task."""
    plain = plainly(ids := read_all(group[1]))
    ids, plain = (some.filter(are_plain(plain)) for some in (ids, plain))
    tasks = hashes(plain) % np.uint64(count)
    parts = np.split(tasks.argsort(kind="stable"), np.sort(tasks).searchsorted(range(1, count)))
    return spill_groups(folder, str(group[0]), [ids.take(rows) for rows in parts])


def _twins(spills: Sequence[Spill]) -> list[str]:
    return spelling.twins(read_all(spills))
