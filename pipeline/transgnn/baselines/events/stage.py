"""Fit the simple methods on the examples' histories, blend them with the model, and score all."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.baselines.events.methods import Asked, Tabler, fit_method, method_of
from transgnn.baselines.job import Job
from transgnn.baselines.labels.blended import NETWORK
from transgnn.baselines.labels.choosing import PARTS, Chosen, Outputs, beside, choose, final_scores
from transgnn.baselines.labels.method import Fitted
from transgnn.baselines.labels.panel import read_fitted, write_fitted
from transgnn.baselines.labels.pool import Pool
from transgnn.baselines.labels.targets import Targets
from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill, ranges
from transgnn.graph.events import Events
from transgnn.graph.examples import Examples
from transgnn.graph.split import Split, is_labelled
from transgnn.models.running import Runner
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread
from transgnn.tasks.edges import some_of
from transgnn.tasks.forecast import Basket, Forecast
from transgnn.tasks.several import Part, joined, parts_of

TABLE_VALUES = 2**25  # of a part's examples that the methods get
SHARD = 2**16


def blend(job: Job, executor: Executor, folder: Folder) -> Facts:
    try:
        found = executor.call("export", partial(_compare, job, folder))
        every = ranges(range(job.saved.prepared.graph.events.facts.stop), SHARD) or [range(0)]
        work = partial(_shard, job, found["chosen"], folder)
        fill(executor, "export", "blending", work, every, folder)
        return found | executor.call("export", partial(final_scores, job, found["applied"], folder))
    finally:
        Runner.forget()


class Blend:
    """Turns the network's outputs for any examples into the final ones."""

    def __init__(self, runner: Runner, chosen: list[Facts], folder: Folder) -> None:
        self.tabler, self.parts = Tabler(runner.loader), parts_of(runner.model.node_task)
        self.chosen = list(map(Chosen.of, chosen))
        names = [f"{x}.{at}" for at, own in enumerate(self.chosen) for x in own.methods]
        fitted, columns = read_fitted(names, folder), self.tabler.columns()
        self.methods = [
            {x: method_of(x, fitted[f"{x}.{at}"], own.targets, columns[x]) for x in own.methods}
            for at, own in enumerate(self.chosen)
        ]

    def __call__(self, network: ndarray, asked: Asked) -> ndarray:
        pools, found = [own.pools["blend"] for own in self.chosen], []
        table = self.tabler(asked) if any(len(pool.weights) > 1 for pool in pools) else network
        for part, pool, methods in zip(self.parts, pools, self.methods, strict=True):
            outputs = {name: methods[name](table) for name in pool.weights if name != NETWORK}
            found.append(pool(outputs | {NETWORK: network[:, part.outputs]}))
        return np.concatenate(found, 1)


def asked_in(events: Events, rows: ndarray) -> Asked:
    return Asked(events.of_examples("ends")[rows], events.of_examples("times")[rows], rows)


def _compare(job: Job, folder: Folder) -> Facts:
    """Choose or adopt the blend of each label column, and set it beside each method."""
    runner, events = Runner.of(job.saved), job.saved.prepared.graph.events
    tabler, parts = Tabler(runner.loader), parts_of(job.saved.load().node_task)
    named = PARTS if job.earlier else {"train": Split.TRAIN} | PARTS
    most = TABLE_VALUES // tabler.width
    examples = {name: _some(events.examples(x), most, parts[0]) for name, x in named.items()}
    tables = {
        name: tabler(asked_in(events, x.items)) for name, x in examples.items() if job.baselines
    }
    network = {x: spread(job.outputs.folder, "outputs")[examples[x].items] for x in PARTS}
    fitted: dict[str, Fitted] = {}
    columns = [_Column(job, x, tabler, examples, tables, network).compare(fitted) for x in parts]
    write_fitted(fitted, folder)
    found = columns[0] if len(parts) == 1 else _together(parts, columns)
    offsets = np.concatenate([x["offsets"] for x in columns]).tolist()
    found = {name: x for name, x in found.items() if name != "offsets"}
    return found | {"chosen": [x["chosen"] for x in columns], "applied": {"offsets": offsets}}


