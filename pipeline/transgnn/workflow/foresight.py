"""Refuse a run that cannot work before its tables are read, and warn of one that may not."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.execution.budget import host_budget, require_host
from transgnn.execution.executor import Work
from transgnn.execution.gpu import has_nvidia_device
from transgnn.ingest.glance import glance, input_bytes
from transgnn.loader.step_sizes import NODE_BYTES
from transgnn.monitor.progress import say, warn
from transgnn.storage.space import free_bytes, nearest, size_text
from transgnn.workflow.estimate import Cost, Estimate, as_facts, as_lines, peak_disk
from transgnn.workflow.run_folder import folders

MIN_BYTES = 2**22  # of input; less is read about as soon as it is judged
# From here `check` gives the estimate before it reads, and ingest's tasks have their full size.
LARGE_BYTES = 2**28
LEAST_FOR_INGEST = 2**28  # of memory: the libraries, and one such task
SURE_SHARE = 0.9  # of the least estimate, since Parquet may compress well


def foresee(config: Config, work: Sequence[Work], is_local: bool, shows: bool = False) -> None:
    """Judge `work` by a glance at the tables. With `shows`, say what a long one will take."""
    if not work or (size := input_bytes(config)) < MIN_BYTES or not (extents := glance(config)):
        return
    likely, least = (Estimate(config, extent) for extent in extents)
    graph = f"about {_round(likely.nodes):,} nodes and {_round(likely.extent.edges):,} edges"
    if shows and size >= LARGE_BYTES:
        say(f"by the first rows, {graph}, with {likely.extent.width:,} features")
        say(as_lines(as_facts(likely)))
    if is_local or config.memory.host != "auto":  # else only the workers know their budget
        if size >= LARGE_BYTES:
            cure = "read smaller tables"
            require_host(config.memory, LEAST_FOR_INGEST, f"reading {size_text(size)}", cure)
        _judge_memory(config, work, likely, least, is_local)
    _judge_disks(config, work, likely, least, graph, is_local)


def _judge_memory(
    config: Config, work: Sequence[Work], likely: Estimate, least: Estimate, is_local: bool
) -> None:
    budget, device = host_budget(config.memory), config.train.device
    if "train" in work and not config.trained:
        on_cpu = device == "cpu" or (device == "auto" and is_local and not has_nvidia_device())
        # The defaults follow the size, so the smaller graph may have the larger model.
        step = min(x.least_for_step() for x in (likely, least)) * on_cpu
        lists = NODE_BYTES * least.nodes * least.draws_split
        cure = "give a split in data.nodes.split"
        require_host(config.memory, lists, "drawing the split for training", cure)
        cure = "lower loader.fanout or model.hidden"
        require_host(config.memory, lists + step, "training on one example", cure)
    most = max((x for x in likely.costs() if x.work in work), key=lambda cost: cost.memory)
    if most.memory > budget:
        warn(
            f"{most.stage} may take about {size_text(most.memory)} of memory, but memory.host is "
            f"{size_text(budget)}."
        )


def _judge_disks(
    config: Config,
    work: Sequence[Work],
    likely: Estimate,
    least: Estimate,
    graph: str,
    is_local: bool,
) -> None:
    paths = {key: Path(x.url) for key, x in folders(config).items() if not x.is_remote}
    paths["TMPDIR"] = Path(tempfile.gettempdir())
    disks: dict[int, list[str]] = {}
    for key, path in paths.items():
        disks.setdefault(nearest(path).stat().st_dev, []).append(key)
    for keys in disks.values():
        wanted, sure = (list(_on(keys, work, x.costs(), is_local)) for x in (likely, least))
        if (peak := peak_disk(wanted)) <= (free := free_bytes(paths[keys[0]])):
            continue
        settings = [key for key in keys if key != "prepared" or config.prepared] or keys
        problem = (
            f"{graph} need about {size_text(peak)} on the disk of {paths[keys[0]]}, but "
            f"{size_text(free)} is free."
        )
        cure = f"Free some space, or set {' or '.join(settings)} to another disk."
        # What earlier attempts left may serve again, and only what stays is known well.
        there = _size_of([paths[key] for key in keys if key != "TMPDIR"])
        if SURE_SHARE * sum(cost.disk for cost in sure) > free + there:
            raise InputError(f"{problem}\n{cure}")
        if peak > free + there:
            warn(f"{problem} {cure}")


def _on(keys: list[str], work: Sequence[Work], costs: list[Cost], is_local: bool) -> Iterator[Cost]:
    """Yield what the stages of `work` put in the folders that `keys` name."""
    for cost in (cost for cost in costs if cost.work in work):
        scratch = cost.scratch * (cost.scratch_folder(is_local) in keys)
        yield replace(cost, disk=cost.disk * (cost.folder in keys), scratch=scratch)


def _size_of(tops: list[Path]) -> int:
    files = {Path(at, name) for top in tops for at, _, names in os.walk(top) for name in names}
    return sum(file.lstat().st_size for file in files)


def _round(count: int) -> int:
    return round(count, 2 - len(str(count)))
