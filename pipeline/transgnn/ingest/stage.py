"""The ingest stage: the user's tables in, the graph store out."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from transgnn.config.baseline import BASELINE, off_baseline
from transgnn.config.data import Nodes
from transgnn.config.schema import Config
from transgnn.config.section import changed
from transgnn.execution.budget import host_budget
from transgnn.execution.executor import Executor
from transgnn.graph.events import FORMAT
from transgnn.graph.schema import Schema
from transgnn.graph.store import Graph, GraphFacts
from transgnn.ingest.columns.kinds.words import UNHASHED
from transgnn.ingest.columns.leaks import leaking_columns
from transgnn.ingest.columns.sentences import embed, write_texts
from transgnn.ingest.database.leaks import leak_warnings
from transgnn.ingest.database.windows import plan_windows
from transgnn.ingest.datasets.finding import find_format
from transgnn.ingest.describe import UNDERSTOOD, summary
from transgnn.ingest.edges.files import PARTS, find_edge_files, open_edges
from transgnn.ingest.edges.holdout import keeps_latest, shares
from transgnn.ingest.edges.reading import open_edge_tables, read_edges
from transgnn.ingest.edges.structure import write_structure
from transgnn.ingest.events.columns import label_columns, label_wording, with_given_labels
from transgnn.ingest.events.stage import EventWriter
from transgnn.ingest.follow_ups import add_lost_ids, lacks_ids, with_any_ids
from transgnn.ingest.nodes.census import IDS
from transgnn.ingest.nodes.columns import missing_label, node_columns
from transgnn.ingest.nodes.opening import open_node_tables
from transgnn.ingest.nodes.order import put_in_order, take_census, type_order
from transgnn.ingest.nodes.store import write_nodes
from transgnn.ingest.nodes.supervision import read_labels
from transgnn.ingest.problems import (
    MAX_LISTED,
    any_reported,
    attempt,
    collecting,
    count_reported,
    report,
    reworded,
)
from transgnn.ingest.read.cells import listed
from transgnn.ingest.read.files import find_files, list_files
from transgnn.ingest.read.watching import Watch, watching
from transgnn.ingest.understood import understood
from transgnn.ingest.workers import working
from transgnn.monitor.progress import keeping_warnings, quietly, say, warn
from transgnn.storage import audit
from transgnn.storage.artifact import SCRATCH, Artifact, Facts, build, fingerprint
from transgnn.storage.folder import Folder

CHECKED_FILES = 16  # of each table; the headers of any others are read when the work starts
ONE_TASK_BYTES = 2**24  # of input; a cluster would take longer to start tasks than to read it


def ingest(
    config: Config,
    root: Folder,
    executor: Executor,
    trained: GraphFacts | None = None,
    all_problems: bool = False,
    schema: Schema | None = None,
) -> Artifact:
    """Return the store of `config`'s graph, and make it under `root` unless it is there.

    With `trained`, the facts of a model's own graph, columns and types are treated as they were.
    `schema` is that of the database from which the tables were made.
    """
    config = _with_words(config)
    with watching() as watch:
        settings = _settings(config, trained)
    settings |= {"database": changed(schema), "format": FORMAT} if schema else {}
    known = True

    def make(folder: Folder) -> Facts:
        nonlocal known
        known, sentences = False, None
        if any(nodes.text_model for nodes in config.data.nodes):
            embedded = partial(_make_sentences, config, trained, all_problems, watch, executor)
            read = {key: settings[key] for key in ("nodes", "task", "trained")}
            sentences = build(root, "sentences", read, embedded).folder
        work = partial(_make_store, config, trained, schema, all_problems, sentences, folder)
        size = sum(file.size for files, _ in watch.firsts.values() for file in files)
        if executor.is_local or size <= ONE_TASK_BYTES:
            return watch.call(executor, partial(work, None))
        return watch.call(Executor(), partial(work, executor))

    artifact = build(root, "graph", settings, make, settings.get("format", 1))
    for message in artifact.facts.get("warnings", []) if known else ():
        warn(message)
    if not all_problems:  # `check` prints it as its result
        say(summary(artifact.facts))
        if UNDERSTOOD not in artifact.facts:
            say("  read by an earlier release; `transgnn check` tells whether that was right")
    for name in artifact.facts["leaks"]:
        warn(
            f'column "{name}" gives the label away. Unless it is known before the label, set '
            f"data.{'edges' if config.data.labelled_edges else 'nodes'}.kinds.{name}=skip."
        )
    return artifact


def _with_words(config: Config) -> Config:
    """A column's transform sees only its table's settings, so those carry `features.text`."""
    if config.features.text == "hashed":
        return config
    usual, unhashed = BASELINE["data.nodes.text_width"], {"text_width": UNHASHED}
    nodes = [
        x.model_copy(update=unhashed) if x.text_width == usual else x for x in config.data.nodes
    ]
    return config.model_copy(update={"data": config.data.model_copy(update={"nodes": nodes})})


def check_inputs(config: Config) -> None:
    """Refuse, within seconds, input whose files or columns are not what the config says."""
    if config.data.path:
        find_format(config.data)
    if config.data.path or config.data.database:
        return
    for edges in with_given_labels(config).data.edges:
        open_edges(dict(list(find_edge_files(edges).items())[:CHECKED_FILES]), edges)
    if (
        config.trained or config.train.init_from
    ):  # which columns it needs is known only from the model
        return
    columns = [
        node_columns(find_files(nodes.path, "data.nodes.path")[:CHECKED_FILES], nodes, config)
        for nodes in config.data.nodes
        if nodes.path
    ]
    if config.data.labels.path:
        with reworded(label_wording(config)):
            label_columns(config, config.data.labels)
    if _needs_node_labels(config) and not any("label" in part.roles for part in columns):
        raise missing_label(columns)


def _needs_node_labels(config: Config) -> bool:
    return bool(config.entry.labels) and not config.entry.level.events


def _settings(config: Config, trained: GraphFacts | None) -> dict[str, Any]:
    """Return all that the store depends on."""
    data = config.data

    def by_content(nodes: Nodes) -> dict[str, Any]:
        return off_baseline(nodes, "data.nodes") | {
            key: [file.identity() for file in find_files(getattr(nodes, key), f"data.nodes.{key}")]
            for key in ("path", "feature_files")
        }

    settings = {
        "nodes": list(map(by_content, data.nodes)),
        "edges": [off_baseline(edges, "data.edges", exclude=set(PARTS)) for edges in data.edges],
        "edge_files": [
            [[file.identity(), part] for file, part in find_edge_files(edges).items()]
            for edges in data.edges
        ],
        "directed": [data.directed, data.reverse],
        "task": [config.task.kind, config.task.log_scale],
        "inductive": config.train.inductive,
        "trained": trained and [fingerprint(changed(trained)), bool(config.trained)],
    }
    if config.entry.level.events:
        if data.labels.path:
            files = [file.identity() for file in find_files(data.labels.path, "data.labels.path")]
            settings["labels"] = off_baseline(data.labels, "data.labels") | {"path": files}
        settings |= {} if data.until is None else {"until": data.until}
        own = data.label_table or data.labelled_edges
        settings |= {"seed": config.seed} if own and not (own.split or own.time) else {}
        return settings | {"format": FORMAT, "repeats": config.task.repeats and shares(config)}
    if not config.task.entry.labels:
        settings["shares"] = shares(config)
        settings |= {"latest": True} if keeps_latest(config) else {}
    draws_edges = not config.task.entry.labels and any(shares(config)) and not data.edges[0].time
    if draws_edges or (config.train.inductive and not any(nodes.split for nodes in data.nodes)):
        settings["seed"] = config.seed
    return settings


def _mention_passed_over(config: Config) -> None:
    named = [("data.nodes.path", nodes.path) for nodes in config.data.nodes]
    named += [(f"data.edges.{key}", getattr(x, key)) for x in config.data.edges for key in PARTS]
    for setting, paths in (*named, ("data.labels.path", config.data.labels.path)):
        passed = list_files(paths, setting).passed_over
        for reason in dict.fromkeys(passed.values()):
            names = [file.name for file in passed if passed[file] == reason]
            say(f"{setting}: passed over {listed(names)}, as {reason}")


def _make_sentences(
    config: Config,
    trained: GraphFacts | None,
    goes_on: bool,
    watch: Watch,
    executor: Executor,
    folder: Folder,
) -> Facts:
    work = partial(_write_texts, config, trained, goes_on, folder / SCRATCH)
    for key, (model, rows) in watch.call(executor, work).items():
        embed(model, folder / SCRATCH / key, rows, executor, folder / key)
    return {}


def _write_texts(
    config: Config, trained: GraphFacts | None, goes_on: bool, folder: Folder
) -> dict[str, tuple[str, int]]:
    """Return each text column's model and rows."""
    found = {}
    with (
        collecting(goes_on),
        quietly(),
        working(folder, None, host_budget(config.memory)) as workers,
    ):
        for table in open_node_tables(config, trained, workers)[0]:  # the store says it all again
            for key, column in table.sentence_columns(workers).items():
                found[key] = str(table.nodes.text_model), len(column)
                write_texts(column, folder / key)
    return found


