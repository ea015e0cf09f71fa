"""What a store knows of the database that it was made from. A model takes it to any other."""

from pydantic import BaseModel


class Link(BaseModel):
    """A foreign key: an edge type from a child's row to its parent's."""

    name: str
    child: str
    parent: str
    is_timed: bool = False  # the parent's rows get windows over it
    # The child's numbers that are summed into the parent's own columns, beside a count.
    summed: list[str] | None = None
    looked_up: list[str] = []  # the parent's columns that a labelled child has as its own


class SchemaTable(BaseModel):
    name: str
    time: str | None  # its column
    inherits: list[str]  # the tables from which its rows take a time, where they have none
    borrowed: dict[str, str] = {}  # for each column that is made from another table, that table


class Schema(BaseModel):
    tables: list[SchemaTable]  # in the order of the node types
    links: list[Link]


class Channel(BaseModel):
    """A number that each of a link's children adds to its parent's windows."""

    feature: int
    table: int  # that it tells of
    via: str | None = None  # the link to another parent of the child, whose feature it is
    unit: float | None = None  # if it is summed as the user gave it, and not averaged as stored


class Windowed(BaseModel):
    link: str
    child: int
    parent: int
    channels: list[Channel]  # those that are averaged come first

    @property
    def means(self) -> int:
        return sum(channel.unit is None for channel in self.channels)


class Asked(BaseModel):
    """A table with labels. An example reads its dates' ages, its windows and its parents'."""

    table: int
    dates: list[int]  # features
    parents: dict[str, int]  # by link


class Windows(BaseModel):
    spans: list[float]  # in the times' unit
    links: list[Windowed]
    asked: list[Asked]

    def into(self, table: int) -> list[Windowed]:
        return [link for link in self.links if link.parent == table]

    def sources(self, table: int) -> list[int]:
        """Return, for each value of a table's aggregates, the table that it tells of."""
        count = len(self.spans) + len(LATEST)
        return [
            source
            for x in self.into(table)
            for source in [x.child] * 2 + [x.child, *(c.table for c in x.channels)] * count
        ]

    def example_sources(self) -> list[int]:
        found = []
        for asked in self.asked:
            found += [asked.table] * len(asked.dates)
            for table in (asked.table, *asked.parents.values()):
                found += self.sources(table)
        return found


LATEST = (1, 4, 16, 2**40)  # windows of so many rows, beside those of so much time
