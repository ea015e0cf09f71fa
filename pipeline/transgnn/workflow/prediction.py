"""The stages of a run that applies a trained model instead of training one."""

from functools import cached_property

from transgnn.config.applied import require_new_output, with_model_of
from transgnn.config.code import code_of
from transgnn.config.load import load_config
from transgnn.config.schema import Config
from transgnn.graph.prepared import Prepared
from transgnn.monitor.progress import warn
from transgnn.storage.artifact import Artifact
from transgnn.train.transfer import transfer_model
from transgnn.workflow.pipeline import Pipeline
from transgnn.workflow.trained import blend_settings, finished_run


class Prediction(Pipeline):
    def _adopt(self, config: Config) -> Config:
        require_new_output(config)
        self.source = run = finished_run(str(config.trained), "trained")
        run.warn_of_other_code(config := with_model_of(config, run.config))
        if blend_settings(run.config.task, run.model) and not self.earlier_blend:
            warn(
                f"{config.trained} has not been evaluated, so its model is applied without "
                f"calibration or a blend. `transgnn evaluate {config.trained}` chooses those."
            )
            config = load_config(config, "task={baselines: false, blend: false, calibrate: false}")
        if not config.task.entry.bipartite or config.task.repeats:
            return config
        if (length := run.item_length()) is None:
            warn(
                f"{config.trained} has not chosen its task.item_length, which is 0 on a changed "
                f"graph. `transgnn evaluate {config.trained}` chooses it."
            )
            return config
        return load_config(config, f"task.item_length={length}")

    @cached_property
    def earlier_blend(self) -> Artifact | None:
        return self.source.blend() if self.source else None

    @property
    def kept(self) -> Artifact | None:
        return self.earlier if self.spec.reads_labels else self.earlier_blend

    @cached_property
    def prepared(self) -> Prepared:
        """Edges are held out only of the graph that trained, as no other has a part to score."""
        assert self.earlier
        graph, trained = self.graph, self.earlier.facts["graph"]["digests"]
        if graph.facts.held_out and any(
            graph.facts.digests[x] != trained[x] for x in ("edges", "all_edges")
        ):
            graph = graph.with_all_edges()
        return self.preprocess(graph)

    @cached_property
    def model(self) -> Artifact:
        assert self.earlier
        has_mlp = self.config.model.bypass is True
        community = self.prepared.parts.get("community") if has_mlp else None
        root, code = self.folder.artifacts, code_of(self.config)
        return transfer_model(self.earlier, self.graph, root, self.executor, community, code)
