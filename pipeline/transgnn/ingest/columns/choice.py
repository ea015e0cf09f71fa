"""Decide what kind of feature each column is, or why it is none."""

import re
from collections.abc import Iterator
from functools import cache

import pyarrow as pa

from transgnn.config.data import Nodes
from transgnn.config.registry import COLUMNS, load
from transgnn.errors import InputError
from transgnn.graph.columns import EMPTY, FeatureColumn
from transgnn.ingest.columns.stats import ColumnStats
from transgnn.ingest.columns.transform import LIKE_AN_ID, ColumnTransform
from transgnn.ingest.read.conventions import declared_kind, is_string, plain_name
from transgnn.kernels.strings import hashes

MAX_FEATURES = 2**17
ID_WORDS = {"id", "uuid", "guid", "key", "code", "zip", "zipcode", "postcode"}
CODE_WORDS = {"phone", "telephone", "tel", "mobile", "fax", "number", "no", "nr", "isbn", "ean"}
SPLIT_WORDS = {"split", "splits", "fold", "partition", "subset", "mask"}
PARTS = ("train", "training", "val", "valid", "validation", "test", "testing")
LIKE_A_SPLIT = "like a split"

_load = cache(load)  # a table may have a hundred thousand columns


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", plain_name(name)).lower())


def may_be_id(name: str) -> bool:
    """Tell from the name whether whole numbers in a column are names rather than amounts."""
    return bool(ID_WORDS & set(words_of(name)[-1:])) or is_string(name)


def new_stats(name: str) -> ColumnStats:
    return ColumnStats(may_be_id(name), may_be_code=bool(CODE_WORDS & set(words_of(name)[-1:])))


def check_width(width: int) -> None:
    if width > MAX_FEATURES:
        raise InputError(
            f"the nodes have {width:,} features, but the most is {MAX_FEATURES:,}.\n"
            "Choose columns with data.nodes.features, or reduce their dimension first."
        )


def transform_class(kind: str) -> type[ColumnTransform]:
    """The flags are no kind of the user's, and have none of the traits."""
    return _load(COLUMNS[kind].path) if kind in COLUMNS else ColumnTransform


def choose(name: str, stats: ColumnStats, given: str | None, nodes: Nodes) -> ColumnTransform | str:
    """Return the transform before any fit, or why the column is left out. `given` is the user's."""
    kind, column = given or declared_kind(name), FeatureColumn(name=name, kind=EMPTY, width=0)

    def made(kind: str) -> ColumnTransform:
        return transform_class(kind)(column, stats, nodes)

    def suited(form_of: str | None) -> Iterator[str]:
        return (x for x in reversed(COLUMNS) if COLUMNS[x].form_of == form_of and made(x).suits())

    if not (stats.present or stats.sparse_width):
        return "empty"
    if kind == "skip":
        return "skipped"
    if not kind:
        kind, asked = next(suited(None)), nodes.features is not None  # asked: used if readable
        if reason := _unusable(name, stats, asked) or (not asked and made(kind).objection()):
            return reason
    column.kind = next(suited(kind), kind)
    column.width = made(column.kind).width()
    return made(column.kind)


def _unusable(name: str, stats: ColumnStats, asked: bool) -> str | None:
    if stats.holds == "maps":
        return None
    if 2 * stats.unreadable > stats.present:
        return "neither numbers nor text"
    if not asked and _is_split(name, stats):
        return LIKE_A_SPLIT
    if not asked and stats.holds_codes:
        return LIKE_AN_ID
    return "constant" if not asked and stats.holds == "strings" and stats.distinct == 1 else None


def _is_split(name: str, stats: ColumnStats) -> bool:
    spellings = [spell(part) for part in PARTS for spell in (str, str.title, str.upper)]
    if len(stats.lowest) and set(stats.lowest.tolist()) <= set(
        hashes(pa.array(spellings)).tolist()
    ):
        return True
    return bool(SPLIT_WORDS & set(words_of(name)[-1:])) and not stats.has_fractions
