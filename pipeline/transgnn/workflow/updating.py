"""Apply a run's model to its graph with some rows added or removed, in a new run's folder."""

import json
import os
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from transgnn.config.applied import require_new_output
from transgnn.config.load import load_config
from transgnn.config.registry import load
from transgnn.config.schema import Config
from transgnn.config.section import dump
from transgnn.errors import InputError
from transgnn.graph.store import GraphFacts
from transgnn.monitor.progress import say, warn
from transgnn.storage.folder import located
from transgnn.storage.lock import locked
from transgnn.workflow.run_folder import folders
from transgnn.workflow.trained import finished_run

if TYPE_CHECKING:
    from transgnn.live.opened import Opened

KEPT = ["/dev/null/as-it-was"]  # in place of the files of a table that gets no rows
REMOVED, TOLERANCE, USUAL_TOLERANCE = "data.edges.removed", "tolerance", 0.02
PREDICT = ".stages:predict"
FREE = ("output", "data.", "train.device", "memory.", "cluster.")


def update(run: str | os.PathLike[str], *overrides: str) -> dict[str, Any]:
    """Write a new run, in `output`, for the graph of `run` with the rows of some more files.

    `data.nodes.path` has new or changed nodes, `data.edges.path` new edges, and
    `data.edges.removed` those that go. A node is computed again once its input has moved by
    `tolerance`. Return what metrics.json holds, whose key `update` has the counts and the drift.
    """
    from transgnn.live import drift
    from transgnn.workflow.opening import open_run

    started, url = time.monotonic(), located(run)
    own = {x.partition("=")[0]: x.partition("=")[2] for x in overrides}
    others = [x for x in overrides if x.partition("=")[0] not in (REMOVED, TOLERANCE)]
    for key in (x for x in own if x != TOLERANCE and not x.startswith(FREE)):
        raise InputError(f"{key} is settled by the trained model.\nRemove that setting.")
    before = finished_run(url, "the run").config
    config = _with_new_files(before, others)
    if before.entry.level.events or before.data.database:
        if REMOVED in own:
            raise InputError(f"{REMOVED} does not apply to a log or a database.\nUse predict.")
        found = _whole(open_run(url), config, others)
    else:
        from transgnn.workflow.patching import patch_run

        removed = [located(own[REMOVED])] if own.get(REMOVED) else []
        if not (removed or any(x.path != KEPT for x in (*config.data.nodes, *config.data.edges))):
            raise InputError(
                f"no file is given.\nSet data.nodes.path, data.edges.path or {REMOVED}."
            )
        tolerance = _tolerance(own.get(TOLERANCE, USUAL_TOLERANCE))
        with locked(folders(config)["output"], wait=False), ExitStack() as stack:
            found = patch_run(open_run(url), config, KEPT, removed, tolerance, stack)
    facts = found["update"]
    say(
        f"update: {facts['new_nodes']:,} new nodes; {facts['computed_nodes']:,} of "
        f"{facts['nodes']:,} computed in {time.monotonic() - started:.1f} s"
    )
    say(drift.as_line(facts["drift"]))
    if facts["drift"]["train_again"]:
        warn(f"it is time to train again: {'; '.join(facts['drift']['reasons'])}.")
    return found


def _tolerance(given: str | float) -> float:
    try:
        if 0 <= float(given) < 1:
            return float(given)
    except ValueError:
        pass
    raise InputError(f'{TOLERANCE} cannot be "{given}".\nChoose 0 to 1, such as {USUAL_TOLERANCE}.')


def _with_new_files(before: Config, overrides: list[str]) -> Config:
    """Return the config in which each table has only the files that `overrides` give it."""
    tree = dump(before)
    data = tree["data"]
    if not before.data.database:
        nodes = [dump(x) | {"path": KEPT, "feature_files": []} for x in before.data.nodes]
        edges = [dump(x) | {"path": KEPT, "val": [], "test": []} for x in before.data.edges]
        data |= {
            "path": None,
            "nodes": nodes or [{"path": KEPT}],
            "edges": edges or [{"path": KEPT}],
        }
        data["labels"] |= {"path": KEPT} if before.data.labels.path else {}
    config = load_config(
        tree | {"trained": before.output, "prepared": None},
        "cluster.address=none",
        "train.workers=1",
        *overrides,
    )
    require_new_output(config)
    for key in ("nodes", "edges"):
        if len(getattr(config.data, key)) != max(
            len(getattr(before.data, key)), not before.data.database
        ):
            raise InputError(
                f"data.{key} lists other tables than the run's.\nChange only their paths."
            )
    return config


def _whole(run: "Opened", config: Config, overrides: list[str]) -> dict[str, Any]:
    """Time moves every node, so this is `predict` on the earlier files and the new ones."""
    from transgnn.live import drift
    from transgnn.workflow.opening import open_run

    before, data, given = run.config.data, config.data, list(overrides)
    if not before.database:
        nodes = [
            dump(x)
            | ({} if new.path == KEPT else {"path": new.path + x.path, "duplicates": "first"})
            for x, new in zip(before.nodes, data.nodes, strict=False)
        ]
        edges = [
            dump(x) | {"path": x.path + new.path * (new.path != KEPT)}
            for x, new in zip(before.edges, data.edges, strict=True)
        ]
        labels = before.labels.path + data.labels.path * (data.labels.path != KEPT)
        given = [x for x in given if not x.startswith(("data.nodes", "data.edges", "data.labels"))]
        tables = {"nodes": nodes, "edges": edges, "labels.path": labels}
        given += [
            f"data.{key}={json.dumps(x, ensure_ascii=False)}" for key, x in tables.items() if x
        ]
    metrics = load(PREDICT)(run.config.output, *given)
    after, trained = (
        open_run(config.output).graph,
        GraphFacts(**finished_run(config.output, "output").model.facts["graph"]),
    )
    old, columns = run.graph, {}
    if after.facts.events and trained.events and not before.database:
        count, rows = trained.events.count, len(after.events.of_edges("types"))
        read = (
            after.events.features.__getitem__
            if after.facts.events.columns
            else after.features.__getitem__
        )
        columns = drift.shifts(
            after.facts.events.columns, (read, range(min(count, rows))), (read, range(count, rows))
        )
    sides = ((x.features.__getitem__, range(x.num_nodes)) for x in (old, after))
    columns |= drift.shifts(after.facts.columns, *sides)
    degree = (
        after.facts.num_edges / after.num_nodes / max(trained.num_edges / trained.num_nodes, 1e-9)
    )
    share = max(1 - trained.num_nodes / after.num_nodes, 0)
    metrics["update"] = {
        "nodes": after.num_nodes,
        "new_nodes": max(after.num_nodes - old.num_nodes, 0),
        "computed_nodes": after.num_nodes,
        "drift": drift.judged(columns, degree, share),
    }
    folders(config)["output"].write_json("metrics.json", metrics)
    return metrics
