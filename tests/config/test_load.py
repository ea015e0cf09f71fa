import pytest

from transgnn.config.load import load_config, to_yaml
from transgnn.config.section import dump
from transgnn.defaults.resolve import resolve, spec_of
from transgnn.defaults.shared import GraphStats
from transgnn.errors import InputError

LEAST = ("output=out", "data.edges.path=edges.csv")


def test_paths_follow_the_file_and_overrides_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "conf").mkdir()
    text = "output: out\ndata:\n  edges: {path: [../a.csv, 's3://b/c.csv']}\n  nodes: {path: n.csv}"
    (tmp_path / "conf" / "run.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)
    config = load_config("conf/run.yaml", "data.nodes.path=mine.csv")
    assert config.output == f"{tmp_path}/conf/out"
    assert config.data.edges[0].path == [f"{tmp_path}/a.csv", "s3://b/c.csv"]
    assert config.data.nodes[0].path == [f"{tmp_path}/mine.csv"]


def test_the_first_argument_may_be_a_setting_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config(*LEAST) == load_config(None, *LEAST)
    (tmp_path / "seed=1").write_text("seed: &n 2\ntrain: {epochs: *n}")
    config = load_config("seed=1", *LEAST)
    assert (config.seed, config.train.epochs) == (2, 2)


def test_names_stay_text_and_numbers_are_read_in_any_notation(tmp_path):
    path = tmp_path / "run.yaml"
    path.write_text(
        "data: {nodes: {path: n, id: 007, label: no, features: 2024}}\ntrain: {lr: 1e-3}"
    )
    config = load_config(path, *LEAST, "loader.fanout=[5, -1]", "data.directed=true")
    [nodes] = config.data.nodes
    assert (nodes.id, nodes.label, nodes.features) == ("007", "no", ["2024"])
    assert (config.train.lr, config.loader.fanout, config.data.directed) == (0.001, [5, -1], True)
    path.write_text(to_yaml(config))
    assert load_config(path) == config


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", 'Did you mean "epochs"'),
        ("epochs=3", 'Did you mean "train.epochs"'),
        ("train.lr=-1", "train.lr cannot be '-1'"),
        ("train.lr=nan", "train.lr cannot be"),
        ("loader.fanout=[0]", "or -1 for all"),
        ("loader.fanout=[10,", "not a complete list"),
        ("loader.fanout=[&a [*a]]", "holds itself"),
        ("model=gat", "such as model.kind"),
        ("model.hidden=30", "does not divide"),
        ("model.order=TT", "has no G"),
        ("samples.near=8", "does not apply to task.kind=embedding"),
        ("epochs", "key=value"),
        ("train.inductive=true", "does not apply to task.kind=embedding"),
        ("data.nodes={path: n, type: a, type_column: b}", "Keep one of them"),
        ("data.nodes=[{path: n, labl: x}]", 'Did you mean "label"'),
        ("task={val_share: 0.5, test_share: 0.5}", "leave no edge"),
    ],
)
def test_a_wrong_setting_is_explained(override, message):
    with pytest.raises(InputError, match=message):
        load_config(None, *LEAST, override)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("output: a\nseed: 1\nseed: 2\n", 'line 3: "seed" is set twice'),
        ("output: a\ndata: [\n", "run.yaml, line 3"),
        ("id,label\n1,a\n", "is not a config"),
        ("output: a\n", "data.edges.path is not set"),
        ("data: {edges: {path: &a [*a]}}", r"line 1: \*a holds itself"),
        ("data: &a {nodes: {<<: *a}}", "holds itself"),
        ("output: " + "[" * 2000, "nest more than"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)), "nest"),
        (
            "a0: &a0 x\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(10)),
            "too many values",
        ),
        ("# " + "x" * 2**23, "8 MiB at most"),
        ("output: !!python/object/apply:os.getcwd []\n", "line 1"),
    ],
    ids=lambda text: text[:30],
)
def test_a_wrong_file_is_explained(tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "run.yaml")


