import subprocess
import sys

import pytest

import transgnn
from transgnn.cli import main


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["transgnn", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    assert call("example", "graph", "--nodes", "200", "--features", "4")[0] == 0
    return call


def test_results_go_to_standard_output_and_progress_to_standard_error(command, tmp_path):
    status, out, err = command("run", "graph/config.yaml", "train.epochs=2", "output=out")
    assert status == 0
    names = [line.partition(":")[0] for line in out.splitlines()]
    assert names == ["val", "test", "embeddings", "predictions", "index", "report"]
    assert f"embeddings: {tmp_path}/out/embeddings" in out
    assert "model: done" in err
    assert "\x1b" not in err
    for stage in ("ingest", "preprocess", "train", "evaluate", "export"):
        status, out, err = command(stage, "out")
        assert (status, bool(out), "done" in err) == (0, True, False)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.hiden=4", 'Did you mean "hidden"'),
        ("data.nodes.label=nothing", "nothing"),
        ("data.edges.path=absent.csv", "absent.csv"),
        ("samples.index=Nonsense", "samples.index"),
        ("output=graph/nodes.csv", "nodes.csv"),
    ],
)
def test_a_mistake_is_one_message_before_any_work(command, tmp_path, setting, message):
    status, out, err = command("run", "graph/config.yaml", setting)
    assert (status, out) == (2, "")
    assert err.startswith("error: ")
    assert err.count("error: ") == 1
    assert message in err
    assert not list(tmp_path.rglob("manifest.json"))


def test_help_imports_no_heavy_library():
    code = "import sys, transgnn.cli; print({'torch', 'ray', 'numpy', 'duckdb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_public_name_exists():
    assert all(getattr(transgnn, name) for name in transgnn.__all__)
    assert all(callable(getattr(transgnn.stages, name)) for name in transgnn.stages.__all__)
