"""Run the manual's commands, configs and programs, on generated files of the names that it uses."""

import re
import shlex
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
import typer
import yaml

import transgnn
from transgnn import cli
from transgnn.workflow import pipeline

pytestmark = pytest.mark.slow
ROOT, COUNT = Path(__file__).parents[1], 120
HAVE_OWN_TESTS = ("tutorial", "churn", "extending")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if page.stem not in HAVE_OWN_TESTS]
# Only the arguments of these are checked here. tests/jobs, cluster and live run them.
TAKE_LONG = re.compile(r"transgnn (submit|jobs|tune|doctor|serve)|train\.workers")
CONFIG = """
output: runs/pages
data:
  nodes: {path: pages.csv, label: kind}
  edges: {path: links.csv}
"""


def write_files():
    random, at = np.random.default_rng(0), np.arange(COUNT)
    ids, pairs = np.array([f"p{x}" for x in at]), random.integers(COUNT, size=(600, 2))
    pages = pd.DataFrame({"id": ids, "kind": random.choice(["shop", "news"], COUNT)})
    pages["split"], pages["age"] = random.choice(["train", "val", "test"], COUNT), at * 7 % 60
    pages["rooms"], pages["notes"] = at % 3, [f"page number {x}" for x in at]
    links = pd.DataFrame(ids[pairs], columns=["from", "to"]).assign(created=range(600), clicks=2)
    films = pd.DataFrame({"id": at, "genre": at % 3, "year": 1950 + at % 7, "length": 90 + at % 11})
    views = pd.DataFrame(pairs, columns=["user", "film"])
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(range(600), "D")
    payments = links[["from", "to"]].assign(
        at=days, amount=pairs[:, 0] / 4, fraud=pairs[:, 1] % 3 == 0
    )
    tables = {
        "payments": payments,
        "customers": pages[["id", "age"]].assign(joined=days[0]),
        "churn": pd.DataFrame({"user": ids, "at": days[4::5], "left": at % 2}),
        "pairs": payments[["from", "to", "at"]][:9],
        **dict.fromkeys(("pages", "new-pages"), pages),
        **dict.fromkeys(("links", "new-links"), links),
        "gone": links[["from", "to"]][:5],
        "sold-out": films[["id"]][:5],
        "films": films,
        "users": films[["id", "year"]],
        "actors": films[["id", "year"]],
        "views": views,
        "roles": views,
        "ratings": views.assign(stars=1 + at.repeat(5) % 5),
        "things": pages.assign(sort=np.where(at % 2, "a", "b")),
        "relations": links.assign(relation=np.where(pairs[:, 0] % 2, "r", "s")),
        "neo4j-nodes": pages[["id", "kind", "age"]].set_axis([":ID", "kind", "age:int"], axis=1),
        "neo4j-edges": links[["from", "to"]].set_axis([":START_ID", ":END_ID"], axis=1),
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    transgnn.example("shop", nodes=40, database=True)
    Path("shop/shop.sqlite").rename("shop.sqlite")
    Path("links").mkdir()
    links.to_parquet("links/part-0.parquet")
    pages.to_json("pages.jsonl", orient="records", lines=True)
    for name, rows in (("train", pairs[:500]), ("test", pairs[500:]), ("edges", pairs)):
        np.savetxt(f"{name}.txt", rows, "%d")
    Path("labels.txt").write_text("".join(f"{x} {'1 2 3'[: 1 + 2 * (x % 3)]}\n" for x in at))
    np.save("vectors.npy", random.normal(size=(COUNT, 4)))
    Path("words.json").write_text(pd.Series([[x % 5, 9] for x in at], ids).to_json())
    masks = {f"{part}_masks": random.random((4, COUNT)) < 0.3 for part in ("train", "val", "test")}
    np.savez("actor.npz", node_features=pairs[:COUNT], node_labels=at % 2, edges=pairs, **masks)
    networkx.write_graphml(networkx.karate_club_graph(), "club.graphml")
    for name in ("pages.yaml", "config.yaml"):
        Path(name).write_text(CONFIG)


def run_command(line):
    program, *arguments = shlex.split(line, comments=True) or [""]
    if Path(program).name != "transgnn":
        return
    if TAKE_LONG.search(line):
        command = typer.main.get_command(cli.app).commands[arguments[0]]
        if given := command.make_context("", arguments[1:]).params.get("arguments"):
            transgnn.load_config(*given)
        return
    with pytest.raises(SystemExit) as stop:
        cli.main(arguments)
    assert stop.value.code == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_work(page, tmp_path, monkeypatch):
    def for_one_epoch(config, stats, resolve=pipeline.resolve):
        return resolve(transgnn.load_config(config, "train.epochs=1"), stats)

    monkeypatch.setattr(pipeline, "resolve", for_one_epoch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write_files()
    names = {}
    for language, text in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "sh":
            for line in text.replace("\\\n", " ").replace(",\n ", ",").splitlines():
                run_command(line)
        elif language == "yaml":
            tree = yaml.safe_load(CONFIG) | yaml.safe_load(text)
            assert transgnn.stages.check(tree, "cluster.address=none")["nodes"] > 0, text
        elif language == "python" and (name := re.match(r"# (\w+\.py)\n", text)):
            Path(name[1]).write_text(text)
        elif language == "python":
            exec(text, names)
