"""The runs that tests/recorded.json describes. Each combines many paths, to keep them few."""

from dataclasses import dataclass

SMALL = ("model.hidden=8", "model.heads=2", "samples.k=4", "train.epochs=3", "train.device=cpu")
# The network alone, as in a stored run from before those settings.
ALONE = ("task={baselines: false, calibrate: false}", "features={text: hashed, labels: false}")
ALONE += ("train.average=1",)
EDGES = ("data.edges.path=edges.csv", "cluster.address=none", *SMALL, *ALONE)
# Unscaled, so that the store's digests hold no rounded number.
NODES = (*EDGES, "data.nodes={path: nodes.csv, scaling: none, features: [x0, x1, x2, x3, x4, x5]}")
CLASSES = (*NODES, "data.nodes.label=label", "loader.batch_size=24")
AMOUNTS = (*NODES, "data.nodes.label=amount", "task.kind=regression", "loader.batch_size=24")
LINKS = (*NODES, "model.id_embeddings=false")
BLENDED = ("task={baselines: true, calibrate: auto}", "features={text: auto, labels: auto}")
BLENDED += ("train.average=auto",)
MORE = ("data.nodes.path=more_nodes.csv", "data.edges.path=more_edges.csv")
PLAIN = ("train.consistency=0", "model.residual=true")


@dataclass(frozen=True)
class Case:
    settings: tuple[str, ...]
    after: str | None = None  # the case whose run it reads
    predicts: bool = False  # whether it applies that run's model, rather than training
    # Whether the store holds fitted or rounded numbers, whose last bit may follow the CPU.
    rounds: bool = False
    ray: bool = False


CASES = {
    "samples_bypass": Case(
        (*CLASSES, "model.bypass=samples", "train.consistency=1.5", "train.detach_last=true")
    ),
    "mlp_bypass": Case(
        (*AMOUNTS, "model.bypass=true", "encodings.kinds=[hops, degree, community]")
    ),
    "multilabel_sage_walk": Case(
        (
            *NODES,
            "data.nodes.label=topics",
            "task={kind: multilabel, class_weights: balanced}",
            "model={gnn: sage, order: alternate, start: plain}",
            "samples={update: walk, similarity: dot, smoothing: sum}",
            "loader.fanout=[3, 3]",
            "train.refresh_share=100",
        )
    ),
    "stored_states_gcn_encodings": Case(
        (
            *CLASSES,
            *PLAIN,
            "model={gnn: gcn, order: ends, sample_states: stored}",
            "samples.update=message",
            "encodings.kinds=[hops, degree, pagerank, betweenness, laplacian]",
            "encodings.eigenvectors=2",
            "loader={fanout: [3, 3], draw: 2}",
            "train={refresh_share: 100, detach_last: false}",
        )
    ),
    "gat_sparse": Case(
        (
            *CLASSES,
            "data.nodes={features: [], feature_files: words.json}",
            "model={kind: gat, last_heads: mean, attention_dropout: 0.3}",
            "loader.fanout=[-1, -1]",
        )
    ),
    "global_gat_ids": Case(
        (*CLASSES, *PLAIN, "model={kind: gat, attention: global, id_embeddings: true}")
    ),
    "agnn_inductive": Case((*CLASSES, "model.kind=agnn", "train.inductive=true")),
    "mlp_columns": Case(
        (
            *EDGES,
            "data.nodes={path: nodes.csv, label: amount, text_width: 8}",
            "data.nodes.features=[x0, gappy, place, day, city, tags, bio]",
            "data.nodes.kinds={place: vector, day: date, city: category, tags: list, bio: text}",
            "task={kind: regression, log_scale: true}",
            "model.kind=mlp",
        ),
        rounds=True,
    ),
    "types_weights_similarity": Case(
        (
            *CLASSES,
            *PLAIN,
            "data={directed: true, reverse: true}",
            "data.nodes.type_column=kind",
            "data.edges={weight: weight, type_column: role}",
            "model={order: TGGT, similarity_bias: true}",
            "loader.fanout=[3, 3]",
        ),
        rounds=True,
    ),
    "link": Case((*LINKS, "task={kind: link, negatives: 16, k: 5}", "data.edges.time=time")),
    "link_gat_bpr": Case(
        (
            *LINKS,
            "task={kind: link, loss: bpr, negatives: 16}",
            "model.kind=gat",
            "loader={fanout: [3, 3], batch_size: 128}",
        )
    ),
    "recommendation": Case((*EDGES, "task={kind: recommendation, negatives: 16, k: 5}")),
    "embedding_lightgcn": Case((*EDGES, "task.kind=embedding", "model.kind=lightgcn")),
    "custom": Case(
        (*CLASSES, "model.layer=recording.parts:Sum", "task.custom=recording.parts:Cautious")
    ),
    "labels_blended": Case((*AMOUNTS, *BLENDED), rounds=True),
    "predict": Case(MORE, after="samples_bypass", predicts=True),
    "predict_ids": Case(MORE[1:], after="recommendation", predicts=True),
    "warm_start": Case((*AMOUNTS, *MORE, "train.init_from=mlp_bypass"), "mlp_bypass", rounds=True),
    "two_workers": Case(
        (*CLASSES, "train.workers=2", "cluster.address=local", "cluster.train.cpus=1"), ray=True
    ),
}
