"""Choose the feature columns, and copy their values to disk in the order of the nodes."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from transgnn.config.data import Nodes
from transgnn.errors import InputError, RunError
from transgnn.ingest.cells import Faults, counted, listed
from transgnn.ingest.columns import check_width, looks_like_split
from transgnn.ingest.ids import Numbering
from transgnn.ingest.numbers import Census, Notation, read_numbers, read_vectors
from transgnn.ingest.tables import Tables
from transgnn.progress import say, warn
from transgnn.storage.folder import Folder

CHUNK_VALUES = 2**21


@dataclass(frozen=True)
class Column:
    name: str
    is_vector: bool
    span: slice  # its place among the features


@dataclass(frozen=True)
class GivenFeatures:
    """The features before scaling: float64 [nodes, width] on disk, NaN where empty."""

    scratch: Folder
    name: str
    columns: list[Column]
    shape: tuple[int, int]

    def chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        step = max(CHUNK_VALUES // max(self.shape[1], 1), 1)
        for start in range(0, self.shape[0], step):
            rows = slice(start, min(start + step, self.shape[0]))
            # A new map each time, so that the pages already read leave this process's memory.
            yield rows, self.scratch.array(self.name)[rows].copy()


def choose_features(tables: Tables, censuses: dict[int, Census], nodes: Nodes) -> dict[int, Census]:
    """Return the columns that become features, and say which do not."""
    unusable = [tables.names[at] for at, census in censuses.items() if not census.usable]
    if unusable and nodes.features is not None:
        raise InputError(
            f'{tables}: column "{unusable[0]}" holds neither numbers nor vectors.\n'
            "Remove it from data.nodes.features, or encode it as numbers."
        )
    if unusable:
        say(f"left out of the features, as neither numbers nor vectors: {listed(unusable)}")
    if nodes.split is None and nodes.features is None:
        for name in [tables.names[at] for at in censuses if looks_like_split(tables.names[at])][:1]:
            warn(
                f'column "{name}" is not used as the split, which is drawn at random. '
                f"If it holds train, val and test, set data.nodes.split={name}."
            )
    return {at: census for at, census in censuses.items() if census.usable}


def read_features(
    tables: Tables,
    chosen: dict[int, Census],
    notation: Notation,
    numbering: Numbering,
    scratch: Folder,
) -> GivenFeatures:
    columns, width = [], 0
    for at, census in chosen.items():
        span = slice(width, width + (census.length or 1))
        columns.append(Column(tables.names[at], census.length is not None, span))
        width = span.stop
    check_width(width)
    shape = (len(numbering.ids), width)
    _check_room(scratch, shape[0] * width * 8)

    faults = Faults(tables.place)
    cure = "Correct it, leave the cell empty, or choose other columns with data.nodes.features."
    empty = np.zeros(width, np.int64)
    name = f"given-{len(scratch.names())}"  # each node type has its own
    with scratch.creating(name, shape, np.float64) as given:
        given[np.bincount(numbering.node, minlength=len(given)) == 0] = np.nan
        start = 0
        for batch in tables.select(list(chosen)).batches("reading features") if width else ():
            block = np.empty((len(batch[0].places), width), order="F")
            for column, cells in zip(columns, batch, strict=True):
                if column.is_vector:
                    length = column.span.stop - column.span.start
                    block[:, column.span] = read_vectors(cells, length, faults, cure)
                else:
                    block[:, column.span.start] = read_numbers(cells, notation, faults, cure)
            numbering.scatter(block, given, start)
            empty += np.isnan(block).sum(axis=0)
            start += len(block)
    faults.refuse()
    if empty.any():
        names = [column.name for column in columns if empty[column.span].any()]
        say(f"filled in {counted(int(empty.sum()), 'empty value')} in {listed(names)}")
    return GivenFeatures(scratch, name, columns, shape)


def _check_room(scratch: Folder, needed: int) -> None:
    free = shutil.disk_usage(scratch.url).free
    if needed > free:
        raise RunError(
            f"reading the features needs {needed / 2**30:,.1f} GiB in {scratch}, which has "
            f"{free / 2**30:,.1f} GiB free.\nSet TMPDIR to a folder on a larger disk."
        )
