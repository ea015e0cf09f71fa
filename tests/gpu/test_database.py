"""A database's encoders and windows on a GPU, which a CPU then repeats."""

import numpy as np
import pytest

import transgnn
from database import shops


@pytest.mark.usefixtures("slow_kernels_left_out")
@pytest.mark.parametrize(
    "labels", [shops.CHURN[1], "data.nodes.label=region"], ids=["timed", "static"]
)
def test_a_cpu_repeats_the_outputs_of_a_gpu(labels, tmp_path):
    (folder := tmp_path / "tables").mkdir()
    for name, rows in shops.tables_of(shops.shop(tmp_path, customers=25)).items():
        rows.to_parquet(folder / f"{name}.parquet")
    dropped = {} if "horizon" in labels else {"time": None}
    config = {"data": {"tables": {name: x | dropped for name, x in shops.KEYS.items()}}}
    given = shops.given(folder, tmp_path / "run")
    metrics = transgnn.run(config, *given, labels, *shops.SMALL, "train.device=cuda")
    assert metrics["paths"]["train"]["device"].startswith("cuda")
    transgnn.predict(tmp_path / "run", "train.device=cpu", f"output={tmp_path}/cpu")
    made = (next((tmp_path / x).glob("artifacts/outputs-*/x.npy")) for x in ("run", "cpu"))
    np.testing.assert_allclose(*map(np.load, made), atol=0.15)
