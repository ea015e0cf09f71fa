"""Turn the label column into the array that a task learns from."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.errors import InputError
from transgnn.ingest.columns.extremes import Extremes
from transgnn.ingest.columns.numbers import MISSING, Notation, is_numeric, read_numbers
from transgnn.ingest.columns.stats import ColumnStats
from transgnn.ingest.columns.tokens import as_lists
from transgnn.ingest.nodes.lots import Column
from transgnn.ingest.notes import warn_of
from transgnn.ingest.problems import any_reported
from transgnn.ingest.read.cells import Cells, Faults, as_text, is_list, listed
from transgnn.monitor.progress import warn

MAX_CLASSES, MAX_COUNTED = 10_000, 1_000_000
FAR_LABEL = 10  # ranges of all the others
MAX_LABEL_BYTES = 2**32  # of a multilabel matrix, which training holds in memory
FLAGS = ("0", "1", "0.0", "1.0", "0.", "1.", "false", "true", "False", "True")


@dataclass(frozen=True)
class Labels:
    encode: Callable[[Cells], np.ndarray]  # gives an entry or a row for each cell, in any task
    absent: np.ndarray  # that of an unlabelled node
    classes: list[Any]
    type: pa.DataType


def regression_labels(
    column: Column, notation: Notation, log_scale: bool, faults: Faults
) -> Labels:
    def checked() -> Iterator[Extremes]:
        for own, extremes in column.each(partial(_check_amounts, notation, log_scale, len(column))):
            faults.merge(own)
            yield extremes

    usual = Extremes.joined(checked())
    faults.refuse()
    if not any_reported() and (limits := usual.limits(0, FAR_LABEL)):
        notes = Faults(faults.locate)
        for own in column.each(partial(_note_far, notation, log_scale, *limits)):
            notes.merge(own)
        warn_of(notes)
    return Labels(partial(_amounts, notation), np.array(np.nan), [], pa.float64())


def _amounts(notation: Notation, cells: Cells, faults: Faults | None = None) -> np.ndarray:
    cure = "Correct it, or set task.kind=classification if the labels are classes."
    return read_numbers(cells.trimmed(), notation, faults or Faults(), cure)


def _check_amounts(
    notation: Notation, log_scale: bool, rows: int, cells: Cells
) -> tuple[Faults, Extremes]:
    values = _amounts(notation, cells := cells.trimmed(), faults := Faults())
    if log_scale:
        faults.note(cells, values < 0, "which is negative", "Set task.log_scale=false.")
        values = np.log1p(np.abs(values))
    return faults, Extremes.of(values[:, None], values[:, None], rows)


def _note_far(notation: Notation, log_scale: bool, low: float, high: float, cells: Cells) -> Faults:
    values, notes = _amounts(notation, cells), Faults()
    values = np.log1p(values) if log_scale else values
    problem = "which lies so far from the other labels that it decides the loss and the scores"
    cure = "Correct it, or leave the cell empty."
    notes.note(cells.trimmed(), (values < low) | (values > high), problem, cure)
    return notes


def class_labels(column: Column, known: pa.Array | None) -> Labels:
    """`known` are the classes of a trained model, which then are the only ones."""
    met = _Met()
    for distinct in column.each(_distinct_classes):
        met.add(distinct)
    classes = met.classes(column.name, known)
    return Labels(classes.codes, np.array(-1, np.int32), *classes.shown())


def _distinct_classes(cells: Cells) -> pa.Array:
    if is_list(cells.values.type):
        raise InputError(
            f'column "{cells.name}" holds lists, but a node has one class in classification.\n'
            "Set task.kind=multilabel."
        )
    return _comparable(cells).unique()


def multilabel_labels(column: Column, known: pa.Array | None, faults: Faults) -> Labels:
    met, lengths, are_flags = _Met(), set[int](), True
    for own, distinct, own_lengths, own_are_flags in column.each(_survey_lists):
        faults.merge(own)
        met.add(distinct)
        lengths, are_flags = lengths | own_lengths, are_flags and own_are_flags
    faults.refuse()
    if width := _flag_width(column.name, lengths) if are_flags else 0:
        classes = _Classes(pa.array(range(width), pa.int64()), None)
        _check_classes(column.name, classes.values)
        if known is not None and len(known) != width:
            raise InputError(
                f'column "{column.name}" has {width:,} flags, but the model has '
                f"{len(known):,} classes.\nGive one for each, or remove the column."
            )
    else:
        classes = met.classes(column.name, known)
    if len(column) * (count := len(classes.values)) > MAX_LABEL_BYTES:
        raise InputError(
            f'column "{column.name}" has {count:,} classes for {len(column):,} nodes, '
            f"but their product may be {MAX_LABEL_BYTES:,} at most.\nKeep the commonest classes."
        )
    return Labels(classes.flags, np.full(count, -1, np.int8), *classes.shown())


def _items(cells: Cells, faults: Faults) -> tuple[Cells, np.ndarray]:
    """Return the items of all lists, and each cell's number of them or -1."""
    lists = as_lists(cells := cells.trimmed(), faults)
    lengths = pc.list_value_length(lists).fill_null(-1).to_numpy()
    return replace(cells, values=lists.flatten(), from_text=False), lengths


def _survey_lists(cells: Cells) -> tuple[Faults, pa.Array, set[int], bool]:
    items, lengths = _items(cells, faults := Faults())
    found = set(np.unique(lengths[lengths > 0]).tolist())
    return faults, _comparable(items).unique(), found, not _as_flags(items).null_count


