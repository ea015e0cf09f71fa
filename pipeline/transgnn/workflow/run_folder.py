"""The top of a run's folder, which always shows the results of one model.

Work happens under `artifacts/`. Results come to the top only when they are complete, and those
that they replace move to `previous/` first. `run.json` says what the top holds, and with which
config it was made. A user's files stay where they are.
"""

import itertools
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml

from transgnn.config.load import to_yaml
from transgnn.config.parsing import parse
from transgnn.config.schema import Config
from transgnn.config.section import dump
from transgnn.errors import InputError
from transgnn.ingest.edges.files import PARTS
from transgnn.monitor.progress import warn
from transgnn.reporting.files import DIAGNOSTICS, PAGE
from transgnn.storage.artifact import FORMATS, Artifact, check_format, discard, read_manifest
from transgnn.storage.cache import Cache
from transgnn.storage.checksums import all_checksums
from transgnn.storage.folder import Folder
from transgnn.train.history import EVENTS, HISTORY, add_events, read_history
from transgnn.workflow.own_files import lies_in, names_own, own_names, own_paths, remove_own

STATE = "run.json"
PATCH = "patch"  # in the state of a run that `update` made: the name of that artifact
TABLES = ("embeddings", "predictions", "samples", "index", "npy", "word2vec")
OF_A_MODEL = ("outputs-", "blend-")
REPORTS = ("config.yaml", "metrics.json", HISTORY, EVENTS, DIAGNOSTICS, PAGE)


def exported_tables(config: Config) -> list[str]:
    export = config.export
    wanted = [True, bool(config.task.entry.labels), export.samples, export.index]
    wanted += [name in export.formats for name in TABLES[4:]]
    return list(itertools.compress(TABLES, wanted))


def folders(config: Config) -> dict[str, Folder]:
    """Return the folders that a run writes to, by their settings' names."""
    cache = Cache(config.cluster.cache.path, config.cluster.cache.size)
    output = Folder(config.output, cache)
    prepared = Folder(config.prepared, cache) if config.prepared else output / "prepared"
    return {"output": output, "prepared": prepared}


def read_state(top: Folder) -> dict[str, Any]:
    try:
        state = top.read_json(STATE)
        check_format("run", state["format"], top)
        return state | {"model": state["model"], "tables": dict(state["tables"])}
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{top} is damaged: {STATE} cannot be read.\n"
            "Restore that file, or set output to a new folder."
        ) from None


