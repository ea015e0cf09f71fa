"""Hold float64 values in half the room where that loses no bit."""

from dataclasses import dataclass

import numpy as np

POWERS = 10.0 ** np.arange(10)
SAMPLE_ROWS = 64
EXACT = 2**24  # float32 holds every whole number up to here


@dataclass(frozen=True)
class Packed:
    """A matrix: `values / scale`. So -1.756 is held as the float32 -1756."""

    values: np.ndarray  # [rows, width]
    scale: np.ndarray | None = None  # [width]

    def unpacked(self) -> np.ndarray:
        if self.scale is None:
            return self.values
        return np.divide(self.values, self.scale, dtype=np.float64)

    def column(self, at: int) -> np.ndarray:
        return self.select(np.array([at])).unpacked()[:, 0]

    def select(self, columns: np.ndarray) -> "Packed":
        if np.array_equal(columns, np.arange(self.values.shape[1])):
            return self
        scale = None if self.scale is None else self.scale[columns]
        return Packed(self.values.take(columns, 1), scale)


def pack(values: np.ndarray) -> Packed:
    """The first rows tell how many decimals a column has, or else it gets as many as fit."""
    with np.errstate(all="ignore"):
        sample = values[:SAMPLE_ROWS]
        fits = np.array([_tried(sample, power)[1] for power in POWERS])
        if not fits.any(axis=0).all():
            return Packed(values)
        scale = POWERS[fits.argmax(axis=0)]
        narrow, are_exact = _tried(values, scale)
        if not are_exact.all():
            others = values[:, ~are_exact]
            room = EXACT / np.fmax.reduce(np.abs(others))
            scale[~are_exact] = POWERS[(POWERS.searchsorted(room) - 1).clip(0)]
            narrow[:, ~are_exact], are_exact = _tried(others, scale[~are_exact])
    return Packed(narrow, scale) if are_exact.all() else Packed(values)


def _tried(values: np.ndarray, scale: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Return them as float32, and for each column whether they come back."""
    wide = values * scale
    narrow = wide.astype(np.float32)
    wide[...] = narrow
    wide /= scale
    if not (are_exact := (same := wide == values).all(axis=0)).all():
        are_exact = (same | np.isnan(values)).all(axis=0)
    return narrow, are_exact


def side_by_side(parts: list[tuple[Packed, list[int]]], rows: int) -> Packed:
    """Return one matrix of some, each of which comes with its columns' places in it."""
    parts = [(part, places) for part, places in parts if places]
    if len(parts) == 1 and parts[0][1] == sorted(parts[0][1]):
        return parts[0][0]
    width = sum(len(places) for _, places in parts)
    kind = np.result_type(np.float32, *(part.values for part, _ in parts))
    values, scale = np.empty((rows, width), kind), np.ones(width)
    for part, places in parts:
        values[:, places], scale[places] = part.values, 1 if part.scale is None else part.scale
    return Packed(values, scale)
