import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.profiler import ProfilerActivity, profile

from small_graphs import batch_of, loader_on, model_on, prepare, random_edges, store
from transgnn.errors import InputError
from transgnn.graph.split import Split
from transgnn.loader.planner import NODE_BYTES, Budgets, place, plan_training
from transgnn.loader.sizes import Sizes
from transgnn.loader.tiers import expected_reads

GIB = 2**30
size = st.integers(0, 40).map(lambda power: 2**power)


def sizes(features=8 * GIB, tables=GIB, states=0, ids=0, batch=GIB, nodes=2**20):
    return Sizes(
        nodes, tables, features, features // 2, states, ids, batch, batch // 8, listed=nodes
    )


@given(
    arrays=st.builds(
        sizes, size.map(lambda n: 2 * n), size, size, size, size.map(lambda n: n // 999)
    ),
    budgets=st.builds(
        Budgets, st.none() | size, size, st.integers(1, 8), st.just(8), st.integers(1, 2)
    ),
)
def test_no_plan_exceeds_a_budget(arrays, budgets):
    try:
        plan = place(arrays, budgets)
    except InputError:
        assume(False)
    count, on_cpu = arrays.num_nodes, budgets.gpu is None
    on_gpu = plan.gpu_rows / count * arrays.gpu_features + arrays.ids * (plan.ids == "gpu")
    on_gpu += arrays.tables * plan.tables_on_gpu + arrays.states * plan.states_on_gpu
    assert on_gpu == 0 if on_cpu else on_gpu + arrays.batch <= budgets.gpu
    private = plan.host_rows / count * arrays.features + arrays.ids * (plan.ids == "host")
    private += arrays.listed * NODE_BYTES + arrays.batch * on_cpu
    assert private * budgets.sharers <= budgets.host
    assert 0 <= plan.gpu_rows <= count and 0 <= plan.host_rows <= count


@pytest.mark.parametrize(
    ("budgets", "features"),
    [
        (Budgets(80 * GIB, 64 * GIB), "GPU"),
        (Budgets(4 * GIB, 64 * GIB), "1.4 GiB cached on the GPU, mapped"),
        (
            Budgets(4 * GIB, 4 * GIB),
            "1.4 GiB cached on the GPU, 2.3 GiB cached on the host, mapped",
        ),
        (Budgets(None, 64 * GIB), "mapped"),
        (Budgets(None, 64 * GIB, 1, 4, 4), "mapped"),
        (
            Budgets(None, 5 * GIB, 1, 4, 4),
            "sharded over 4 workers, 1.8 GiB cached on the host, mapped",
        ),
    ],
)
def test_the_plan_takes_the_fastest_place_and_says_so(budgets, features):
    assert f"  features              8.0 GiB  {features}" in str(place(sizes(), budgets)).split(
        "\n"
    )


@pytest.mark.parametrize(
    ("budgets", "setting"),
    [(Budgets(GIB // 2, 64 * GIB), "memory.gpu"), (Budgets(None, 3 * GIB, 4, 4), "memory.host")],
)
def test_a_batch_that_cannot_fit_is_refused_with_the_settings_to_change(budgets, setting):
    with pytest.raises(InputError, match=f"Raise {setting}, or lower loader.fanout"):
        place(sizes(), budgets)


@pytest.fixture(scope="module")
def large():
    nodes = 100_000
    x = np.random.default_rng(0).normal(size=(nodes, 48))
    return store(nodes, random_edges(nodes, 6 * nodes), x)


@pytest.mark.parametrize(
    "settings",
    [
        "model.kind=gat model.residual=true model.dropout=0.3 loader.fanout=[8,8,8]",
        "model.kind=gat model.hidden=16 loader.fanout=[-1,-1]",
        "model.kind=sage model.input_dropout=0.5 loader.fanout=[10,10]",
        "model.kind=agnn model.input_layer=true loader.fanout=[10,10]",
        "model.kind=mlp loader.batch_size=20000",
        "model.order=last model.residual=true model.dropout=0.3 loader.fanout=[8,8]",
        "model.order=first loader.fanout=[8,8]",
    ],
)
def test_the_estimate_of_a_batch_is_near_what_torch_allocates(large, settings):
    common = ("model.hidden=64", "model.heads=4", "loader.batch_size=64", "encodings.kinds=[]")
    search = ("samples.index=IVF256,Flat", "samples.recall=0.01")
    model, loader = model_on(large, *common, *search, *settings.split())
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
        model.train()(batch_of(loader, range(loader.spec.loader.batch_size))).sum().backward()
    events = [e for e in trace.profiler.kineto_results.events() if e.name() == "[memory]"]
    peak = np.cumsum([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]).max()
    print("RATIO", loader.plan.sizes.batch / peak, peak)
    assert 1 <= loader.plan.sizes.batch / peak <= 3


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_batch_that_does_not_fit_is_cut_until_one_example_does_not(large, on_gpu):
    def plan(budget):
        budgets = Budgets(budget, 64 * GIB) if on_gpu else Budgets(None, budget)
        return plan_training(spec, large, budgets)

    spec, _ = prepare(large, "model.kind=gat", "loader.fanout=[10,10]", "loader.batch_size=512")
    whole = plan(64 * GIB)
    assert whole.pieces == plan(2 * whole.sizes.batch + 100_000 * NODE_BYTES).pieces == 1
    cut = plan(budget := whole.sizes.batch)
    assert 1 < cut.pieces <= 8 and cut.sizes.batch <= budget / 2
    assert f"1/{cut.pieces} of a batch" in str(cut)
    with pytest.raises(InputError, match="for one example"):
        plan(1000 + 100_000 * NODE_BYTES * (not on_gpu))


@pytest.mark.parametrize("directed", [False, True])
def test_expected_reads_are_the_mean_of_real_draws(directed):
    nodes, seeds = 200, range(20)
    split = [Split.TRAIN] * 20 + [Split.NONE] * 180
    edges = np.concatenate([random_edges(nodes, 700), [(199, leaf) for leaf in range(150)]])
    graph = store(nodes, edges, directed=directed, split=split)
    spec, prepared = prepare(graph, "model.order=last", "loader.fanout=[2]", "loader.draw=2")
    loader, counts = loader_on(spec, prepared), np.zeros(nodes)
    for key in range(400):
        read = torch.tensor(seeds, dtype=torch.int32)
        for layer in (1, 0):
            read = loader.block(layer, read, torch.tensor(key), exact=False).table.index
            read = read[read >= 0]
        counts += np.bincount(read, minlength=nodes)
    np.testing.assert_allclose(expected_reads(prepared, spec), counts / 400, atol=0.3, rtol=0.1)
