import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
GPU = pytest.mark.gpu


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "fused_gpu" in item.fixturenames:
            item.add_marker(GPU)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def _few_explanations():
    """Hundreds of runs write a report. `tests/live` has the test of what that explains."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("transgnn.reporting.explained.NODES", 0)
        yield


@pytest.fixture
def real_graphs():
    if "TRANSGNN_DATA" not in os.environ:
        pytest.skip("TRANSGNN_DATA does not name a folder of real graphs")
    return Path(os.environ["TRANSGNN_DATA"])


@pytest.fixture
def verdicts(monkeypatch, tmp_path):
    """A folder for the kernels' verdicts, in a process that has not heard any."""
    from transgnn.kernels import proof

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(proof, "_failures", {})
    monkeypatch.setattr(proof, "_warned", set())
    return tmp_path / "cache" / "transgnn" / "kernels"


@pytest.fixture(params=["cpu", *(pytest.param(x, marks=GPU) for x in ("cuda", "cuda-fused"))])
def device(request, monkeypatch):
    kind, _, fused = request.param.partition("-")
    if kind == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    monkeypatch.setenv("TRANSGNN_FUSED_GPU", "1" if fused else "0")
    return torch.device(kind)


@pytest.fixture
def fused_gpu(monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    monkeypatch.setenv("TRANSGNN_FUSED_GPU", "1")
