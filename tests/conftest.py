import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def real_graphs():
    if "TRANSGNN_DATA" not in os.environ:
        pytest.skip("TRANSGNN_DATA does not name a folder of real graphs")
    return Path(os.environ["TRANSGNN_DATA"])


@pytest.fixture(params=["cpu", "cuda", "cuda-fused"])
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
