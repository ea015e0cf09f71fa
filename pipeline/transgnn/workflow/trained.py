"""What a finished run hands on: its model, and the settings that trained it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple

from transgnn.config import applied
from transgnn.config.applied import OF_THE_GRAPH, OF_THE_MODEL
from transgnn.config.baseline import BASELINE, add_baseline, off_baseline
from transgnn.config.code import changed_code, code_of
from transgnn.config.learning import Task
from transgnn.config.load import load_config
from transgnn.config.schema import Config
from transgnn.config.section import dump
from transgnn.defaults.resolve import spec_of
from transgnn.errors import InputError
from transgnn.graph.store import REVERSED, GraphFacts
from transgnn.monitor.progress import warn
from transgnn.preprocess.stage import fingerprints
from transgnn.storage.artifact import Artifact, find, place, read_manifest
from transgnn.storage.folder import Folder
from transgnn.train.stage import AFTER_TRAINING, HARDWARE, code_in, sample_updates
from transgnn.workflow.run_folder import STATE, read_state

FREE = {*applied.FREE, "train.init_from", *(f"train.{name}" for name in HARDWARE)}
SETTLED = [
    *(key for key in BASELINE if key.partition(".")[0] in (*OF_THE_MODEL, "train")),
    *(f"data.{name}" for name in OF_THE_GRAPH),
]


class Trained(NamedTuple):
    config: Config
    model: Artifact

    def item_length(self) -> float | None:
        """Return the value that was given or chosen, unless the run was never evaluated."""
        if (given := self.config.task.item_length) != "auto":
            return float(given)
        top, edges = Folder(self.config.output), self.model.facts["graph"]["digests"]["edges"]
        with suppress(OSError, ValueError, KeyError, TypeError):
            return top.read_json("metrics.json")["item_length"]
        reads = {"model": self.model.fingerprint, "edges": edges}
        outputs = read_manifest(place(top / "artifacts", "outputs", reads))
        return outputs["facts"].get("item_length") if outputs else None

    def blend(self) -> Artifact | None:
        """Return it unless the run has none, or was never evaluated."""
        reads, root = blend_settings(self.config.task, self.model), Folder(self.config.output)
        if not reads:
            return None
        if exact := find(place(root / "artifacts", "blend", reads)):
            return exact
        # What validation chose does not depend on the free settings, which may have been edited.
        for name in (x for x in (root / "artifacts").names() if x.startswith("blend-")):
            found = find(root / "artifacts" / name)
            if found and _settled(found.settings) == _settled(reads):
                return found
        return None

    def warn_of_other_code(self, config: Config) -> None:
        if keys := changed_code(code_in(self.model.folder), code_of(config)):
            warn(f"the code of {keys} is not what trained the model in {self.config.output}.")


def blend_settings(task: Task, model: Artifact) -> dict[str, Any] | None:
    """Return what the blend depends on, if there is one. The model stands for its graph."""
    if not (task.baselines or task.threshold or (task.calibrate and task.entry.labels)):
        return None
    return {"model": model.fingerprint} | off_baseline(task, "task", include=AFTER_TRAINING)


def _settled(reads: Mapping[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in reads.items() if f"task.{name}" not in FREE}


def finished_run(url: str, setting: str) -> Trained:
    """Return the model that a run's folder shows, and its config without any later edit."""
    top = Folder(url)
    state = read_state(top) if top.exists(STATE) else {"model": None}
    if not (model := state["model"] and find(top / "artifacts" / f"model-{state['model']}")):
        raise InputError(
            f"{setting}: {url} holds no trained model.\nName the output of a finished run, "
            "with its folder artifacts/."
        )
    tree = dump(load_config(url))
    edits = _undo_edits(tree, state.get("config") or _recalled(tree, model))
    config = load_config(tree)
    if "config" not in state and not _reads_alike(config, model):
        raise InputError(
            f"{url}/config.yaml was edited: its `samples` or `encodings` are not those that "
            f"trained the model.\nUndo the edit, or train with it: `transgnn run {url}`."
        )
    if edits:
        warn(f"{url}/config.yaml was edited after training, so the model keeps {', '.join(edits)}.")
    return Trained(config, model)


def _undo_edits(tree: dict[str, Any], recorded: dict[str, Any]) -> list[str]:
    """Give `tree` the recorded values, and return those that it lacked."""
    add_baseline(recorded)
    edits = []
    for key in (key for key in SETTLED if key not in FREE):
        section, _, name = key.rpartition(".")
        now, then = (x[section] if section else x for x in (tree, recorded))
        if now[name] != then[name]:
            now[name] = then[name]
            edits.append(f"{key}={json.dumps(then[name])}")
    return edits


def _recalled(tree: dict[str, Any], model: Artifact) -> dict[str, Any]:
    """The first release recorded no config, but the model's manifest has most of it."""
    if "from" in model.settings:  # a model that was only applied
        return tree
    graph = model.facts["graph"]
    reverse = any(name.endswith(REVERSED) for name in graph["edge_types"])
    own = {key: copy(model.settings[key]) for key in ("seed", "task", "model", "loader", "train")}
    return tree | own | {"data": {"directed": graph["directed"] or reverse, "reverse": reverse}}


def _reads_alike(config: Config, model: Artifact) -> bool:
    """Whether `config` leads to the samples and encodings that the model read."""
    if "from" in model.settings:
        return True
    if "auto" in (config.samples.near, config.samples.update, config.encodings.kinds):
        return False
    facts = GraphFacts(**model.facts["graph"])
    spec = spec_of(config, facts.num_nodes)
    parts = fingerprints(config, spec, facts)
    reads = facts.digests | {kind: parts[kind] for kind in spec.needs}
    return (reads, sample_updates(config, spec)) == (
        model.settings["graph"],
        model.settings["update"],
    )