class RunFolder:
    def __init__(self, config: Config) -> None:
        """This only reads. A caller that goes on to write holds the folder's lock."""
        self.top, self.prepared = folders(config).values()
        self.artifacts = self.top / "artifacts"
        self.state: dict[str, Any] = {"format": FORMATS["run"], "model": None, "tables": {}}
        if self.top.exists(STATE):
            self.state = read_state(self.top)
            if PATCH in self.state:
                raise InputError(
                    f"output: {self.top} was made by `update`, and no stage runs there.\nTo train "
                    f"again, name the whole tables, a new output and train.init_from={self.top}."
                )
        elif foreign := [name for name in (*REPORTS, *TABLES, "previous") if self.top.exists(name)]:
            raise InputError(
                f"output: {self.top} is not a run's folder, as it has no {STATE}, and a run would "
                f"replace its {foreign[0]}.\n"
                f"Set output to a new folder, such as {self.top / 'run'}."
            )

    @property
    def is_empty(self) -> bool:
        """Whether no model's results are at the top, so that a run may write there as it goes."""
        return self.state["model"] is None

    def begin(self, config: Config) -> None:
        self._finish_move()
        if self.is_empty:
            self._save()
            if not self._shows(to_yaml(config)):
                for name in (HISTORY, EVENTS):  # of an unfinished run, whose folder keeps a copy
                    remove_own(self.top, name)
            self._write_config(config)

    def holds(self, table: str, fingerprint: str) -> bool:
        """Whether the table at the top is this one, and as it was written.

        Its files are read only if they have been written to, or copied, since the last look.
        """
        entry, now = self.state["tables"].get(table), _described(self.top, table)
        if not entry or entry["fingerprint"] != fingerprint or not now["files"]:
            return False
        is_whole = now["files"] == entry["files"]
        if is_whole and "checksums" in entry and now["stamps"] != entry["stamps"]:
            is_whole = _checksums(self.top, table) == entry["checksums"]
        if not is_whole:
            warn(f"{self.top / table} is not as the run wrote it, so it moves to previous/.")
        entry |= {"stamps": now["stamps"]} if is_whole else {"fingerprint": None}
        return is_whole

    def forget(self, model: str) -> None:
        """Drop what came from a model that is gone: trained again, its weights may differ."""
        if self.state["model"] == model:
            for entry in self.state["tables"].values():
                entry["fingerprint"] = None
            self._save()
        for name in (name for name in self.artifacts.names() if name.startswith(OF_A_MODEL)):
            with suppress(InputError):  # a damaged manifest is refused where it is needed
                found = read_manifest(self.artifacts / name)
                if found and found["settings"]["model"] == model:
                    discard(self.artifacts / name)

    def staging(self, table: str, fingerprint: str) -> Folder:
        """Return the folder in which to write a table before it is published."""
        return self.artifacts / f"export-{fingerprint}" / table

    def publish(
        self,
        config: Config,
        model: Artifact,
        metrics: Mapping[str, Any] | None,
        tables: Mapping[str, str],
        staged: list[str],
    ) -> None:
        """Show `model`, and of its `tables` (name: fingerprint) those held already or `staged`.

        Each step may be repeated, so the next run finishes what an interrupted one began.
        """
        shown = self.state["tables"]
        kept = {name: shown[name] for name in tables if self.holds(name, tables[name])}
        stale = [name for name in TABLES if name in shown and name not in kept]
        if not self.is_empty and self.state["model"] != model.fingerprint:
            stale += REPORTS
        self.refuse_losses(config)
        for name in stale:
            self._set_aside(name)
        self.state |= {"model": model.fingerprint, "config": dump(config), "tables": kept}
        self._save()

        self._write_config(config)
        history = model.folder.read_bytes(HISTORY)
        if not self.top.exists(HISTORY) or self.top.read_bytes(HISTORY) != history:
            self.top.write_bytes(HISTORY, history)
        add_events(self.top, read_history(model.folder))
        for name in staged:
            source = f"artifacts/export-{tables[name]}"
            kept[name] = {"fingerprint": tables[name], **_described(self.top / source, name)}
            kept[name]["checksums"] = _checksums(self.top / source, name)
            self._move(name, source, target="")
            self.top.remove(source)
        if metrics is not None:
            self.top.write_json("metrics.json", metrics)

    def refuse_losses(self, config: Config) -> None:
        """Refuse a run that would replace a user's file, or change its own input."""
        shown = self.state["tables"]
        for name in (name for name in exported_tables(config) if name not in shown):
            for path in own_paths(self.top, name):
                raise InputError(
                    f"this run did not write {self.top / path}, and would replace it.\n"
                    "Move it away, or set another output."
                )
        inputs = [x for table in config.data.nodes for x in (*table.path, *table.feature_files)]
        inputs += [x for table in config.data.edges for key in PARTS for x in getattr(table, key)]
        inputs += [*config.data.labels.path, *filter(None, [config.data.database])]
        for path, parent in itertools.product(inputs, (self.top, self.top / "previous")):
            if any(names_own(path, parent, name) for name in shown):
                raise InputError(
                    f"the input {path} is a result in {self.top}, which this run would replace.\n"
                    "Set another output."
                )
        for path, (key, folder) in itertools.product(inputs, folders(config).items()):
            if lies_in(folder, path):
                raise InputError(
                    f"{key}: {folder} lies in the input {path}, so its files would be read as "
                    f"tables.\nSet {key} to a folder outside that."
                )

    def _set_aside(self, name: str) -> None:
        if not own_paths(self.top, name):
            return
        if self.top.is_file("previous"):
            raise InputError(
                f"{self.top / 'previous'} is a file or a link, where the run keeps the results "
                "that it replaces.\nMove it away. The same command goes on from here."
            )
        remove_own(self.top / "previous", name)
        self._move(name, source="", target="previous")
        if name == "config.yaml" and "config" in self.state:  # the file may have been edited
            text = yaml.safe_dump(self.state["config"], sort_keys=False, allow_unicode=True)
            (self.top / "previous").write_text(name, text)

    def _move(self, name: str, source: str, target: str) -> None:
        """Note the move first: it may go file by file, and be cut off."""
        self.state["moving"] = {"name": name, "source": source, "target": target}
        self._save()
        self._finish_move()

    def _finish_move(self) -> None:
        if moving := self.state.pop("moving", None):
            source = self.top / moving["source"]
            for path in own_paths(source, moving["name"]):
                source.move(path, self.top / moving["target"])
            self._save()

    def _shows(self, config: str) -> bool:
        """Whether config.yaml says the same as that text. A user's comments in it do not count."""
        with suppress(FileNotFoundError, yaml.YAMLError):
            shown = self.top.read_bytes("config.yaml")
            return shown == config.encode() or parse(shown) == parse(config)
        return False

    def _write_config(self, config: Config) -> None:
        if not self._shows(text := to_yaml(config)):
            self.top.write_text("config.yaml", text)
        if self.state.get("output") != config.output:
            self.state["output"] = config.output  # which tells a copied run from an edited output
            self._save()

    def _save(self) -> None:
        self.top.write_json(STATE, self.state)


def _described(parent: Folder, table: str) -> dict[str, Any]:
    folder, names = parent / table, own_names(parent, table)
    stamps = folder.stamps()
    return {"files": {x: folder.size(x) for x in names}, "stamps": list(map(stamps.get, names))}


def _checksums(parent: Folder, table: str) -> dict[str, str]:
    return all_checksums(parent / table, own_names(parent, table))
