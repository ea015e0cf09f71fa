"""The loop that every training worker runs."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from transgnn.config.spec import RunSpec
from transgnn.errors import RunError
from transgnn.execution.group import Group
from transgnn.graph.prepared import Prepared
from transgnn.graph.split import Split
from transgnn.kernels.paths import path_of, recording
from transgnn.loader.devices import state_type
from transgnn.models.model import COMMUNITY, COMMUNITY_HASHES, WEIGHTS
from transgnn.monitor.memory import measuring
from transgnn.monitor.progress import say, track, warn
from transgnn.preprocess.known import keep_known
from transgnn.storage.artifact import SCRATCH
from transgnn.storage.folder import Folder
from transgnn.train import id_checkpoints
from transgnn.train.checkpoint import write_weights
from transgnn.train.history import Lines, add_events, write_history
from transgnn.train.trainer import Trainer

SECONDS_BETWEEN_EVENTS = 20  # each time makes a file
SUMMARY = "summary.json"
STEPS_BETWEEN_TALKS = 64  # workers on GPUs must wait for those to agree on a checkpoint


@dataclass(frozen=True)
class Job:
    spec: RunSpec
    seen: Prepared
    whole: Prepared
    folder: Folder
    also_history: Folder | None = None  # a second folder that gets each line as it comes
    start: Folder | None = None  # a model for this graph, to begin with


def fit(job: Job) -> None:
    """Train to the end, from the checkpoint if there is one, and save the best weights."""
    with torch.random.fork_rng(devices=[]), measuring() as memory, recording() as forms:
        group, scratch = Group.current(), job.folder / SCRATCH
        try:
            trainer = Trainer(job.spec, job.seen, job.whole, group)
            if group.leads:
                say(str(trainer.loader.plan))
            trainer.start(scratch, job.start)
            if group.leads:
                _announce(trainer)
            _run_epochs(trainer, job)
        except torch.OutOfMemoryError:
            raise RunError(
                "the GPU ran out of memory.\nLower memory.gpu, which leaves more room beside "
                "the graph, or lower loader.batch_size or loader.fanout."
            ) from None
    device = trainer.loader.device
    used: dict[str, Any] = {
        "plan": str(trainer.loader.plan),
        "peak_bytes": max(group.collect(memory.bytes)),
        "path": path_of(device, state_type(device), *group.collect(forms)),
    }
    if device.type == "cuda":
        used["peak_gpu_bytes"] = max(group.collect(torch.cuda.max_memory_allocated()))
    if group.leads:
        state = trainer.state
        _write_history(job, state.history, with_events=True)
        write_weights(job.folder, WEIGHTS, trainer.best)
        facts = {"epochs": state.epoch, "best_epoch": state.best_epoch} | used
        if "community" in job.seen.parts:
            job.folder.save(COMMUNITY_HASHES, job.seen.graph.folder.array("hashes"))
            job.folder.save(COMMUNITY, job.seen.array("community", "values"))
        if job.spec.reads_labels:
            known = job.whole.graph.by_rows.examples(Split.TRAIN, job.spec.seed)
            keep_known(job.whole.graph, known.items, known.labels, job.folder)
        if trainer.loader.ids:
            shape = (job.seen.graph.num_nodes, job.spec.model.hidden)
            best = scratch / state.snapshots["best"]
            job.folder.save("hashes", job.seen.graph.folder.array("hashes"))
            facts["unreached_nodes"] = id_checkpoints.join(best, *shape, job.folder)
        scratch.write_json(SUMMARY, facts)


def _announce(trainer: Trainer) -> None:
    state, workers = trainer.state, trainer.group.size
    unit = trainer.level.unit
    size = sum(parameter.numel() for parameter in trainer.model.parameters())
    layers = ", ".join(layer.kind for layer in trainer.loader.spec.layers)
    say(
        f"train: {size:,} weights ({layers}) on {trainer.num_train:,} {unit}s, "
        f"{workers} {trainer.loader.device.type} worker{'s' * (workers > 1)}"
    )
    if state.epoch or state.step:
        say(f"train: resuming after epoch {state.epoch}, step {state.step}")
    if trainer.validate.is_empty:
        warn(f"no {unit} is in the val split, so all epochs run and the last one is kept.")


def _run_epochs(trainer: Trainer, job: Job) -> None:
    group, state, per_epoch = trainer.group, trainer.state, trainer.steps_per_epoch
    total, done = job.spec.train.epochs * per_epoch, state.epoch * per_epoch
    silent = nullcontext(lambda amount, status="": None)
    saved_at = shown_at = time.monotonic()
    every = STEPS_BETWEEN_TALKS if trainer.loader.is_resident and group.size > 1 else 1

    def save() -> None:
        nonlocal saved_at
        trainer.save(job.folder / SCRATCH)
        saved_at = time.monotonic()

    with track("train", total, "steps", done + state.step) if group.leads else silent as advance:
        while not trainer.finished:
            for _ in trainer.steps():
                advance(1)
                due = time.monotonic() - saved_at >= job.spec.train.checkpoint_seconds
                if state.step < per_epoch and state.step % every == 0 and group.agree(due):
                    save()
            line = trainer.end_epoch()
            save()
            if group.leads:
                due = time.monotonic() - shown_at >= SECONDS_BETWEEN_EVENTS
                _write_history(job, state.history, with_events=due)
                shown_at = time.monotonic() if due else shown_at
            shown = ("loss", f"val_{trainer.model.task.monitor}")
            scores = "".join(f", {name} {line[name]:.4f}" for name in shown if name in line)
            advance(0, f"epoch {state.epoch}{scores}")


def _write_history(job: Job, history: Lines, with_events: bool) -> None:
    for folder in filter(None, (job.folder, job.also_history)):
        write_history(folder, history)
        if with_events:
            add_events(folder, history)