@pytest.mark.parametrize(
    "size",
    [
        GraphStats(300, 20),
        GraphStats(10**4, 5000),
        GraphStats(10**7, 500),
        GraphStats(10**7, 10**6),
    ],
)
@pytest.mark.parametrize(("task", "layer"), [("classification", "gat"), ("link", "lightgcn")])
def test_defaults_fill_every_auto_but_keep_what_is_set(size, task, layer):
    given = (f"task.kind={task}", "train.lr=0.5", "model.order=GTGGT")
    config = resolve(load_config(None, *LEAST, *given), size)
    assert config.train.lr == 0.5
    assert [x.kind for x in spec_of(config, size.num_nodes).layers].count(layer) == 3
    left = {
        key
        for part in ("encodings", "model", "loader", "train", "export")
        for key, value in dump(config)[part].items()
        if value == "auto"
    }
    assert left == {"backend", "device"}
    assert resolve(config, size) == config


@pytest.mark.parametrize(("homophily", "residual"), [(None, False), (0.7, False), (0.0, True)])
def test_few_labels_smooth_only_where_neighbours_agree(homophily, residual):
    config = resolve(
        load_config(None, *LEAST, "task.kind=classification"), GraphStats(500, 100, 10, homophily)
    )
    assert config.model.residual == residual
    assert config.model.input_dropout == 0  # ten features are too few to lose any


@pytest.mark.parametrize(
    ("given", "stats", "bypass", "community"),
    [
        ("", GraphStats(9000, 5000, 10, 0.1), True, True),
        ("", GraphStats(9000, 5000, 10, 0.0), True, False),
        ("", GraphStats(9000, 500, 10, 0.1), True, False),
        ("", GraphStats(9000, 5000, 0, 0.8), True, False),
        ("", GraphStats(9000, 500, 10, 0.8), "samples", False),
        ("", GraphStats(90_000, 500, 10, 0.8), True, False),
        ("samples.near=0", GraphStats(9000, 500, 10, 0.8), True, False),
        ("model.sample_states=stored", GraphStats(9000, 500, 10, 0.8), True, False),
        ("model.bypass=samples", GraphStats(9000, 5000, 10, 0.8), "samples", False),
        ("model.bypass=samples", GraphStats(900_000, 800_000, 10), "samples", False),
        ("train.inductive=true", GraphStats(9000, 5000, 10, 0.8), True, False),
        ("model.bypass=false", GraphStats(9000, 5000, 10, 0.8), False, False),
        ("model.order=last", GraphStats(9000, 5000, 10, 0.8), False, False),
        ("model.kind=gat", GraphStats(9000, 5000, 10, 0.8), False, False),
        ("task.kind=link", GraphStats(9000, 5000, 10), False, False),
    ],
)
def test_where_the_bypass_and_communities_are_the_default(given, stats, bypass, community):
    config = load_config(None, *LEAST, "task.kind=classification", *given.split())
    config = resolve(config, stats)
    assert (config.model.bypass, "community" in config.encodings.kinds) == (bypass, community)


@pytest.mark.parametrize(
    "given", ["model.kind=gat", "model.order=first", "model.order=TG", "model.sample_states=stored"]
)
def test_a_bypass_over_samples_is_refused_where_no_batch_has_their_features(given):
    with pytest.raises(InputError, match="ends in a Transformer layer"):
        load_config(None, *LEAST, "model.bypass=samples", given)


@pytest.mark.parametrize(
    ("given", "num_nodes", "near"),
    [
        ("", 9000, 8),
        ("samples.k=1000", 9000, 64),
        ("", 51_000, 8),
        ("", 90_000, 2),
        ("", 300_000, 0),
        ("model.order=last", 9000, 0),
        ("model.kind=gat model.attention=global", 9000, 0),
        ("task.kind=link", 9000, 0),
    ],
)
def test_where_near_samples_are_the_default(given, num_nodes, near):
    config = load_config(None, *LEAST, "task.kind=classification", *given.split())
    assert resolve(config, GraphStats(num_nodes, 5000, 10)).samples.near == near


def test_near_samples_are_a_part_of_the_k():
    with pytest.raises(InputError, match=r"is more than samples\.k=4"):
        load_config(None, *LEAST, "task.kind=classification", "samples.k=4", "samples.near=5")
