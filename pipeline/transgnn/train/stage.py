"""Train a model, unless one with the same graph and settings exists."""

from functools import partial
from typing import Any

from transgnn.config.baseline import off_baseline
from transgnn.config.code import changed_code, code_of
from transgnn.config.schema import Config
from transgnn.config.section import changed
from transgnn.config.spec import RunSpec
from transgnn.execution.executor import Executor
from transgnn.graph.prepared import Prepared
from transgnn.graph.store import Graph
from transgnn.monitor.progress import warn
from transgnn.storage import audit
from transgnn.storage.artifact import (
    MANIFEST,
    SCRATCH,
    Artifact,
    Facts,
    build,
    damaged,
    fingerprint,
    place,
)
from transgnn.storage.folder import Folder

HARDWARE = ("workers", "device", "checkpoint_seconds")
AFTER_TRAINING = {"positive", "baselines", "blend", "calibrate", "threshold"}  # of `task`
CODE = "code.json"  # in a model's folder: the digests of the user's own classes, if it has any


def model_settings(
    config: Config, spec: RunSpec, whole: Prepared, start: Artifact | None, root: Folder
) -> dict[str, Any]:
    """Return what the weights depend on. The hardware may change from one attempt to the next."""
    settings = {
        "graph": whole.identity(spec.needs),
        "fitted": fingerprint(changed(whole.graph.facts)),
        "start": start and start.fingerprint,
        "seed": config.seed,
        "task": off_baseline(config.task, "task", exclude=AFTER_TRAINING),
        "update": sample_updates(config, spec),
        "model": off_baseline(config.model, "model"),
        "loader": off_baseline(config.loader, "loader"),
        "train": off_baseline(config.train, "train", exclude={*HARDWARE, "init_from"}),
    }
    # The code that came first keeps the plain name, as do models that recorded none.
    if (code := code_of(config)) and changed_code(code_in(place(root, "model", settings)), code):
        settings["code"] = code
    return settings


def sample_updates(config: Config, spec: RunSpec) -> dict[str, Any] | None:
    if not any(layer.updates for layer in spec.layers):
        return None
    return off_baseline(config.samples, "samples", include={"update", "walk_length"})


def code_in(model: Folder) -> dict[str, str]:
    return model.read_json(CODE) if model.exists(CODE) else {}


def check_memory(spec: RunSpec, graph: Graph, executor: Executor) -> None:
    """Refuse, before any preprocessing, budgets that cannot hold a batch."""
    from transgnn.execution.group import Group
    from transgnn.loader.devices import choose_device
    from transgnn.loader.planner import Budgets, plan_training

    memory, setting = spec.memory, spec.train.device
    if executor.is_local:
        budgets = Budgets.measure(spec, choose_device(setting), Group())
    else:  # what is free on the workers' machines is known only when they start
        gpu, host = (2**62 if size == "auto" else size for size in (memory.gpu, memory.host))
        on_gpu = setting == "cuda" or (setting == "auto" and memory.gpu != "auto")
        budgets = Budgets(
            gpu if on_gpu else None, host, workers=spec.train.workers, value_bytes=4 - 2 * on_gpu
        )
    audit.reading(graph.folder, partial(plan_training, spec, graph, budgets))


def train(
    config: Config,
    spec: RunSpec,
    seen: Prepared,
    whole: Prepared,
    root: Folder,
    executor: Executor,
    also_history: Folder | None = None,
    start: Artifact | None = None,
) -> Artifact:
    settings = model_settings(config, spec, whole, start, root)

    def note_code(folder: Folder) -> None:
        if (code := code_of(config)) and not folder.exists(CODE):
            folder.write_json(CODE, code)

    def make(folder: Folder) -> Facts:
        from transgnn.models.model import WEIGHTS
        from transgnn.train.loop import SUMMARY, Job, fit

        if folder.exists(WEIGHTS) and not folder.exists(SCRATCH):  # so it was finished once
            raise damaged(folder, f"{MANIFEST} is missing")
        if code := settings.get("code"):
            first = place(root, "model", {k: x for k, x in settings.items() if k != "code"})
            keys = changed_code(code_in(first), code)
            warn(f"the code of {keys} has changed, so a new model is trained with it.")
        note_code(folder)
        job = Job(spec, seen, whole, folder, also_history, start.folder if start else None)
        executor.train(partial(fit, job))
        # The fitted columns, types and classes go with the weights, to apply them to another graph.
        fitted: Facts = {"graph": whole.graph.facts.model_dump()}
        if config.task.positive is None:  # another graph may have another rarer class
            fitted["positive"] = spec.task.positive
        return (folder / SCRATCH).read_json(SUMMARY) | fitted

    model = build(root, "model", settings, make)
    note_code(model.folder)  # where the first release trained it, later changes still show
    return model
