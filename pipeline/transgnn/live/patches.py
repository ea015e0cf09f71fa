"""Mapped arrays and lists with some rows replaced or added. The originals are never written to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from transgnn.graph.features import Features, SparseFeatures


class Ragged:
    """A list for each node, whose entries have some named values."""

    size: int  # the places that entries have
    names: tuple[str, ...]

    def bounds(self, nodes: ndarray) -> tuple[ndarray, ndarray]:
        raise NotImplementedError

    def entries(self, name: str, places: ndarray) -> ndarray:
        raise NotImplementedError

    def lengths(self, nodes: ndarray) -> ndarray:
        starts, stops = self.bounds(nodes)
        return stops - starts

    def take(self, nodes: ndarray, most: int | None = None) -> "Lists":
        """Return their lists, or up to `most` evenly spaced entries of each."""
        starts, stops = self.bounds(nodes)
        lengths = stops - starts
        counts = lengths if most is None else lengths.clip(max=most)
        ptr = np.concatenate([[0], counts.cumsum()])
        turns = np.arange(ptr[-1]) - ptr[:-1].repeat(counts)
        if most is not None:
            turns = (2 * turns + 1) * lengths.repeat(counts) // (2 * counts.repeat(counts))
        places = starts.repeat(counts) + turns
        return Lists(ptr, {name: self.entries(name, places) for name in self.names})


class Lists(Ragged):
    def __init__(self, ptr: ndarray, columns: Mapping[str, Any]) -> None:
        self.ptr, self.columns, self.size, self.names = ptr, columns, int(ptr[-1]), (*columns,)

    @staticmethod
    def of(owners: ndarray, count: int, columns: Mapping[str, ndarray]) -> "Lists":
        """`owners` are in order."""
        return Lists(np.searchsorted(owners, np.arange(count + 1)), columns)

    def __getitem__(self, name: str) -> ndarray:
        return self.columns[name]

    def owners(self) -> ndarray:
        return np.arange(len(self.ptr) - 1).repeat(np.diff(self.ptr))

    def bounds(self, nodes: ndarray) -> tuple[ndarray, ndarray]:
        return self.ptr[nodes], self.ptr[nodes + 1]

    def entries(self, name: str, places: ndarray) -> ndarray:
        return self.columns[name][places]


def _among(ordered: ndarray, nodes: ndarray) -> tuple[ndarray, ndarray]:
    at = np.searchsorted(ordered, nodes).clip(max=len(ordered) - 1)
    return at, ordered[at] == nodes


class PatchedLists(Ragged):
    """Its own entries have the places after those of `below`."""

    def __init__(self, below: Ragged, nodes: ndarray, own: Lists) -> None:
        self.below, self.nodes, self.own = below, nodes, own
        self.size, self.names = below.size + own.size, below.names

    def bounds(self, nodes: ndarray) -> tuple[ndarray, ndarray]:
        at, is_own = _among(self.nodes, nodes)
        starts, stops = (x + self.below.size for x in self.own.bounds(at))
        starts[~is_own], stops[~is_own] = self.below.bounds(nodes[~is_own])
        return starts, stops

    def entries(self, name: str, places: ndarray) -> ndarray:
        is_own = places >= self.below.size
        own = self.own.entries(name, places[is_own] - self.below.size)
        found = np.empty(places.shape + own.shape[1:], own.dtype)
        found[is_own], found[~is_own] = own, self.below.entries(name, places[~is_own])
        return found


@dataclass(frozen=True)
class PatchedRows:
    below: "ndarray | PatchedRows"
    nodes: ndarray
    own: ndarray

    def __getitem__(self, nodes: ndarray) -> ndarray:
        at, is_own = _among(self.nodes, nodes)
        if is_own.all():
            return self.own[at]
        others = np.where(is_own, nodes.flat[is_own.argmin()], nodes)  # which `below` has
        found = self.below[others].astype(self.own.dtype, copy=False)
        found[is_own] = self.own[at[is_own]]
        return found


Source: TypeAlias = ndarray | PatchedRows | Ragged


def patched(below: Any, nodes: ndarray, own: ndarray | Lists) -> Any:
    """`nodes` are distinct and in order. Every node that `below` lacks must get a row."""
    if not len(nodes):
        return below
    return (
        PatchedLists(below, nodes, own)
        if isinstance(own, Lists)
        else PatchedRows(below, nodes, own)
    )


def changed_nodes(source: Source) -> ndarray:
    if not isinstance(source, PatchedRows | PatchedLists):
        return np.empty(0, np.int64)
    below = changed_nodes(source.below)
    return np.union1d(source.nodes, below) if len(below) else source.nodes


def feature_source(x: Features) -> ndarray | Lists:
    if isinstance(x, SparseFeatures):
        return Lists(x.ptr, {"indices": x.indices, "values": x.values})
    return x


def feature_rows(source: Source, nodes: ndarray, width: int) -> Features:
    if not isinstance(source, Ragged):
        return source[nodes].astype(np.float32, copy=False)
    rows = source.take(nodes)
    return SparseFeatures(rows.ptr, rows["indices"], rows["values"], width)