def _make_store(
    config: Config,
    trained: GraphFacts | None,
    schema: Schema | None,
    goes_on: bool,
    sentences: Folder | None,
    folder: Folder,
    cluster: Executor | None,
) -> Facts:
    with (
        keeping_warnings() as warnings,
        collecting(goes_on),
        attempt(),
        ExitStack() as stack,
        working(folder, cluster, host_budget(config.memory)) as workers,
    ):
        _mention_passed_over(config)
        scratch, edges = workers.scratch, open_edge_tables(with_given_labels(config))
        before, has_events = count_reported(), config.entry.level.events
        tables, are_whole = open_node_tables(config, trained, workers)
        if are_flawed := count_reported() > before:
            stack.enter_context(quietly())  # what more it would say is of a graph with gaps
        is_named = any(nodes.label for nodes in config.data.nodes)
        is_named |= any("label" in table.columns.roles for table in tables)
        if are_whole and _needs_node_labels(config) and not (is_named or config.trained):
            report(missing_label([table.columns for table in tables]))
        is_bipartite, first = config.task.entry.bipartite, [x.settings for x in edges[:1]]
        ends = [str(name) for x in first for name in (x.source_type, x.target_type) if is_bipartite]
        ends = [table.name for table in schema.tables] if schema else ends
        census, labels = take_census(workers, tables, ends, trained), None
        with attempt(is_doubtful=are_flawed):
            labels = read_labels(config, tables, trained, workers) if not has_events else None
        if not are_whole or (are_flawed and any(map(lacks_ids, tables))):
            edges = list(map(with_any_ids, edges))
        elif are_flawed:
            add_lost_ids(tables, census)
        before = count_reported()
        events = EventWriter(config, trained, census, folder, bool(schema)) if has_events else None
        records = read_edges(config, edges, census, events.add_nodes if events else lambda: None)
        # Where no edge finds its nodes, the column of ids is in doubt, and so are their repeats.
        if count_reported() > before and records.tables and not (records.count or are_flawed):
            return {}
        if any_reported() and not len(census):
            return {}
        order = put_in_order(census, type_order(census.types, ends, trained), tables, folder)
        of_events = events.write(order, records) if events and not any_reported() else {}
        seen = events.seen if events else None
        facts = write_nodes(
            config, order, labels, trained, sentences, folder, workers, seen, bool(schema)
        )
        if any_reported():
            return {}
        read = understood(config, order, records)
        del order, tables, labels, events
        scratch.remove(IDS)
        structure = write_structure(config, records, len(census), trained, folder)
    digests = facts["digests"] | structure["digests"] | of_events.get("digests", {})
    facts |= structure | of_events | {"digests": digests, "bipartite": is_bipartite}
    graph = Graph(folder, GraphFacts(**facts, database=schema))
    if schema:
        audit.reading(folder, partial(_finish_database, config, graph, trained, warnings))
    leaks = [] if trained or schema else audit.reading(folder, partial(leaking_columns, graph))
    told = {"leaks": leaks, "warnings": warnings[:MAX_LISTED], UNDERSTOOD: read}
    return facts | graph.facts.model_dump() | told


def _finish_database(
    config: Config, graph: Graph, trained: GraphFacts | None, warnings: list[str]
) -> None:
    if events := graph.facts.events:
        events.windows = (
            trained.events.windows if trained and trained.events else plan_windows(graph)
        )
    if config.task.entry.labels and not trained:
        for message in leak_warnings(graph, config.seed, bool(config.data.labels.time)):
            warn(message)
            warnings.append(message)