def _some(examples: Examples, most: int, part: Part) -> Examples:
    if not isinstance(part.task, Basket) or len(examples) <= most:
        return examples[some_of(most, len(examples))]
    users = np.unique(turns := part.task.turns(examples.labels))  # each is ranked whole
    return examples[np.isin(turns, users[some_of(len(users) * most // len(turns), len(users))])]


def _together(parts: list[Part], columns: list[Facts]) -> Facts:
    names = [x for x in columns[0]["baselines"] if all(x in own["baselines"] for own in columns)]
    return {
        "baselines": {
            name: {x: joined(parts, [own["baselines"][name][x] for own in columns]) for x in PARTS}
            for name in names
        }
    }


class _Column:
    """The examples that have a label in one column."""

    def __init__(
        self,
        job: Job,
        part: Part,
        tabler: Tabler,
        examples: Mapping[str, Examples],
        tables: Mapping[str, ndarray],
        network: Mapping[str, ndarray],
    ) -> None:
        self.job, self.part, self.task, self.tabler = job, part, part.task, tabler
        labels = {name: part.labels(x.labels) for name, x in examples.items()}
        kept = {name: _rows(is_labelled(x)) for name, x in labels.items()}
        self.labels = {name: x[kept[name]] for name, x in labels.items()}
        self.tables = {name: x[kept[name]] for name, x in tables.items()}
        self.network = {name: x[kept[name], part.outputs] for name, x in network.items()}

    def compare(self, fitted: dict[str, Fitted]) -> Facts:
        """Add its methods to `fitted`."""
        job, at, columns = self.job, self.part.at, self.tabler.columns()
        chosen = Chosen.of(job.earlier.facts["chosen"][at]) if job.earlier else None
        targets = chosen.targets if chosen else self._targets()
        if job.earlier and chosen:
            own = read_fitted([f"{x}.{at}" for x in chosen.methods], job.earlier.folder)
        else:
            tried = {
                f"{x}.{at}": self._fit(x, targets, y) for x, y in columns.items() if self.tables
            }
            own = {name: x for name, x in tried.items() if x}
        fitted |= own
        names = [name.rpartition(".")[0] for name in own]
        outputs: dict[str, Outputs] = {x: {NETWORK: self.network[x]} for x in PARTS}
        for name, learned in zip(names, own.values(), strict=True):
            method = method_of(name, learned, targets, columns[name])
            for part in PARTS:
                outputs[part][name] = method(self.tables[part])
        if not chosen:
            rows, labels = self._learned("val")
            val = {name: x[rows] for name, x in outputs["val"].items()}
            chosen = choose(job, self.task, targets, val, labels, names)
        (pool, offsets), found = chosen.applied("blend", job)
        ways = {name: chosen.way(name) for name in names}
        for part in PARTS if self.tables else ():
            outputs[part] |= (rules := self.tabler.rules(self.tables[part]))
            ways |= {name: (Pool({name: 1.0}), np.zeros(1)) for name in rules}
        found = {} if isinstance(self.task, Forecast) else found
        found |= beside(self.task, (pool, offsets), ways, outputs, self.labels)
        found |= {"blend": chosen.shares} if len(pool.weights) > 1 else {}
        return found | {
            "chosen": asdict(chosen),
            "offsets": np.broadcast_to(offsets, targets.width),
        }

    def _learned(self, name: str) -> tuple[ndarray | slice, ndarray]:
        """Return the rows of a part that methods learn from, and their labels for `Targets`."""
        labels = self.labels[name]
        if not isinstance(self.task, Forecast):
            return slice(None), labels
        rows = _rows(self.task.are_fitted(labels))
        return rows, self.task.happened(labels[rows])[:, None].astype(np.int8)

    def _targets(self) -> Targets:
        labels = self._learned("train")[1]
        if isinstance(self.task, Forecast):
            return Targets("flags", [float((labels.sum() + 0.5) / (len(labels) + 1))])
        return Targets.of(
            self.task.settings,
            self.task.facts,
            labels if len(labels) else np.zeros(1, labels.dtype),
        )

    def _fit(self, name: str, targets: Targets, columns: slice) -> Fitted | None:
        parts = ((self.tables[x], *self._learned(x)) for x in ("train", "val"))
        return fit_method(
            name, targets, [(table[rows, columns], labels) for table, rows, labels in parts]
        )


def _rows(kept: ndarray) -> ndarray | slice:
    """A slice copies nothing."""
    return slice(None) if kept.all() else kept


def _shard(job: Job, chosen: list[Facts], folder: Folder, shard: range) -> Outputs:
    events = job.saved.prepared.graph.events
    outputs, rows = (
        np.array(spread(job.outputs.folder, "outputs")[shard.start : shard.stop]),
        events.scored(shard),
    )
    if len(rows):
        final = Blend(Runner.of(job.saved), chosen, folder)
        outputs[rows - shard.start] = final(outputs[rows - shard.start], asked_in(events, rows))
    return {"outputs": outputs}
