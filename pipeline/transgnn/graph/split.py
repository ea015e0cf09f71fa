"""Which nodes train, validate and test."""

from enum import IntEnum

import numpy as np

VALUE_RANGES = 10  # of equal size, which stand in for classes where the labels are numbers


class Split(IntEnum):
    NONE = 0
    TRAIN = 1
    VAL = 2
    TEST = 3


def is_labelled(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind == "f":
        return ~np.isnan(labels) if labels.ndim == 1 else ~np.isnan(labels).all(1)
    return (labels if labels.ndim == 1 else labels[:, 0]) >= 0


def blanked(labels: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Return a copy in which those rows have no label."""
    labels = np.array(labels)
    labels[where] = np.nan if labels.dtype.kind == "f" else -1
    return labels


def labelled_nodes(labels: np.ndarray, split: np.ndarray, part: Split) -> np.ndarray:
    return np.flatnonzero((split == part) & is_labelled(labels))


def stratified_split(labels: np.ndarray, seed: int) -> np.ndarray:
    """Split the labelled nodes 60/20/20, evenly within each class or range of values.

    Nodes are lined up by label, in random order within one, and dealt out in turn. The first of
    each class trains, so that no class is unknown to the model.
    """
    nodes = np.random.default_rng(seed).permutation(np.flatnonzero(is_labelled(labels)))
    turns = np.array([Split.TRAIN, Split.VAL, Split.TRAIN, Split.TEST, Split.TRAIN], np.int8)
    if labels.ndim == 1:
        strata = labels[nodes]
        if labels.dtype.kind == "f":
            strata = strata.argsort(kind="stable").argsort() * VALUE_RANGES // len(nodes)
        nodes = nodes[np.argsort(strata, kind="stable")]
    split = np.zeros(len(labels), np.int8)
    split[nodes] = np.resize(turns, len(nodes))
    if labels.ndim == 1 and labels.dtype.kind == "i":
        split[nodes[np.flatnonzero(np.diff(labels[nodes])) + 1]] = Split.TRAIN
    return split
