"""Generate a graph to try the pipeline on, at any size."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from transgnn.errors import InputError
from transgnn.execution.ahead import ahead
from transgnn.ingest.database import shop
from transgnn.monitor.progress import track
from transgnn.storage.folder import Folder
from transgnn.storage.space import size_text

if TYPE_CHECKING:
    import pyarrow as pa

CLASSES = ("art", "food", "music", "science", "sport")
LATENT = 12  # real features vary in far fewer directions than they have columns
SEPARATION = 1.62  # of the classes' centres, in deviations: features alone give about 65%
HOMOPHILY = 0.55  # the share of edges that are drawn within a class
NOISE = 0.1
MAX_SPLIT = {"train": 20_000, "val": 5_000, "test": 5_000}
MIN_NODES, MAX_NODES, MAX_FEATURES = 25, 2**31 - 1, 4096
CHUNK_VALUES = 2**20
RECORD = ".example.json"  # the size and time of each file written, to tell them from the user's

CONFIG = """\
output: run
data:
  nodes: {path: nodes.csv, id: id, label: topic, split: split}
  edges: {path: edges.csv, source: source, target: target}
"""


def example(
    folder: str | os.PathLike[str],
    *,
    nodes: int = 2000,
    degree: int = 10,
    features: int = 32,
    seed: int = 0,
    database: bool = False,
) -> Path:
    """Write nodes.csv, edges.csv and config.yaml into `folder`, and return the config's path.

    Each node has one of five topics. Its features hint at the topic, and its neighbours tend to
    share it, so a model that uses the edges beats one that does not. `degree` is the mean.

    With `database`, write shop.sqlite instead of the tables, with `nodes` customers.
    """
    import pyarrow.csv

    for name, value, low, high in (
        ("nodes", nodes, MIN_NODES, MAX_NODES),
        ("degree", degree, 0, nodes - 1),
        ("features", features, 0, MAX_FEATURES),
        ("seed", seed, 0, 2**32 - 1),
    ):
        if not low <= value <= high:
            raise InputError(f"{name} cannot be {value:,}.\nChoose {low:,} to {high:,}.")
    edges = nodes * degree // 2
    path = Path(folder)
    size = nodes * (20 + 7 * features) + edges * 2 * (2 + len(str(nodes)))
    names = [shop.FILE] if database else ["nodes.csv", "edges.csv"]
    record = _claim(path, names, nodes * shop.BYTES if database else size)
    target = Folder(str(path))

    def remember(name: str) -> None:
        record[name] = _stamp(path / name)
        target.write_json(RECORD, record)

    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    if database:
        with target.writing(shop.FILE) as draft:
            shop.write_shop(draft, nodes, seed)
        remember(shop.FILE)
    for name, header, total, chunks in () if database else tables(nodes, edges, features, seed):
        with (
            target.writing(f"{name}.csv") as draft,
            draft.open("wb") as file,
            track(f"writing {name}", total, name) as advance,
        ):
            file.write(f"{','.join(header)}\n".encode())
            for columns in chunks:
                pyarrow.csv.write_csv(pyarrow.table(columns, names=header), file, options)
                advance(len(columns[0]))
        remember(f"{name}.csv")
    target.write_text("config.yaml", shop.CONFIG if database else CONFIG)
    remember("config.yaml")
    return path / "config.yaml"


def tables(
    nodes: int, edges: int, features: int, seed: int = 0
) -> Iterator[tuple[str, list[str], int, Iterator[list["pa.Array"]]]]:
    """Yield each table's name, header and length, and its columns in chunks."""
    node_rng, edge_rng = np.random.default_rng(seed).spawn(2)
    header = ["id", "topic", "split", *(f"x{at}" for at in range(features))]
    yield "nodes", header, nodes, ahead(_node_rows(nodes, features, node_rng))
    yield "edges", ["source", "target"], edges, ahead(_edge_rows(nodes, edges, edge_rng))


def _stamp(file: Path) -> list[int]:
    return [file.stat().st_size, file.stat().st_mtime_ns]


def _claim(path: Path, names: list[str], size: int) -> dict[str, list[int]]:
    """Make sure that `size` bytes can go into `path` at no loss, and return its record."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        record = Folder(str(path)).read_json(RECORD) if (path / RECORD).exists() else {}
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be used ({error}).\nName another folder.") from None
    for name in (*names, "config.yaml"):
        if (path / name).exists() and record.get(name) != _stamp(path / name):
            raise InputError(
                f"{path / name} exists, and is not as an example left it.\n"
                "Name another folder, or remove that file."
            )
    free = shutil.disk_usage(path).free
    if size > free:
        raise InputError(
            f"this example takes about {size_text(size)}, but {path} has "
            f"{size_text(free)} free.\nAsk for fewer nodes, edges or features."
        )
    return record


def _topics(nodes: np.ndarray) -> np.ndarray:
    """Return the nodes' classes. Each run of five holds all five, so none has to be stored."""
    return (nodes + _turn(nodes // len(CLASSES))) % len(CLASSES)


def _turn(run: np.ndarray) -> np.ndarray:
    return (run * 2654435761 >> 16) % len(CLASSES)


def _ids(nodes: np.ndarray) -> "pa.Array":
    import pyarrow as pa
    import pyarrow.compute as pc

    return pc.binary_join_element_wise("n", pa.array(nodes).cast(pa.string()), "")


def _node_rows(count: int, features: int, rng: np.random.Generator) -> Iterator[list["pa.Array"]]:
    import pyarrow as pa

    # Orthonormal, so that the features keep the classes' distances whatever the seed.
    mixing = np.linalg.qr(rng.normal(size=(max(features, LATENT), LATENT)))[0][:features].T
    mixing *= np.sqrt(max(features, LATENT) / LATENT)
    shares = zip((0.6, 0.2, 0.2), MAX_SPLIT.values(), strict=True)
    sizes = [min(int(count * share), most) for share, most in shares]
    chosen = rng.choice(count, sum(sizes), replace=False)
    parts = np.repeat(np.arange(1, 4), sizes)

    step = max(CHUNK_VALUES // max(features, LATENT), 1)
    for start in range(0, count, step):
        nodes = np.arange(start, min(start + step, count))
        topics = _topics(nodes)
        latent = rng.normal(size=(len(nodes), LATENT))
        latent[np.arange(len(nodes)), topics] += SEPARATION
        values = mixing.T @ latent.T + NOISE * rng.normal(size=(features, len(nodes)))
        split = np.zeros(len(nodes), np.int64)
        here = (chosen >= start) & (chosen < start + step)
        split[chosen[here] - start] = parts[here]
        yield [
            _ids(nodes),
            pa.array(CLASSES).take(topics),
            pa.array([None, *MAX_SPLIT]).take(split),
            *map(pa.array, values.round(3)),
        ]


def _edge_rows(count: int, edges: int, rng: np.random.Generator) -> Iterator[list["pa.Array"]]:
    size = len(CLASSES)
    for start in range(0, edges, CHUNK_VALUES):
        # Every node is a source in turn, so none is isolated; a few targets are drawn very often.
        source = np.arange(start, min(start + CHUNK_VALUES, edges)) % count
        run = (rng.random(len(source)) ** 2 * (count // size)).astype(np.int64)
        run = np.where(run == source // size, (run + 1) % (count // size), run)
        within = rng.random(len(source)) < HOMOPHILY
        topics = np.where(within, _topics(source), rng.integers(size, size=len(source)))
        yield [_ids(source), _ids(run * size + (topics - _turn(run)) % size)]
