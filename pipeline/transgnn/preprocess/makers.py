"""Make each kind of preprocessing's artifacts."""

from transgnn.config.schema import Config
from transgnn.config.spec import RunSpec
from transgnn.execution.executor import Executor
from transgnn.graph.prepared import Prepared
from transgnn.preprocess.encodings.encoding import encoding_of
from transgnn.preprocess.hops import make_hops
from transgnn.preprocess.landmarks import make_landmarks
from transgnn.preprocess.near import make_near
from transgnn.preprocess.samples import make_samples
from transgnn.preprocess.similarity import make_similarity
from transgnn.preprocess.structural import make_structural
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder


def make_part(
    kind: str, config: Config, spec: RunSpec, prepared: Prepared, executor: Executor, folder: Folder
) -> Facts:
    """Fill `folder` with the artifact `kind`. `prepared` holds the parts that come before it."""
    graph, max_hops = prepared.graph, config.encodings.max_hops
    match kind:
        case "structural":
            return make_structural(graph, executor, folder)
        case "samples" if "search" in prepared.parts:
            near = int(config.samples.near)
            return make_near(graph, prepared.parts["search"], near, executor, folder)
        case "samples":
            return make_samples(prepared, config, executor, folder)
        case "landmarks":
            return make_landmarks(graph, max_hops, executor, folder)
        case "hops":
            return make_hops(prepared, max_hops, executor, folder)
        case "similarity":
            return make_similarity(prepared, executor, folder)
        case _:
            encoding = encoding_of(kind, graph, spec.encodings[kind])
            return encoding.make(spec.memory, executor, folder)
