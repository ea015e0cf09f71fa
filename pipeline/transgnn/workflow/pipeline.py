"""One run of the stages, each made on demand from those before it."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, cached_property, partial
from typing import Any

from transgnn.config.applied import shaped_like
from transgnn.config.baseline import off_baseline
from transgnn.config.load import load_config
from transgnn.config.registry import load
from transgnn.config.schema import Config
from transgnn.defaults.positive import positive_class, require_threshold
from transgnn.defaults.resolve import measure, resolve, spec_of
from transgnn.errors import InputError
from transgnn.execution.executor import Deferred, Executor, Work
from transgnn.graph.prepared import Prepared
from transgnn.graph.store import Graph, GraphFacts
from transgnn.ingest.checking import described
from transgnn.ingest.database.stage import Tabled, database_as_tables, describe_database
from transgnn.ingest.datasets.stage import as_tables
from transgnn.ingest.problems import reworded
from transgnn.ingest.stage import ingest
from transgnn.monitor.progress import warn
from transgnn.preprocess.stage import known_labels, preprocess, visible_graph, with_partition
from transgnn.preprocess.timed import preprocess_events
from transgnn.storage import audit
from transgnn.storage.artifact import MANIFEST, Artifact, Facts, build, place
from transgnn.storage.folder import Folder
from transgnn.train.stage import check_memory, model_settings, train
from transgnn.train.transfer import transfer_model
from transgnn.workflow.estimate import Estimate, as_facts, extent_of, keeps_states
from transgnn.workflow.foresight import foresee
from transgnn.workflow.run_folder import RunFolder, folders
from transgnn.workflow.trained import Trained, blend_settings, finished_run
from transgnn.workflow.trial import trial_of, with_trial


class Pipeline:
    def __init__(
        self, config: Config, folder: RunFolder, executor: Executor, work: Sequence[Work] = ()
    ) -> None:
        """Ingest, and settle the settings that follow the graph. `work` is checked to fit first."""
        self.folder, self.executor = folder, executor
        self.source: Trained | None = None  # the run whose model is applied, or trained further
        config = self._adopt(config)
        folder.refuse_losses(config)
        self.earlier = self.source.model if self.source else None
        self.store, config = _ingest(config, self.earlier, folder.prepared, executor, work)
        self.graph = graph = Graph(self.store.folder, GraphFacts(**self.store.facts))
        stats = audit.reading(graph.folder, partial(measure, config, graph))
        trial = trial_of(config, graph.facts)
        waits = trial and tuple(work) == ("ingest",)  # and what it settles stays open
        if trial and not waits:
            stats = with_trial(trial, config, stats, graph, folder.prepared, executor)
        self.config = resolve(config, stats)
        applied: Facts = self.earlier.facts if self.earlier and config.trained else {}
        positive = positive_class(config, graph.facts, applied.get("positive", stats.rarer))
        require_threshold(config, graph.facts)
        self.spec = spec_of(self.config, graph.num_nodes, positive)
        self.config = with_partition(self.config, self.spec, graph.facts, folder.prepared)
        folder.begin(config if waits else self.config)

    def _adopt(self, config: Config) -> Config:
        if not config.train.init_from:
            return config
        self.source = finished_run(config.train.init_from, "train.init_from")
        self.source.warn_of_other_code(config := shaped_like(config, self.source.config))
        return config

    def preprocess(self, graph: Graph, *overrides: str) -> Prepared:
        config = load_config(self.config, *overrides) if overrides else self.config
        if self.spec.reads_events:
            return preprocess_events(config, self.spec, graph, self.folder.prepared, self.executor)
        return preprocess(config, self.spec, graph, self.folder.prepared, self.executor, self.kept)

    @property
    def kept(self) -> Artifact | None:
        """What has the training labels of a model that is applied."""
        return None

    @property
    def earlier_blend(self) -> Artifact | None:
        return None

    @cached_property
    def start(self) -> Artifact | None:
        """The earlier model, with id embeddings for this graph's nodes."""
        root = self.folder.artifacts
        return self.earlier and transfer_model(self.earlier, self.graph, root, self.executor)

    @cached_property
    def prepared(self) -> Prepared:
        return self.preprocess(self.graph)

    @cached_property
    def seen(self) -> Prepared:
        """What training reads."""
        if not self.config.train.inductive:
            return self.prepared
        visible = visible_graph(self.config, self.graph, self.folder.prepared, self.executor)
        return self.preprocess(visible)

    @cached_property
    def exported(self) -> Prepared:
        """What the exported tables read."""
        if not (self.config.export.all_edges and any((self.graph.facts.held_out or {}).values())):
            return self.prepared
        return self.preprocess(self.graph.with_all_edges())

    @property
    def exports_all_edges(self) -> bool:
        holds_out = any((self.graph.facts.held_out or {}).values())
        return (
            bool(self.config.export.all_edges and holds_out)
            or self.prepared.graph.facts.reads_held_out
        )

    @cached_property
    def searched(self) -> Prepared:
        """What the exported samples read: the search's top k, without the near nodes."""
        if not self.config.samples.near:
            return self.exported
        return self.preprocess(self.exported.graph, "samples.near=0")

    @property
    def model_folder(self) -> Folder:
        root = self.folder.artifacts
        settings = model_settings(self.config, self.spec, self.prepared, self.start, root)
        return place(root, "model", settings)

    @cached_property
    def model(self) -> Artifact:
        live = None
        if self.folder.is_empty:  # otherwise the model may be up to date, and need no memory
            check_memory(self.spec, self.graph, self.executor)
            live = self.folder.top
        elif not (folder := self.model_folder).exists(MANIFEST):
            self.folder.forget(folder.url.rpartition("-")[2])
        root = self.folder.artifacts
        return train(
            self.config, self.spec, self.seen, self.prepared, root, self.executor, live, self.start
        )

    @cached_property
    def outputs(self) -> Artifact:
        outputs = self.infer(self.prepared)
        if self.source and self.config.task.item_length == "auto":
            now = outputs.facts.get("item_length")
            if now is not None and (before := self.source.item_length()) not in (None, now):
                warn(
                    f"validation chose task.item_length={now:g}, where {self.source.config.output} "
                    f"had {before:g}. Set task.item_length={before:g} to keep that."
                )
        return outputs

    @cached_property
    def blend(self) -> Artifact | None:
        """The model beside the simple methods, and blended with them."""
        task, graph, root = self.config.task, self.prepared.graph, self.folder.artifacts
        if not (path := self.config.entry.blend) or not (reads := blend_settings(task, self.model)):
            return None
        outputs = self.outputs

        def make(folder: Folder) -> Facts:
            from transgnn.baselines.job import Job
            from transgnn.models.model import SavedModel

            known = None
            if task.entry.labels and task.baselines and not self.spec.reads_events:
                known = self.prepared.parts.get("known") or known_labels(
                    graph, self.config.seed, self.kept, self.folder.prepared, self.executor
                )
            if known and not known.facts["count"] and (task.blend or self.spec.reads_labels):
                warn(
                    "this graph has none of the model's training labels, so the predictions do "
                    "without them and without the blend. Name its own with data.nodes.split."
                )
            model = SavedModel(self.spec, self.prepared, self.model.folder)
            wanted = task.baselines, task.blend is True, task.calibrate is True, task.threshold
            job = Job(model, outputs, self.seen.graph, *wanted, known, self.earlier_blend)
            return load(path)(job, self.executor, folder)

        return build(root, "blend", reads, make)

    def infer(self, prepared: Prepared) -> Artifact:
        def make(folder: Folder) -> Facts:
            from transgnn.infer.embed import make_outputs
            from transgnn.infer.events import make_event_outputs
            from transgnn.models.model import SavedModel

            model = SavedModel(self.spec, prepared, self.model.folder)
            if self.spec.reads_events:
                return make_event_outputs(model, self.executor, folder)
            is_exported = prepared.graph.facts.reads_held_out == self.exports_all_edges
            keeps = is_exported and keeps_states(self.config, self.spec, prepared.graph.num_nodes)
            return make_outputs(model, self.executor, folder, keeps)

        reads = {"model": self.model.fingerprint, "edges": prepared.graph.facts.digests["edges"]}
        reads |= off_baseline(self.config.task, "task", include={"positive"})
        return build(self.folder.artifacts, "outputs", reads, make)


