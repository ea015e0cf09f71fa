"""The simple methods on one excerpt of a graph: fitted, stored and asked together."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy import ndarray
from safetensors.numpy import load_file, save

from transgnn.baselines.labels.excerpt import excerpt, most_nodes
from transgnn.baselines.labels.linear import Linear
from transgnn.baselines.labels.method import Fitted, Method, Setting
from transgnn.baselines.labels.propagation import LabelPropagation
from transgnn.baselines.labels.targets import Targets
from transgnn.baselines.labels.trees import Trees
from transgnn.config.spec import RunSpec
from transgnn.graph.examples import Examples
from transgnn.graph.split import Split, blanked
from transgnn.graph.store import Graph
from transgnn.storage.folder import Folder
from transgnn.tasks.edges import some_of

METHODS: dict[str, type[Method]] = {
    "trees": Trees,
    "linear": Linear,
    "label_propagation": LabelPropagation,
}
FITTED = "methods.safetensors"
SHARES = {Split.TRAIN: 0.5, Split.VAL: 0.25, Split.TEST: 0.25}  # of a large graph's sample


class Panel:
    def __init__(
        self, graph: Graph, around: ndarray | None, targets: Targets, known: ndarray | int
    ) -> None:
        """`known` has the labels that may be read, or is the seed of the graph's own split."""
        graph, part = graph.by_rows, excerpt(graph, around)
        if isinstance(known, int):
            labels = blanked(
                graph.labels[part.nodes], graph.split(known)[part.nodes] != Split.TRAIN
            )
        else:
            labels = known[part.nodes]
        self.setting = Setting(part, labels, targets, graph.facts)
        self.places = part.places

    def fit(self, names: Sequence[str], train: Examples, val: Examples) -> dict[str, Fitted]:
        parts = [Examples(self.places(x.items), x.labels) for x in (train, val)]
        found = {name: METHODS[name](self.setting).fit(*parts) for name in names}
        return {name: fitted for name, fitted in found.items() if fitted is not None}

    def outputs(self, fitted: Mapping[str, Fitted], nodes: ndarray) -> dict[str, ndarray]:
        places = self.places(nodes)
        return {name: METHODS[name](self.setting).outputs(x, places) for name, x in fitted.items()}


def sample(spec: RunSpec, graph: Graph, outputs: int) -> tuple[list[Examples], ndarray | None]:
    """Return each part's examples that the methods get, and their nodes unless the graph fits."""
    parts = [graph.by_rows.examples(part, spec.seed) for part in SHARES]
    if (most := most_nodes(graph, outputs, spec.memory)) is None:
        return parts, None
    sizes = [int(most * share) for share in SHARES.values()]
    parts = [x[some_of(size, len(x))] for x, size in zip(parts, sizes, strict=True)]
    return parts, np.concatenate([[0], *(x.items for x in parts)])


def write_fitted(fitted: Mapping[str, Fitted], folder: Folder) -> None:
    arrays = {f"{name}/{key}": x for name in fitted for key, x in fitted[name].items()}
    folder.write_bytes(FITTED, save({key: np.ascontiguousarray(x) for key, x in arrays.items()}))


def read_fitted(names: Sequence[str], folder: Folder) -> dict[str, Fitted]:
    fitted: dict[str, Fitted] = {name: {} for name in names}
    for key, array in load_file(folder.local(FITTED)).items() if names else ():
        name, _, part = key.partition("/")
        fitted.get(name, {})[part] = array
    return fitted
