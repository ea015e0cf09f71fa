"""Labels as inputs in a captured step, and the blends of a model on a GPU."""

import numpy as np
import pandas as pd
import pytest

import transgnn

NODES = 120
TASKS = {
    "classification": ["data.nodes.label=group"],
    "regression": ["data.nodes.label=size"],
    "multilabel": ["data.nodes.label=tags"],
    "recommendation": ["data.nodes=null", "task.val_share=0.2"],
}


@pytest.mark.usefixtures("slow_kernels_left_out")
@pytest.mark.parametrize("task", TASKS)
def test_a_cpu_repeats_the_blend_of_a_gpu(task, tmp_path):
    random, group = np.random.default_rng(0), np.arange(NODES) % 3
    labels = {"group": group, "size": group * 1.5, "tags": [[f"t{x}"] for x in group]}
    nodes = pd.DataFrame({"id": range(NODES), "x": random.normal(size=NODES), **labels})
    nodes.to_parquet(tmp_path / "nodes.parquet")
    edges = 3 * random.integers(NODES // 3, size=(600, 2)) + random.integers(3, size=(600, 1))
    pd.DataFrame(edges, columns=["source", "target"]).to_parquet(tmp_path / "edges.parquet")
    given = [f"data.{x}.path={tmp_path}/{x}.parquet" for x in ("nodes", "edges")]
    given += ["data.nodes.features=[x]", *TASKS[task], f"task.kind={task}", "train.epochs=2"]
    given += ["loader.batch_size=32", "train.device=cuda", f"output={tmp_path}/gpu"]
    metrics = transgnn.run(None, *given)
    assert transgnn.load_config(tmp_path / "gpu").features.labels == (task != "recommendation")
    assert metrics["paths"]["train"]["step"] == "captured" and "blend" in metrics
    again = transgnn.predict(tmp_path / "gpu", "train.device=cpu", f"output={tmp_path}/cpu")
    assert again["test"] == pytest.approx(metrics["test"], abs=0.1)
