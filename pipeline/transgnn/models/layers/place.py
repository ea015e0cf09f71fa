"""What a layer is built from."""

from dataclasses import dataclass

from transgnn.config.spec import LayerSpec, ModelSpec, RunSpec
from transgnn.graph.prepared import Prepared
from transgnn.graph.store import GraphFacts


@dataclass(frozen=True)
class InputDims:
    """What a model's form takes from its graph."""

    features: int
    encodings: dict[str, int]  # the width of each
    graph: GraphFacts  # for its edge types and weights

    @staticmethod
    def of(prepared: Prepared, spec: RunSpec) -> "InputDims":
        prepared = prepared.by_rows
        widths = {kind: prepared.array(kind, "values").shape[1] for kind in spec.encodings}
        return InputDims(prepared.features.shape[1], widths, prepared.graph.facts)


@dataclass(frozen=True)
class Place:
    """One position in the stack."""

    spec: RunSpec
    dims: InputDims
    depth: int

    @property
    def layer(self) -> LayerSpec:
        return self.spec.layers[self.depth]

    @property
    def model(self) -> ModelSpec:
        return self.spec.model

    @property
    def width_in(self) -> int:
        return self.model.hidden if self.depth else self.dims.features

    @property
    def dropout(self) -> float:
        """On the layer's input."""
        return self.model.dropout if self.depth else self.model.input_dropout