def _as_flags(items: Cells) -> pa.Array:
    """Return even numbers for no, odd ones for yes, and null for other items."""
    return pc.index_in(as_text(items, "a class"), pa.array(FLAGS))


def _flag_width(name: str, lengths: set[int]) -> int:
    """Return the one length of lists that hold only 0 and 1, or 0 if those are classes."""
    if max(lengths, default=0) < 2 or lengths == {1, 2}:
        return 0
    if len(lengths) > 1:
        raise InputError(
            f'column "{name}" holds 0/1 vectors of {min(lengths)} to {max(lengths)} '
            "entries.\nGive each an entry for every class."
        )
    return max(lengths)


def _comparable(cells: Cells) -> pa.Array:
    values = cells.trimmed().values
    if pa.types.is_floating(values.type):
        values = values.cast(pa.float64())
        values = pc.if_else(pc.is_nan(values), None, values)
    elif pa.types.is_decimal(values.type) or not is_numeric(values.type):
        values = as_text(replace(cells, values=values), "a class")
    return values if values.null_count < len(values) else pa.nulls(len(values))


@dataclass(frozen=True)
class _Classes:
    values: pa.Array
    kind: pa.DataType | None  # in which the cells are compared; None if they are flags
    as_text: bool = False  # they are then compared as text

    def shown(self) -> tuple[list[Any], pa.DataType]:
        return self.values.to_pylist(), self.values.type

    def codes(self, cells: Cells) -> np.ndarray:
        """Return each cell's class, or -1."""
        sides = _comparable(cells).cast(self.kind), self.values
        found = pc.index_in(*(x.cast(pa.string()) if self.as_text else x for x in sides))
        return found.fill_null(-1).to_numpy().astype(np.int32)

    def flags(self, cells: Cells) -> np.ndarray:
        items, lengths = _items(cells, Faults())
        values = np.zeros((len(lengths), len(self.values)), np.int8)
        if self.kind is None:
            values[lengths > 0] = (_as_flags(items).to_numpy() % 2).reshape(-1, len(self.values))
        else:
            rows, codes = np.arange(len(lengths)).repeat(lengths.clip(0)), self.codes(items)
            values[rows[codes >= 0], codes[codes >= 0]] = 1
        values[lengths < 0] = -1
        return values


class _Met:
    """The distinct values of a column, whose files may differ in their types."""

    def __init__(self) -> None:
        self.by_type: dict[pa.DataType, pa.Array] = {}

    def add(self, distinct: pa.Array) -> None:
        before = self.by_type.get(distinct.type, distinct[:0])
        if not pa.types.is_null(distinct.type) and len(before) <= MAX_COUNTED:
            self.by_type[distinct.type] = pa.concat_arrays([before, distinct.drop_null()]).unique()

    def classes(self, name: str, known: pa.Array | None) -> _Classes:
        kinds = set(self.by_type)
        if len(kinds) > 1 and all(map(pa.types.is_integer, kinds)):
            kinds = {pa.int64()}
        kind = kinds.pop() if len(kinds) == 1 else pa.string()
        found = (
            pa.chunked_array([x.cast(kind) for x in self.by_type.values()], kind).unique().sort()
        )
        if known is None:
            _check_classes(name, found)
        else:
            texts, names = (set(x.cast(pa.string()).to_pylist()) for x in (found, known))
            if new := sorted(texts - names):
                warn(f'column "{name}": the model has no class {listed(new)}, so it is ignored')
        classes = _Classes(found if known is None else known, kind, known is not None)
        _warn_of_lookalikes(name, classes.values.to_pylist())
        return classes


def _check_classes(name: str, classes: pa.Array) -> None:
    if len(classes) < 2:
        held = f"only the class {listed(classes.to_pylist())}" if len(classes) else "no label"
        raise InputError(
            f'column "{name}" holds {held}, but at least 2 classes are needed.\n'
            "Label more nodes, or set data.nodes.label to another column."
        )
    if len(classes) > MAX_CLASSES:
        stats = ColumnStats()
        stats.add(Cells(name, classes, np.arange(len(classes))))
        count = f"more than {MAX_COUNTED:,}" if len(classes) > MAX_COUNTED else f"{len(classes):,}"
        raise InputError(
            f'column "{name}" has {count} classes, but the most is {MAX_CLASSES:,}.\n'
            + (
                "They are numbers: to predict a quantity, set task.kind=regression."
                if stats.is_numeric
                else "Merge rare classes, or set data.nodes.label to another column."
            )
        )


def _warn_of_lookalikes(name: str, classes: list[Any]) -> None:
    alike: dict[str, list[str]] = {}
    for value in map(str, classes):
        plain = unicodedata.normalize("NFKC", value).casefold().removesuffix(".0").rstrip(". ")
        alike.setdefault(plain, []).append(value)
    if twins := next((group for group in alike.values() if len(group) > 1), None):
        warn(f'column "{name}": {listed(twins)} are different classes, since they are spelled so')
    marks = [*filter(None, MISSING), "?"]
    # Beside classes that count from 0, PyG and others mark unlabelled nodes by -1 or -100.
    negatives = [key for key in alike if key.startswith("-") and key[1:].isdecimal()]
    marks += negatives if len(negatives) == 1 and {"0", "1"} <= alike.keys() else []
    if blanks := [value for key in marks for value in alike.get(key, [])]:
        warn(
            f'column "{name}": {listed(blanks)} is a class. If it means unlabelled, leave those '
            "cells empty."
        )
