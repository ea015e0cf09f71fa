"""From the user's config to one without `auto`, and from that to the spec."""

from collections import defaultdict
from dataclasses import fields
from operator import attrgetter
from typing import Any, TypeVar

from transgnn.config.registry import BRANCHES, ENCODINGS, load
from transgnn.config.schema import Config
from transgnn.config.section import Section, dump
from transgnn.config.spec import LoaderSpec, ModelSpec, RunSpec, SamplesSpec, TaskSpec, TrainSpec
from transgnn.defaults.ignored import unread
from transgnn.defaults.shared import ALWAYS, DRAWN, GraphStats, Values, by_size, is_default_model
from transgnn.graph.store import Graph
from transgnn.loader.reach import refresh_rows, training_rows
from transgnn.models import transgnn
from transgnn.monitor.progress import warn

Spec = TypeVar("Spec")


def measure(config: Config, graph: Graph) -> GraphStats:
    return load(config.entry.level.defaults).measure(config, graph)


def resolve(config: Config, stats: GraphStats) -> Config:
    """Return `config` with no `auto` left in what is learned. Say what has no effect."""
    resolved = quietly_resolved(config, stats)
    if not config.trained:
        _mention_ignored(config, resolved, stats)
        _mention_left_out(config, stats)
    return resolved


def quietly_resolved(config: Config, stats: GraphStats) -> Config:
    values = _values(config, stats)
    unrefreshed = {key: values.pop(key) for key in ("features.labels", "train.average")}
    config = _fill(config, values)
    if "auto" in (config.model.sample_states, config.loader.draw):
        config = _cheapest_samples(config, stats)
    # A refresh would bring a node's own label back to it, and reads the latest weights.
    is_refreshed = config.model.sample_states == "stored" or config.samples.update != "none"
    return _fill(config, ALWAYS if is_refreshed else unrefreshed)


def _mention_ignored(config: Config, resolved: Config, stats: GraphStats) -> None:
    """A value that the run would have chosen itself, as a stored config is full of, is passed."""
    reasons = unread(resolved, spec_of(resolved, stats.num_nodes))
    plain = _without(config, *reasons)
    chosen = _without(config, *(key for key in reasons if attrgetter(key)(plain) == "auto"))
    forms, keys = (config, plain, quietly_resolved(chosen, stats)), defaultdict(list)
    for key, reason in reasons.items():
        given, default, found = map(attrgetter(key), forms)
        if given not in (default, found if default == "auto" else default):
            keys[reason].append(key)
    for reason, named in keys.items():
        warn(f"{', '.join(named)} {'are' if named[1:] else 'is'} ignored {reason}.")


def _mention_left_out(config: Config, stats: GraphStats) -> None:
    values, usual = _values(config, stats), _values(_without(config, "model.order"), stats)
    added = ("model.bypass", "samples.near", "features.labels", "task.blend")
    keys = [key for key in added if attrgetter(key)(config) == "auto"]
    if left := [f"{key}={str(usual[key]).lower()}" for key in keys if usual[key] != values[key]]:
        warn(f"a given model.order leaves out {', '.join(left)}, which the default model has.")


def _without(config: Config, *keys: str) -> Config:
    """Return `config` with the defaults of `keys`, unchecked."""
    for key in keys:
        part, name = key.split(".")
        section = getattr(config, part)
        default = type(section).model_fields[name].get_default(call_default_factory=True)
        config = config.model_copy(update={part: section.model_copy(update={name: default})})
    return config


def _values(config: Config, stats: GraphStats) -> Values:
    values: Values = ALWAYS | by_size(stats)
    task = config.task
    blends = task.baselines and not task.custom and task.kind != "embedding"
    is_default = is_default_model(config) if task.entry.labels else config.model.kind == "transgnn"
    values["task.blend"] = blends and is_default
    values["task.calibrate"] = bool(task.entry.labels) and not task.custom
    values |= load(config.entry.level.defaults).values(config, stats)
    values |= {"model.encoders": "by_type"} if config.data.database else {}
    values["model.hidden"] += -values["model.hidden"] % config.model.heads
    if config.model.kind == "transgnn" and config.model.order.isupper():
        values["loader.fanout"] = [10] * config.model.order.count("G")
    return values


def _fill(config: Config, values: Values) -> Config:
    tree = dump(config)
    for key, value in values.items():
        section, name = key.split(".")
        if tree[section][name] == "auto":
            tree[section][name] = value
    return Config.model_validate(tree)


def _cheapest_samples(config: Config, stats: GraphStats) -> Config:
    """Keep the cost of the samples near that of the GNN layers alone.

    Stored states do, but only where an epoch is long enough to pay for their refresh.
    """
    fresh = _fill(config, {"model.sample_states": "fresh", "loader.draw": DRAWN})
    if config.model.bypass == "samples" or config.features.labels is True:  # neither is stored
        return fresh
    if not stats.searches:
        return fresh
    stored = _fill(config, {"model.sample_states": "stored", "loader.draw": DRAWN})
    spec = spec_of(stored, stats.num_nodes)
    epoch = training_rows(spec, stats.num_nodes, stats.num_train)
    if refresh_rows(spec, stats.num_nodes) > config.train.refresh_share * epoch:
        return fresh
    if all(layer.stored for layer in spec.layers if layer.reads == "samples"):
        return _fill(config, {"model.sample_states": "stored", "loader.draw": -1})
    return stored


def spec_of(config: Config, num_nodes: int, positive: int = 1) -> RunSpec:
    """Take a config that `resolve` returned."""
    task, encodings = config.task, config.encodings
    model, samples = _copied(ModelSpec, config.model), _copied(SamplesSpec, config.samples)
    loader = _copied(LoaderSpec, config.loader, fanout=tuple(config.loader.fanout))
    layers, branch = (
        transgnn.layers(model, loader, samples, num_nodes),
        BRANCHES.get(config.model.bypass),
    )
    has_events = config.entry.level.events
    layers = transgnn.on_events(layers) if has_events else layers
    kinds = set(encodings.kinds) if model.kind == "transgnn" else set()
    extra = {"known": config.features.labels, "structural": config.features.structural}
    extra["histories"] = has_events
    return RunSpec(
        seed=config.seed,
        task=_copied(
            TaskSpec,
            task,
            entry=config.entry,
            positive=positive,
            width=config.model.hidden,
            rate=config.train.lr,
            monitor=config.train.monitor,
            negatives=task.negatives * task.entry.level.negatives,
            temperature=1.0 if task.temperature == "auto" else task.temperature,
            item_length=None if task.item_length == "auto" else task.item_length,
        ),
        samples=samples,
        model=model,
        loader=loader,
        train=_copied(TrainSpec, config.train),
        memory=config.memory,
        layers=layers,
        branch=branch,
        encodings={
            kind: {name: getattr(encodings, key) for name, key in entry.settings.items()}
            for kind, entry in ENCODINGS.items()
            if kind in kinds
        },
        hop_counts=(encodings.max_hops + 2) * ("hops" in kinds),
        max_hops=encodings.max_hops,
        needs=transgnn.artifacts(model, layers, kinds, branch)
        | {x for x in extra if extra[x] is True},
    )


def _copied(form: type[Spec], section: Section, **instead: Any) -> Spec:
    names = (field.name for field in fields(form))  # type: ignore[arg-type]
    return form(**{name: getattr(section, name) for name in names if name not in instead} | instead)
