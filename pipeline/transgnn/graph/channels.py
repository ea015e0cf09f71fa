"""What a history adds up of each event. The store's facts settle it, so a model can be shaped."""

from dataclasses import dataclass

from transgnn.graph.events import EventFacts

MAX_TYPES, MAX_NUMBERS = 8, 4


@dataclass(frozen=True)
class Channels:
    types: int  # of edges that are counted apart
    numbers: list[int]  # the features whose means are kept
    of_edges: int  # the width of `label_codes`, where the events' labels are inputs
    of_nodes: int  # likewise for `data.labels`

    @staticmethod
    def of(facts: EventFacts) -> "Channels":
        numbers, start = [], 0
        for column in facts.columns:
            numbers += [start] * (column.kind == "number")
            start += column.width
        codes = (1 + len(facts.past.codes)) * (facts.delay is not None)
        types = min(len(facts.types), MAX_TYPES) * (len(facts.types) > 1)
        on_edges = facts.ends == 2
        return Channels(types, numbers[:MAX_NUMBERS], codes * on_edges, codes * (not on_edges))

    @property
    def plain(self) -> int:
        """Return the width of the sums without labels. The first counts the events sent."""
        return 1 + self.types + len(self.numbers)


def bytes_per_event(facts: EventFacts) -> int:
    """Of the store's lists at both ends, and the histories or the windows."""
    if facts.windows:
        return 2 * 16 + 14 + 8 * max((len(x.channels) for x in facts.windows.links), default=0)
    own = Channels.of(facts)
    return 2 * (16 + 12 + 2 * 8 * (2 + own.plain + 2 * own.of_edges)) + 4 * own.of_edges + 2
