"""The stack of layers that turns a batch into embeddings."""

from torch import Tensor, nn

from transgnn.config.registry import load
from transgnn.config.spec import RunSpec
from transgnn.loader.batch import Batch
from transgnn.loader.history import node_width
from transgnn.models.branches.branch import Branch
from transgnn.models.encodings import Encodings
from transgnn.models.events import EventMessages
from transgnn.models.known import KnownLabels
from transgnn.models.layers.conv import Conv
from transgnn.models.layers.layer import GnnLayer, Layer
from transgnn.models.layers.place import InputDims, Place
from transgnn.models.layers.tables import AggregateInput


class Encoder(nn.Module):
    """Encodings, id embeddings and labels join after the first layer, at the states' width."""

    def __init__(self, spec: RunSpec, dims: InputDims) -> None:
        super().__init__()
        self.stack = nn.ModuleList(_layer(Place(spec, dims, at)) for at in range(len(spec.layers)))
        branch = load(spec.branch.path) if spec.branch else None
        left_out = branch.own_encodings if branch else ()
        has_any = dims.encodings.keys() - set(left_out)
        self.encodings = Encodings(dims.encodings, spec.model, left_out) if has_any else None
        self.bypass: Branch | None = branch(spec, dims) if branch else None
        self.known = KnownLabels(dims.graph, spec.model.hidden) if spec.reads_labels else None
        self.history, self.aggregates, self.events = None, None, nn.ModuleDict()
        if facts := dims.graph.events:
            if width := node_width(facts):
                self.history = nn.Linear(width, spec.model.hidden, bias=False)
            self.aggregates = AggregateInput(facts.windows, spec.model) if facts.windows else None
            for at in (at for at, x in enumerate(spec.layers) if x.reads == "neighbours"):
                self.events[str(at)] = EventMessages(facts, spec.model.hidden)

    @property
    def layers(self) -> list[Layer]:
        return [layer for layer in self.stack if isinstance(layer, Layer)]

    def forward(self, batch: Batch) -> Tensor:
        """Return the embeddings, [seeds, hidden]."""
        h = self.states(batch)
        if self.bypass is not None:
            h = self.bypass.blend(h, self.bypass.of_batch(batch))
        return batch.at_seeds(h)

    def states(self, batch: Batch, depth: int | None = None) -> Tensor:
        """Return the states after `layers[:depth]`."""
        first, *later = list(zip(self.layers, batch.blocks, strict=True))[:depth]
        h = first[0](batch.x, first[1])
        h = self.join(h, batch.encodings, batch.ids, batch.known)
        if self.history is not None:
            h = h + self.history(batch.history).to(h.dtype)
        if self.aggregates is not None:
            h = self.aggregates(h, batch.aggregates)
        for at, (layer, block) in enumerate(later, 1):
            h = layer(self.events[str(at)](h, block) if block.events else h, block)
        return h

    def join(
        self, h: Tensor, encodings: Tensor | None, ids: Tensor | None, known: Tensor | None = None
    ) -> Tensor:
        """Add what belongs to a node itself to the first layer's output."""
        if ids is not None:
            h = h + ids.to(h.dtype)
        if self.known is not None:
            h = h + self.known(known).to(h.dtype)
        return h if self.encodings is None else self.encodings(h, encodings)


def _layer(place: Place) -> Layer:
    made = load(place.layer.path).build(place)
    if not isinstance(made, Conv):
        return made
    made.use_edge_values(place)
    return GnnLayer.build(place, made)
