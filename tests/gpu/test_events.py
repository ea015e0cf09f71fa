"""Captured steps on events and on typed links, which a CPU then repeats."""

import numpy as np
import pytest

import transgnn
from events import logs

TASKS = {
    "edges": (logs.FRAUD, "samples.k=2", "loader={fanout: [2], past: uniform}", "model.gnn=gcn"),
    "nodes": (*logs.CHURN, "data.labels.label_delay=0"),
    "forecast": logs.FORECAST,
    "relations": (
        "task={kind: link, score: rotate, hard_negatives: 0.2}",
        "data.edges.type_column=channel",
    ),
}


@pytest.mark.usefixtures("slow_kernels_left_out")
@pytest.mark.parametrize("task", TASKS)
def test_a_cpu_repeats_the_outputs_of_a_gpu(task, tmp_path):
    tables = {"edges": logs.payments(300)}
    tables |= {"labels": logs.churn(tables["edges"])} if task == "nodes" else {}
    metrics = logs.run(tmp_path, *TASKS[task], "train.device=cuda", **tables)
    assert metrics["paths"]["train"]["step"] == "captured"
    again = transgnn.predict(tmp_path / "run", "train.device=cpu", f"output={tmp_path}/cpu")
    assert again["test"]["roc_auc"] == pytest.approx(metrics["test"]["roc_auc"], abs=0.05)
    made = (
        sorted(x.glob("artifacts/outputs-*/x.npy"))[0] for x in (tmp_path / "run", tmp_path / "cpu")
    )
    np.testing.assert_allclose(*map(np.load, made), atol=0.15)
