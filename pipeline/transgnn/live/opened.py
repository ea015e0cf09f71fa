"""What a finished run consists of."""

from dataclasses import dataclass

from transgnn.config.schema import Config
from transgnn.graph.store import Graph
from transgnn.models.model import SavedModel
from transgnn.storage.artifact import Artifact
from transgnn.storage.folder import Folder


@dataclass(frozen=True)
class Opened:
    config: Config
    saved: SavedModel  # on the graph that the exported embeddings read
    store: Artifact
    outputs: Artifact
    blend: Artifact | None = None
    known: Artifact | None = None  # the labels that the blend's methods read
    item_length: float = 0.0
    methods: Folder | None = None  # it has what `recommend` blends in, and `index.json`
    patch: Artifact | None = None  # all updates since

    @property
    def graph(self) -> Graph:
        return self.saved.prepared.graph
