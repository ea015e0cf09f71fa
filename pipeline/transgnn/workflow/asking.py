"""Explain a node, and search a run in the ways that its exported index cannot."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.cluster.connect import executor_for
from transgnn.config.load import load_config
from transgnn.errors import InputError
from transgnn.execution.shards import map_shards, ranges
from transgnn.infer.export import part_file
from transgnn.infer.search import Matches, check_k, mention_unknown
from transgnn.live import explaining
from transgnn.live.answers import Id, Live, Question
from transgnn.live.opened import Opened
from transgnn.storage.artifact import SCRATCH, fingerprint
from transgnn.storage.folder import Folder, located
from transgnn.workflow.opening import extras_of, open_run
from transgnn.workflow.run_folder import folders

Place = str | os.PathLike[str]
SOURCES, RESULTS = 2**13, 2**22  # of a task, at most
MANY_PAIRS = 2**33  # of sources and targets; from here on, an approximate index pays


@contextmanager
def live_run(run: Place, with_states: bool = False) -> Iterator[Live]:
    with ExitStack() as stack:
        opened = open_run(located(run))
        yield Live(extras_of(opened, stack).with_states(opened) if with_states else opened)


def explain(run: Place, id: str | int, *, type: str | None = None) -> dict[str, Any]:
    """Return a node's `prediction`, and the `columns`, `neighbors` and `samples` that moved it.

    Each has the `effect` that is lost without it, and its size as `weight`; the heaviest is first.
    `type` is the id's node type, where several have it.
    """
    with live_run(run, with_states=True) as live:
        kinds = live.labelled_kinds()
        [node] = live.find(live.names, [id], type, kinds[0] if len(kinds) == 1 else None)
        if node < 0:
            raise InputError(f'no {type or "node"} has the id "{id}".\nWrite it as in the input.')
        return explaining.explain(live, int(node))


def matches(run: Place, skips: bool, **asked: Any) -> Matches:
    """Answer as `similar` and `recommend` do."""
    with live_run(run) as live:
        [found] = live.answer([question := Question(**asked)])
    if found["unknown"]:
        unknown = list(dict.fromkeys(map(str, found["unknown"])))
        mention_unknown(unknown, len(set(question.ids)), question.type or "node", skips)
    return found["results"]


def recommend_all(
    run: Place,
    output: Place,
    *overrides: str,
    k: int = 10,
    allowed: Iterable[Id] | None = None,
    excluded: Iterable[Id] = (),
    relation: str | None = None,
) -> str:
    """Write every source's k best targets to the Parquet file `output`, and return its path.

    It has `id`, `neighbor`, `rank` and `score`. `overrides` such as `cluster.address=...` say where
    the work runs. The other options are those of `recommend`.
    """
    check_k(k)
    opened, target = open_run(located(run)), located(output)
    for key in (
        x.partition("=")[0] for x in overrides if not x.startswith(("cluster.", "memory."))
    ):
        raise InputError(f"{key} does not apply to recommending.\nGive only settings of cluster.")
    if Path(target).is_dir():
        raise InputError(f"the results would replace the folder {target}.\nName a file.")
    config = load_config(opened.config, "train.workers=1", "cluster.address=auto", *overrides)
    question = Question(
        "recommend", (), None, k, None if allowed is None else [*allowed], [*excluded], relation
    )
    parent, _, name = target.rpartition("/")
    scratch = (
        Folder(parent or "/", folders(config)["output"].cache)
        / f".{SCRATCH}-{fingerprint({'name': name})}"
    )
    scratch.remove("parts")
    try:
        with executor_for(config) as executor:
            count = executor.call("export", partial(_count_sources, opened, question))
            every = ranges(range(count), max(min(SOURCES, RESULTS // k), 1))
            work = partial(_recommend_part, opened, question, scratch / "parts")
            map_shards(executor, "export", "recommending", work, every, lambda _: False)
        _join([(scratch / "parts", part_file(x)) for x in every], Folder(parent or "/"), name)
    finally:
        _loaded.clear()
        Folder(parent or "/").remove(scratch.url.rpartition("/")[2])
    return target


_loaded: dict[str, tuple[Live, ExitStack]] = {}  # so that each task need not open the run again


def _live(run: Opened) -> Live:
    key = f"{run.outputs.folder} {run.patch and run.patch.fingerprint}"
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = (live := Live(run)), (stack := ExitStack())
        if len(run.graph.ends[0]) * len(run.graph.ends[1]) >= MANY_PAIRS:
            live.searcher.add_indices(partial(extras_of(run, stack).build, "approximate"), True)
    return _loaded[key][0]


def _sources(live: Live) -> np.ndarray:
    span = live.run.graph.ends[0]
    kinds = [0] if live.facts.bipartite else range(len(live.names.spans))
    return np.append(np.arange(span.start, span.stop), live.names.new_of(kinds))


def _count_sources(run: Opened, question: Question) -> int:
    """A question that cannot be answered is refused here."""
    sources = _sources(live := _live(run))
    live.best(question, live.engine.stored, sources[:1])
    return len(sources)


def _recommend_part(run: Opened, question: Question, folder: Folder, part: range) -> None:
    live = _live(run)
    sources, ids = _sources(live)[part.start : part.stop], live.names.column()
    best = live.best(question, live.engine.stored, sources)
    ends = {
        "id": sources.repeat([len(x) for x, _ in best]),
        "neighbor": np.concatenate([x for x, _ in best]),
    }
    columns = {name: ids.take(x) for name, x in ends.items()}
    columns["rank"] = np.concatenate([np.arange(len(x), dtype=np.int32) for x, _ in best])
    columns["score"] = np.concatenate([x for _, x in best], dtype=np.float32)
    for name, nodes in zip(("type", "neighbor_type"), ends.values(), strict=True):
        if live.names.types and not live.facts.bipartite:
            columns[name] = pa.array(live.names.types).take(live.names.types_of(nodes))
    with folder.writing(part_file(part), keep=False) as path:
        pq.write_table(pa.table(columns), path)


def _join(parts: list[tuple[Folder, str]], folder: Folder, name: str) -> None:
    tables = (pq.read_table(x.local(own)) for x, own in parts)
    first = next(tables)
    with folder.writing(name) as path, pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
