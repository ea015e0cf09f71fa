"""Find the rows whose dense values lie far outside what a fit saw."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from transgnn.ingest.columns.bounds import note_far
from transgnn.ingest.columns.dense import GivenFeatures, spans
from transgnn.ingest.columns.packing import Packed
from transgnn.ingest.columns.scaling import Scaling
from transgnn.ingest.columns.transform import DenseTransform
from transgnn.ingest.nodes.lots import Lot
from transgnn.ingest.nodes.shuffle import Arranged, Parcel, Route, arrange
from transgnn.ingest.read.cells import Cells, Faults
from transgnn.ingest.workers import Workers


def note_far_values(
    workers: Workers,
    lots: Sequence[Lot],
    given: GivenFeatures,
    scaling: Scaling,
    transforms: list[DenseTransform],
    notes: Faults,
) -> None:
    has_far = scaling.is_far(given.extremes)
    pairs = zip(transforms, spans([x.column for x in transforms]), strict=True)
    if not (suspects := [(x, place) for x, place in pairs if has_far[:, place].any()]):
        return
    route = Route.of(lots[0].folder / "places", given.shape[0], 1)
    sent = list(workers.each("finding rows", partial(_send_places, route), lots))
    places = arrange(workers, route, lots, sent, np.zeros(1, np.int64))
    for own in given.each(workers, partial(_of_chunk, scaling, suspects, places)):
        notes.merge(own)


def _send_places(route: Route, lot: Lot) -> Parcel:
    return route.send_rows(lot, Packed(lot.places()[:, None]))


def _of_chunk(
    scaling: Scaling,
    suspects: list[tuple[DenseTransform, slice]],
    places: Arranged,
    nodes: range,
    values: np.ndarray,
) -> Faults:
    far, rows, notes = scaling.is_far(values), places[nodes][:, 0], Faults()
    for transform, place in suspects:
        if len(found := np.flatnonzero(far[:, place].any(1))):
            first = values[found, place.start + far[found, place].argmax(1)]
            cells = Cells(transform.column.name, transform.shown(first), rows[found])
            note_far(cells, np.ones(len(found), bool), notes)
    return notes
