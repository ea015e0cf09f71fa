"""What a task learns from, or is scored on."""

from dataclasses import dataclass

from numpy import ndarray


@dataclass(frozen=True)
class Examples:
    items: ndarray  # nodes, or what a level on events numbers
    labels: ndarray  # a row for each

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: ndarray) -> "Examples":
        return Examples(self.items[rows], self.labels[rows])
