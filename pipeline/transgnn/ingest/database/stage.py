"""Turn `data.database` into tables, which ingest then reads like any others."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from transgnn.config.baseline import off_baseline
from transgnn.config.load import load_config
from transgnn.config.schema import Config
from transgnn.config.section import changed, dump
from transgnn.errors import InputError
from transgnn.execution.budget import host_budget
from transgnn.execution.executor import Executor
from transgnn.graph.schema import Schema
from transgnn.ingest.database.converting import Conversion
from transgnn.ingest.database.copying import catalog_of, copy_of
from transgnn.ingest.database.layout import lay_out
from transgnn.ingest.database.proposals import propose
from transgnn.ingest.read.cells import counted
from transgnn.monitor.progress import quietly, warn
from transgnn.storage.artifact import Artifact, Facts, build
from transgnn.storage.folder import Folder

OF_EVERY_TABLE = {"dates", "decimal", "text_model", "text_width", "scaling", "precision"}
OF_MADE_LABELS = {"table", "aggregate", "horizon", "active", "where"}
NO_KEYS = "data.database declares no foreign key, and data.tables gives none"


@dataclass(frozen=True)
class Tabled:
    config: Config  # with tables of nodes and edges
    schema: Schema | None = None
    wording: dict[str, str] = field(default_factory=dict)  # for messages about those
    snapshot: str = "auto"


def database_as_tables(
    config: Config, trained: Schema | None, root: Folder, executor: Executor
) -> Tabled:
    data, is_learned = config.data, bool(config.task.entry.labels)
    copy = copy_of(data, root, executor)
    if not _has_keys(config, copy):
        proposed = _proposals(config, copy, executor)["yaml"]
        cure = f"Add them to the config. These seem to fit:\n{proposed}"
        raise InputError(f"{NO_KEYS}.\n{cure if proposed else 'Set data.tables.NAME.references.'}")
    settings: Facts = {
        "database": copy.fingerprint,
        "tables": {name: off_baseline(x, "data.tables.NAME") for name, x in data.tables.items()},
        "nodes": [off_baseline(x, "data.nodes") for x in data.nodes],
        "labels": off_baseline(data.labels, "data.labels") | {"path": bool(data.labels.path)},
        "until": data.until,
        "is_learned": is_learned,
        "trained": trained and changed(trained),
    }
    known = True

    def make(folder: Folder) -> Facts:
        nonlocal known
        known, budget = False, host_budget(config.memory)
        work = Conversion(data, copy.folder, catalog_of(copy), trained, is_learned, budget)
        return executor.call("ingest", partial(work, folder))

    made = build(root, "tables", settings, make)
    for message in made.facts["warnings"] if known else ():
        warn(message)
    wording = {f"data.nodes.{x}": f"data.tables.NAME.{x}" for x in ("kinds", "features")}
    for name, place in made.facts["places"].items():
        path = str(made.folder / name)
        wording |= {path: place, path.removeprefix(f"{Path.cwd()}/"): place}
    snapshot = copy.settings.get("snapshot", "auto")
    return Tabled(_reading(config, made), Schema(**made.facts["schema"]), wording, snapshot)


def _reading(config: Config, made: Artifact) -> Config:
    def located(table: Facts) -> Facts:
        return table | ({"path": str(made.folder / table["path"])} if "path" in table else {})

    data, tree = config.data, dump(config)
    shared = next((changed(x, include=OF_EVERY_TABLE) for x in data.nodes), {})
    tree["data"] = {
        "nodes": [shared | located(x) for x in made.facts["nodes"]],
        "edges": list(map(located, made.facts["edges"])),
        "labels": changed(data.labels, exclude=OF_MADE_LABELS) | located(made.facts["labels"]),
        "directed": True,
        "reverse": True,
        "until": data.until if config.entry.level.events else None,
    }
    return load_config(tree)


def _has_keys(config: Config, copy: Artifact) -> bool:
    with quietly():
        return bool(lay_out(config.data, catalog_of(copy)).keys)


def _proposals(config: Config, copy: Artifact, executor: Executor) -> Facts:
    work = partial(propose, config.data, copy.folder, catalog_of(copy), host_budget(config.memory))
    return executor.call("ingest", work)


def describe_database(config: Config, root: Folder, executor: Executor) -> dict[str, Any]:
    """Return its tables as they would be read, and what `check` proposes to add."""
    copy = copy_of(config.data, root, executor)
    with quietly():
        layout = lay_out(config.data, catalog_of(copy))
    if not layout.keys:
        warn(f"{NO_KEYS}, so nothing can be run yet.")
    tables = {
        x.name: {"rows": x.copied.rows, "key": x.key, "time": x.time}
        | {"references": {", ".join(key.columns): key.parent.name for key in x.keys}}
        for x in layout.tables
    }
    proposed = _proposals(config, copy, executor)
    return {"tables": tables, "proposed": proposed["tables"], "yaml": proposed["yaml"]}


def as_lines(found: dict[str, Any]) -> str:
    lines = [f"database: {counted(len(found['tables']), 'table')}"]
    for name, table in found["tables"].items():
        parts = [counted(table["rows"], "row")]
        parts += [f"key {', '.join(table['key'])}"] * bool(table["key"])
        parts += [f"time {table['time']}"] * bool(table["time"])
        parts += [f"{columns} -> {parent}" for columns, parent in table["references"].items()]
        lines.append(f"  {name}: {'; '.join(parts)}")
    if found["yaml"]:
        lines += [
            "# Proposed, from names and values. Paste what is right into the config.",
            found["yaml"],
        ]
    return "\n".join(lines)
