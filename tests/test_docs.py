import re
import runpy
from pathlib import Path

import pytest

import transgnn
from transgnn.config.load import settings

ROOT = Path(__file__).parents[1]


def test_the_config_reference_is_current():
    assert all(field.description for _, field in settings())
    page = runpy.run_path(str(ROOT / "scripts" / "config-reference"))["page"]()
    assert page == (ROOT / "docs" / "config.md").read_text(), "run scripts/config-reference"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("conf/*.yaml")), ids=lambda path: path.stem)
def test_every_recipe_runs(recipe, tmp_path):
    transgnn.example(tmp_path, nodes=100, features=4)
    data = [f"data.{table}.path={tmp_path / table}.csv" for table in ("nodes", "edges")]
    data += ["data.nodes.label=topic", "data.nodes.features=null"]
    if "kind: recommendation" in recipe.read_text():
        data = data[1:2]
    metrics = transgnn.stages.evaluate(recipe, *data, f"output={tmp_path}/run", "train.epochs=1")
    scores = (metrics["test"] or metrics["val"]).values()
    assert 0 <= min(scores) <= max(scores) <= 1
