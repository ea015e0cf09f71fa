"""New rows pass the layers on a GPU, and get what a CPU's `predict` gives them."""

import pytest

import transgnn
from live import grown
from transgnn.live.answers import Live
from transgnn.workflow.opening import open_run


@pytest.mark.usefixtures("slow_kernels_left_out")
def test_a_request_and_an_update_on_a_gpu(tmp_path):
    early, (nodes, edges) = grown.parted(*grown.tables(90), late=2)
    settings = "data.nodes={label: topic, split: part}", "train.epochs=1", "task.baselines=false"
    transgnn.run(None, *grown.written(tmp_path / "old", *early), *grown.SMALL, *settings)
    run, whole = tmp_path / "old/run", tmp_path / "whole"
    transgnn.predict(run, *grown.written(whole, *grown.tables(90)), "train.device=cpu")
    expected, live = (
        grown.exported(whole / "run")["embedding"][nodes["name"]],
        Live(open_run(str(run))),
    )
    rows = {"nodes": grown.rows(nodes), "edges": grown.rows(edges)}
    found = grown.ask(live, "embed", ids=list(nodes["name"]), **rows)
    assert live.engine._propagator.device.type == "cuda"
    assert grown.cosines([x["embedding"] for x in found], expected).min() > 0.98
    transgnn.update(run, *grown.written(tmp_path / "new", nodes, edges))
    updated = grown.exported(tmp_path / "new/run")["embedding"][nodes["name"]]
    assert grown.cosines(updated, expected).min() > 0.98
