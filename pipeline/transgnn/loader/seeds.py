"""The nodes that a batch is for, with what a step learns from them."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Seeds:
    nodes: Tensor  # int32: those whose outputs are wanted
    key: Tensor  # all draws follow from it
    labels: Tensor | None = None  # as the task's loss takes them, a row for each example
    # Of each example, and then of each node without one. Over all workers, either adds up to 1.
    weights: Tensor | None = None
    index: Tensor | None = None  # the nodes that make the examples; by default the first ones
    exclude: Tensor | None = None  # sorted `pair_keys` of nodes that must not read each other
    hidden: Tensor | None = None  # sorted: the nodes whose labels no layer may read
    types: Tensor | None = None  # of the edges that are the examples, if their scores have one
    # With events, all that a node reads comes before its `time`.
    time: Tensor | None = None  # float64, of each of `nodes`
    ends: Tensor | None = None  # [examples, 1 or 2]: their places in `nodes`
    rows: Tensor | None = None  # of the edges that are the examples, whose features they read
