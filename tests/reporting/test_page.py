import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import transgnn
from small_graphs import random_edges
from transgnn.reporting.projection import two_dimensions

HOSTILE = ["<script>document.title='run'</script>", '"><img src=x>', "{{ 7 * 7 }}</svg>&amp;"]
SECTIONS = ["scores", "curves", "classes", "chances", "confusion", "attention", "map"]
SECTIONS += ["samples", "costs", "paths"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, count = tmp_path_factory.mktemp("report"), 1200
    ids = np.array([f"{at}<b>'" + "long " * 100 for at in range(count)])
    classes = np.array([*HOSTILE * 20, *(f"class {at}" for at in range(40))])
    x = np.random.default_rng(0).normal(size=count)
    nodes = pd.DataFrame({"id": ids, "label": np.resize(classes, count), "x": x})
    config = transgnn.from_graph(
        folder, pd.DataFrame(ids[random_edges(count, 2000)]), nodes=nodes, label="label"
    )
    transgnn.run(
        config, "train.epochs=3", "model.hidden=8", "samples.k=2", "export.formats=word2vec"
    )
    return folder / "run"


def check(page, metrics):
    assert [attributes["id"] for tag, attributes in page.tags if tag == "section"] == SECTIONS
    assert not {"script", "img", "b", "link", "a"} & {tag for tag, _ in page.tags}
    assert all(text in page.text for text in HOSTILE)
    assert f"{metrics['test']['accuracy']:.4f}" in page.text
    assert sum(tag == "circle" for tag, _ in page.tags) == 1000


def test_the_page_is_whole_and_bounded_and_users_text_stays_text(run):
    text = (run / "report.html").read_text()
    check(Page(text), json.loads((run / "metrics.json").read_text()))
    assert len(text) < 250_000
    assert not re.search(r"https?:|url\(", text)
    (run / "report.html").unlink()
    assert transgnn.report(run) == str(run / "report.html")
    assert (run / "report.html").read_text() == text


def test_a_browser_builds_the_same_page(run, tmp_path):
    if not (browser := shutil.which("chromium")):
        assert "TRANSGNN_BROWSER" not in os.environ
        pytest.skip("chromium is not on the PATH")
    quiet = ("background-networking", "component-update", "sync", "gpu", "quic")
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path}", "--dump-dom"]
    dom = subprocess.run(
        [browser, *flags, (run / "report.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    check(Page(dom.stdout), json.loads((run / "metrics.json").read_text()))
    assert "<title>run: TransGNN report</title>" in dom.stdout


def test_tensorboard_reads_each_epoch_once(run):
    history = [json.loads(line) for line in (run / "history.jsonl").open()]
    found = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("val_accuracy")
    assert [(x.step, x.value) for x in found] == [
        (x["epoch"], pytest.approx(x["val_accuracy"])) for x in history
    ]


def test_an_id_with_spaces_is_one_word2vec_word(run):
    assert {len(line.split()) for line in (run / "word2vec" / "embeddings.txt").open()} == {2, 9}


@pytest.mark.parametrize("count", [1, 2, 3, 150])
def test_the_map_keeps_clusters_together(count):
    group = np.arange(count) % 5
    rows = np.eye(8)[group] + 0.1 * np.random.default_rng(0).normal(size=(count, 8))
    for points in (
        two_dimensions(np.zeros((count, 1), "f4")),
        found := two_dimensions(rows.astype("f4")),
    ):
        assert 0 <= points.min() <= points.max() <= 1
    distances = np.linalg.norm(found[:, None] - found, axis=2) + 9 * np.eye(count)
    assert count < 5 or (group[distances.argmin(1)] == group).all()
