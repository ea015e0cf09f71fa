"""Number the sets of edge types that join pairs of nodes."""

from collections.abc import Iterable, Sequence

import numpy as np

from transgnn.errors import InputError
from transgnn.kernels.hashing import mix

MAX_RELATIONS = 2**15 - 1


class Relations:
    """A set of one has that type's number, and the others follow as they are met."""

    def __init__(self, num_types: int) -> None:
        self._numbers: dict[tuple[int, ...], int] = {(kind,): kind for kind in range(num_types)}

    @property
    def sets(self) -> list[tuple[int, ...]]:
        return list(self._numbers)

    def take_in(self, sets: Iterable[Sequence[int]]) -> np.ndarray:
        """Return their numbers."""
        found = [self._numbers.setdefault(tuple(members), len(self._numbers)) for members in sets]
        if len(self._numbers) > MAX_RELATIONS:
            raise InputError(
                f"pairs of nodes are joined by more than {MAX_RELATIONS:,} different sets of edge "
                "types.\nMerge some types."
            )
        return np.array(found, np.int16)

    def numbers(self, types: np.ndarray, is_new: np.ndarray) -> np.ndarray:
        """Return the number of each pair's set. Its sorted `types` begin where `is_new`."""
        distinct = is_new | changes(types)
        types, starts = types[distinct], np.flatnonzero(is_new[distinct])
        stops, found = np.append(starts[1:], len(types)), types[starts]
        several = np.flatnonzero(stops - starts > 1)
        wide = types.astype(np.int64) + 1
        marks = np.add.reduceat((mix(wide) << 20) + mix(-wide), starts)[several]
        _, firsts, which = np.unique(marks, return_index=True, return_inverse=True)
        met, numbers = np.argsort(firsts), np.zeros(len(firsts), np.int16)
        numbers[met] = self.take_in(
            types[starts[x] : stops[x]].tolist() for x in several[firsts[met]]
        )
        found[several] = numbers[which]
        return found


def changes(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], values[1:] != values[:-1]])
