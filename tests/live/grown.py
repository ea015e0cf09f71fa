"""A graph whose last nodes come later, and how near two results are."""

import json

import numpy as np
import pandas as pd

import transgnn
from transgnn.live.answers import Live, Question
from transgnn.workflow.opening import open_run

COUNT, LATE = 400, 6
SMALL = ("model={hidden: 16, heads: 2}", "train.epochs=6")


def tables(count=COUNT):
    """Its columns are of every kind."""
    random, at = np.random.default_rng(0), np.arange(count)
    topic = at % 3
    nodes = pd.DataFrame({"name": [f"n{x}" for x in at], "topic": np.array([*"abc"])[topic]})
    nodes["size"] = np.where(at % 11 == 3, np.nan, topic + random.normal(size=count)).round(2)
    nodes["paid"], nodes["city"] = (
        random.lognormal(3, 2, count).round(),
        random.choice([*"pqr"], count),
    )
    nodes["day"] = [f"2024-{1 + x % 12:02}-{1 + x % 28:02}" for x in at]
    nodes["bio"] = [f"likes w{x % 5} and v{x % 7} most" for x in at]
    nodes["tags"] = [[f"t{x % 4}", "any"] for x in at]
    nodes["place"] = (random.normal(size=(count, 3)) + topic[:, None]).round(2).tolist()
    nodes["part"] = np.array(["train", "train", "train", "val", "test"])[at % 5]
    source = at.repeat(4)
    target = np.where(
        random.random(len(source)) < 0.7,
        source + 3 * random.integers(1, 30, len(source)),
        source * 7 + 1,
    )
    edges = pd.DataFrame(
        {"from": nodes["name"][source].to_numpy(), "to": nodes["name"][target % count].to_numpy()}
    )
    edges["how"], edges["much"] = (
        random.choice(["knows", "pays"], len(edges)),
        random.integers(1, 9, len(edges)),
    )
    return nodes, edges


def parted(nodes, edges, late=LATE):
    """Return the early tables and the late ones, which have no labels."""
    names = nodes["name"][-late:]
    is_late = edges["from"].isin(names) | edges["to"].isin(names)
    return (nodes[:-late], edges[~is_late]), (
        nodes[-late:].assign(topic=None, part=None),
        edges[is_late],
    )


def written(folder, nodes, edges):
    folder.mkdir(exist_ok=True)
    tables = {"nodes": nodes, "edges": edges}
    for name, rows in tables.items():
        if rows is not None:
            rows.to_parquet(folder / f"{name}.parquet")
    paths = (f"data.{x}.path={folder}/{x}.parquet" for x in tables if tables[x] is not None)
    return [*paths, f"output={folder}/run"]


def rows(table):
    return json.loads(table.to_json(orient="records", date_format="iso"))


def ask(run, route, **asked):
    live = run if isinstance(run, Live) else Live(open_run(str(run)))
    return live.answer([Question(route, **asked)])[0]["results"]


def exported(run, table="embeddings"):
    return pd.read_parquet(run / table).set_index("id")


def cosines(one, other):
    one, other = np.stack(list(one)), np.stack(list(other))
    return (one * other).sum(1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)


def trained(folder, *settings, tables=tables):
    """Train on the early rows, and predict on all. Return both runs, and the late rows."""
    early, late = parted(*tables())
    has_nodes = any(x.startswith("data.nodes") for x in settings)
    transgnn.run(
        None,
        *written(folder / "early", early[0] if has_nodes else None, early[1]),
        *SMALL,
        *settings,
    )
    nodes, edges = (pd.concat(x) for x in zip(early, late, strict=True))
    transgnn.predict(
        folder / "early" / "run", *written(folder / "whole", nodes if has_nodes else None, edges)
    )
    return folder / "early" / "run", folder / "whole" / "run", late
