"""The formulas of `sizes` that need only counts, and so serve before ingest, without torch."""

from transgnn.config.spec import LayerSpec, ModelSpec, RunSpec
from transgnn.loader.reach import Reach, reach

NODE_BYTES = 40  # in a worker's host memory, for each node that it lists as an example


def summing_cost(model: ModelSpec, width_in: int, size: Reach, heads: int) -> tuple[int, int]:
    if size.sources > 4 * size.targets and heads * width_in <= 8 * model.hidden:
        return 2 * size.targets * heads * width_in, heads
    return 2 * (size.sources + size.targets) * model.hidden, heads


def state_tables(spec: RunSpec) -> int:
    """A pass reads the states and their projection, and writes the next states."""
    tables = 3 + (spec.model.heads - 1) * (spec.model.last_heads == "mean")
    return tables + sum(x.stored for x in spec.layers) + max(x.needs.tables for x in spec.layers)


def feature_copies(spec: RunSpec, gathered: int) -> int:
    """Return what a step holds of features that take `gathered` bytes."""
    return gathered * (3 + 2 * bool(spec.model.input_dropout)) // 2


def layers_of_step(
    spec: RunSpec, nodes: int, edges: int, width: int, seeds: int, degree: float
) -> list[tuple[LayerSpec, int, Reach]]:
    """Return each layer with the width of its input and its reach, the last layer first."""
    found = []
    for at, (layer, size) in enumerate(reach(spec, nodes, seeds, degree), 1):
        if layer.is_ragged:  # no row is read twice
            size = size._replace(entries=min(size.entries, edges + size.targets))
        found.append((layer, width if at == len(spec.layers) else spec.model.hidden, size))
    return found


def step_bytes(
    spec: RunSpec,
    layers: list[tuple[LayerSpec, int, Reach]],
    costs: list[tuple[int, int]],
    branch_cost: int = 0,
    value_bytes: int = 4,
) -> int:
    """Return a step's bytes apart from the features. `costs` are what each `Layer.cost` says.

    The factors count the tensors that the layers keep for the backward pass. A test holds the sum
    near a measured peak.
    """
    model, hidden = spec.model, spec.model.hidden
    values = listed = weights = 0
    for (layer, width_in, size), (own, heads) in zip(layers, costs, strict=True):
        values += own + hidden * (
            size.targets * (3 + model.residual) + layer.stored * size.entries * 3
        )
        listed += size.entries * (20 + 20 * heads)
        weights += 3 * width_in * hidden
    if spec.branch:
        values += hidden * branch_cost
        weights += (layers[-1][1] + hidden) * hidden
    passes = 2 if spec.train.consistency else 1
    return passes * (values * value_bytes + listed) + 24 * weights
