"""Settle by a cheap trial on validation what the graph's statistics cannot."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from transgnn.config.registry import LINKS, load
from transgnn.config.schema import Config
from transgnn.config.section import changed
from transgnn.defaults.resolve import quietly_resolved, spec_of
from transgnn.defaults.shared import GraphStats, is_default_model
from transgnn.execution.executor import Executor
from transgnn.graph.store import Graph, GraphFacts
from transgnn.monitor.progress import say
from transgnn.preprocess.search_size import is_small
from transgnn.storage.artifact import Facts, build
from transgnn.storage.folder import Folder

OF_SAMPLES, OF_FEATURES = (
    ".baselines.labels.trial:try_samples",
    ".baselines.edges.trial:try_features",
)


def trial_of(config: Config, facts: GraphFacts) -> str | None:
    """The samples have none where the user asks for them, or their search costs no more."""
    model, entry = config.model, config.task.entry
    if not facts.num_features or entry.bipartite or facts.events:
        return None
    if entry.level == LINKS:
        return OF_FEATURES if model.id_embeddings == "auto" else None
    is_asked = changed(config.samples) or config.export.samples or model.bypass == "samples"
    is_asked = is_asked or model.attention == "global" or config.loader.draw != "auto"
    is_asked = is_asked or model.sample_states != "auto" or not is_default_model(config)
    is_short = is_small(facts.num_nodes, facts.num_features)
    return OF_SAMPLES if entry.blend and not (is_asked or is_short) else None


def with_trial(
    path: str, config: Config, stats: GraphStats, graph: Graph, root: Folder, executor: Executor
) -> GraphStats:
    def make(folder: Folder) -> Facts:
        trial: Callable[..., Facts] = load(path)
        spec = spec_of(quietly_resolved(config, stats), graph.num_nodes)
        return executor.call("preprocess", partial(trial, spec, graph))

    seed = None if graph.folder.has_array("split") else config.seed
    reads = {"graph": graph.facts.digests, "seed": seed, "log_scale": config.task.log_scale}
    found = build(root, "trial", reads, make).facts
    if path == OF_FEATURES:
        return replace(stats, features_suffice=found["suffice"])
    if not found["pays"]:
        say(
            "samples: the search is skipped, since similar nodes lowered the loss of a trial on "
            f"{found['nodes']:,} validation nodes by only {found['gain']:.1%}. To search anyway, "
            "set samples.k=16."
        )
    return replace(stats, searches=found["pays"])