def describe_data(config: Config, work: Sequence[Work], executor: Executor) -> dict[str, Any]:
    earlier = None
    if run := config.trained or config.train.init_from:
        earlier = finished_run(run, "trained" if config.trained else "train.init_from")[1]

    def read(root: Folder) -> Artifact:
        nonlocal config
        store, config = _ingest(config, earlier, root, executor, work, all_problems=True)
        return store

    def estimate(store: Artifact, num_train: int) -> Facts:
        return as_facts(Estimate(config, extent_of(store, num_train)))

    root = folders(config)["prepared"]
    if not config.data.database:
        return described(read, estimate, root, executor, config.seed)
    database = describe_database(config, root, executor)
    if not any(table["references"] for table in database["tables"].values()):
        return {"database": database}
    found = described(read, estimate, root, executor, config.seed)
    return found | {"first_nodes": [], "first_edges": [], "database": database}


def _ingest(
    config: Config,
    earlier: Artifact | None,
    root: Folder,
    executor: Executor,
    work: Sequence[Work],
    all_problems: bool = False,
) -> tuple[Artifact, Config]:
    """Return the store, and the config with what reading it has settled."""
    trained = GraphFacts(**earlier.facts["graph"]) if earlier else None
    if trained and bool(trained.database) != bool(config.data.database):
        raise InputError(
            f"the model was trained {'on' if trained.database else 'without'} a database.\n"
            "Give the data in the same form."
        )
    if config.data.database:
        made = database_as_tables(config, trained.database if trained else None, root, executor)
    else:
        made = Tabled(as_tables(config, root, executor))
    tabled = made.config

    @cache
    def foreseen() -> Executor:
        foresee(tabled, work, executor.is_local, shows=all_problems)
        return executor

    # Whether one of the stores here is this graph's shows only once the files are hashed.
    if not any(name.startswith("graph-") for name in root.names()):
        foreseen()
    deferred = Deferred(foreseen, executor.is_local)
    with reworded(made.wording) if made.wording else nullcontext():
        store = ingest(tabled, root, deferred, trained, all_problems, made.schema)
    settled = f"task.kind={tabled.task.kind}", f"data.snapshot={made.snapshot}"
    return store, load_config(config, *settled)
