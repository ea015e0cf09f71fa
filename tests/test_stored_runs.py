"""Runs that earlier code stored, which `scripts/store-run` made, must keep opening."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import transgnn
from live import grown
from transgnn.serving.current import Current
from transgnn.storage.artifact import FORMATS, IN_PARTS

STORED = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "stored"))


def runs(*names):
    """Give a test each of those runs, with each folder that has it."""
    found = [(folder, name) for folder in STORED for name in names if (folder / name).exists()]
    assert {name for _, name in found} == set(names)
    ids = [f"{folder.name}-{name}" for folder, name in found]
    return pytest.mark.parametrize(("stored", "name"), found, ids=ids, indirect=["stored"])


def vectors(run):
    return np.stack(pd.read_parquet(run / "embeddings")["embedding"])


@runs(
    "labels",
    "edges",
    "mlp_bypass",
    "samples_bypass",
    "blended_labels",
    "blended_edges",
    "blended_links",
    "events",
    "forecast",
    "relations",
    "database",
)
def test_a_stored_run_is_up_to_date_and_its_model_gives_its_embeddings(stored, name, tmp_path):
    run = stored / name
    made, metrics = (
        sorted(run.rglob("manifest.json")),
        json.loads((run / "metrics.json").read_text()),
    )
    assert "Learning curves" in Path(transgnn.report(run)).read_text()
    assert transgnn.run(run) == metrics
    assert sorted(run.rglob("manifest.json")) == made
    transgnn.predict(run, f"output={tmp_path}/again")
    np.testing.assert_allclose(vectors(tmp_path / "again"), vectors(run), atol=1e-3)


@runs("unfinished_labels", "unfinished_edges")
def test_a_stored_checkpoint_resumes(stored, name):
    def history():
        return [json.loads(line) for line in (model / "history.jsonl").read_text().splitlines()]

    [model] = (stored / name / "artifacts").iterdir()
    [first] = history()
    transgnn.run(stored / name)
    assert history()[0] == first  # a restart would have timed that epoch anew
    losses = [line["loss"] for line in history()]
    reached = json.loads((stored / f"{name}.json").read_text())  # by the code that wrote it
    assert len(losses) == len(reached)
    if name == "unfinished_labels":  # that code drew a step's edges by another generator
        assert losses == pytest.approx(reached, abs=1e-3)


@runs("updated")
def test_a_stored_update_answers_and_is_updated_again(stored, name, tmp_path, monkeypatch):
    monkeypatch.setattr("transgnn.live.approximate.MIN_NODES", 24)
    run, exported = stored / name, grown.exported(stored / name)["embedding"]
    made = sorted(run.rglob("manifest.json"))
    with closing(Current(str(run))) as current:
        live = current.served.live
        assert live.searcher.indices
        found = [x["embedding"] for x in grown.ask(live, "embed", ids=list(exported.index))]
        np.testing.assert_allclose(found, np.stack(exported), atol=1e-6)
        expected = [pytest.approx(x, abs=1e-5) for x in transgnn.similar(run, 99, k=3)]
        assert grown.ask(live, "similar", ids=[99], k=3) == expected
    assert sorted(run.rglob("manifest.json")) == made
    given = f"data.edges.removed={stored}/more-edges.csv", f"output={tmp_path}/again"
    assert transgnn.update(run, *given)["update"]["updates"] == 2


def test_a_stored_index_gives_the_same_answers(stored):
    expected = json.loads((stored / "recommended.json").read_text())
    assert transgnn.recommend(stored / "edges", "1", k=3) == [
        pytest.approx(x, abs=1e-5) for x in expected
    ]


def test_each_version_of_each_format_has_a_stored_run():
    found = set()
    for folder in STORED:
        manifests = (json.loads(path.read_text()) for path in folder.rglob("manifest.json"))
        found |= {(manifest["kind"], manifest["format"]) for manifest in manifests}
        for kind, name in (
            ("run", "run.json"),
            ("index", "index/index.json"),
            ("diagnostics", "diagnostics.json"),
        ):
            found.add((kind, json.loads((folder / "edges" / name).read_text())["format"]))
    kinds = {kind for kind, _ in found}
    wanted = {(kind, at + 1) for kind in kinds for at in range(FORMATS[kind])}
    wanted |= {(kind, IN_PARTS) for kind in ("graph", "samples", "hops", "outputs")}
    assert wanted <= found, "add runs with scripts/store-run"
    assert all(FORMATS[kind] == 1 for kind in FORMATS.keys() - kinds), "store one of those too"


@pytest.mark.parametrize(
    ("pattern", "call"),
    [
        ("run.json", transgnn.run),
        ("prepared/graph-*/manifest.json", transgnn.run),
        ("artifacts/model-*/manifest.json", lambda run: transgnn.predict(run, f"output={run}/new")),
        ("index/index.json", lambda run: transgnn.similar(run, 1)),
        ("diagnostics.json", transgnn.report),
    ],
    ids=range(5),
)
def test_a_newer_or_damaged_format_is_refused(stored, pattern, call):
    [path] = (stored / "edges").glob(pattern)
    text = path.read_text()
    for changed, expected in (
        (json.dumps(json.loads(text) | {"format": 99}), "Upgrade transgnn-pipeline"),
        (text[: len(text) // 2], "damaged"),
    ):
        path.write_text(changed)
        with pytest.raises(transgnn.InputError, match=expected):
            call(stored / "edges")
