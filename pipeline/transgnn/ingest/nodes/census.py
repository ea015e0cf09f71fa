"""Gather the ids of the tables and the edges, and number them by type and then by id."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

import pyarrow as pa

from transgnn.ingest.nodes.id_index import Numbered, index_ids
from transgnn.ingest.nodes.id_sorting import IdOrder, sort_ids
from transgnn.ingest.nodes.id_survey import IdSurvey, find_twins, survey_ids
from transgnn.ingest.nodes.ids import check_count, common_type
from transgnn.ingest.nodes.spelling import NULLS
from transgnn.ingest.nodes.spills import Spill, spill_ids
from transgnn.ingest.nodes.types import FLOATS, PLAIN, TEXT, NodeTypes
from transgnn.ingest.read.cells import listed
from transgnn.ingest.workers import Workers
from transgnn.monitor.progress import warn
from transgnn.storage.folder import Folder

IDS = "ids"  # in scratch


@dataclass
class TypeIds:
    given: list[Spill] = field(default_factory=list)  # as they are written, with repeats
    id_types: set[pa.DataType] = field(default_factory=set)
    survey: IdSurvey = field(default_factory=IdSurvey)
    if_words: dict[str, None] = field(default_factory=dict)  # such as NULL: nodes only among words
    ordered: list[Spill] | None = None  # distinct; None until they are sorted

    @property
    def form(self) -> pa.DataType:
        return self.survey.form(common_type(self.id_types))

    def __len__(self) -> int:
        return sum(map(len, self.ordered or ()))


class Census:
    def __init__(self, workers: Workers, arrange: Callable[[NodeTypes], list[int]]) -> None:
        """`arrange` returns the kinds in the order of their nodes."""
        self.workers, self.types, self._arrange = workers, NodeTypes(), arrange
        self.ids: dict[int, TypeIds] = defaultdict(TypeIds)
        self.files: set[str] = set()  # of all node tables
        self.ends: set[tuple[str, str]] = set()  # the file and column of each end of the edges
        self._has_rounded, self._turns = False, count()

    def __len__(self) -> int:
        return sum(map(len, self.ids.values()))

    def new_folder(self) -> Folder:
        return self.workers.scratch / IDS / str(next(self._turns))

    def add(self, kind: int, spills: Sequence[Spill], is_table: bool = False) -> None:
        """Make nodes of the ids. A type's first table, or else all its ids, decide the spelling."""
        own, types = self.ids[kind], self.types
        if not any(spills):
            return
        found = survey_ids(self.workers, spills, pa.types.is_integer(common_type(own.id_types)))
        own.survey.add(found)
        own.given, own.ordered = [*own.given, *filter(None, spills)], None
        if types.spellings.get(kind) == TEXT:
            return
        self.warn_of_rounded(found.rounded)
        if kind not in types.tables and (
            found.has_words or (is_table and found.has_floats and find_twins(self.workers, spills))
        ):
            types.spellings[kind] = TEXT
        else:
            types.spellings[kind] = PLAIN if own.survey.has_digits else FLOATS

    def add_some(self, kind: int, ids: pa.Array) -> None:
        self.add(kind, [spill_ids(self.new_folder(), "some", ids)])

    def note_digits(self, kind: int) -> None:
        """An edge writes in digits an id of a type that has only floats."""
        if self.types.spellings.get(kind) == FLOATS:
            own, self.types.spellings[kind] = self.ids[kind], PLAIN
            own.survey.has_digits, own.ordered = True, None

    def has_changed(self, kinds: Sequence[int]) -> bool:
        """Tell whether they have ids that are not yet numbered as they should be."""
        return any(self.ids[kind].given and self.ids[kind].ordered is None for kind in kinds)

    def number(self) -> None:
        """Give `types` an index of all ids so far."""
        for kind, own in self.ids.items():
            if own.if_words and self.types.spellings.get(kind) == TEXT:
                words, own.if_words = list(own.if_words), {}
                self.add_some(kind, pa.array(words))
        if not self.has_changed(list(self.ids)):
            return
        numbered, first = [], 0
        for kind in self._arrange(self.types):
            for spill in self._ordered(kind):
                numbered.append(Numbered(kind, spill, first))
                first += len(spill)
        check_count(first)
        self.types.index = index_ids(self.workers, self.new_folder(), numbered)

    def _ordered(self, kind: int) -> list[Spill]:
        if (own := self.ids[kind]).ordered is None:
            respells = self.types.spellings.get(kind) == PLAIN and own.survey.has_floats
            order, sample = IdOrder(own.form, respells), own.survey.sample
            own.ordered = sort_ids(self.workers, self.new_folder(), own.given, order, sample)
        return own.ordered

    def warn_of_rounded(self, found: list[str]) -> None:
        if found and not self._has_rounded:
            self._has_rounded = True
            warn(
                f"ids such as {listed(found)} seem to have been rounded by a spreadsheet, so that "
                "different nodes are one. Export them again as text, with all their digits."
            )

    def warn_of_odd_ids(self, kind: int) -> None:
        own, spelling = self.ids[kind], self.types.spellings.get(kind)
        may_have_twins = spelling != PLAIN and own.survey.has_floats
        if may_have_twins and (found := find_twins(self.workers, own.given)):
            warn(
                f"the ids {listed(found)} are different nodes, since they are spelled so. "
                "If they are one, write whole numbers as digits alone."
            )
        if kind in self.types.tables:
            return
        if found := [x for x in own.survey.nulls if spelling != TEXT or x in NULLS]:
            warn(
                f"the id {listed(found)} is read as a node. If it stands for none, empty those "
                "cells and set data.edges.unknown=drop."
            )
        elif spelling == TEXT and (found := own.survey.strays(len(own))):
            warn(
                f"the id {listed(found)} is read as a node, though the others are numbers. If it "
                "is from a row of totals or a header, remove that row."
            )
