"""A log of payments in which the past tells the future, and runs on it."""

import numpy as np
import pandas as pd

import transgnn

USERS, START = 60, pd.Timestamp("2024-01-01")
SMALL = ("model.hidden=8", "model.heads=2", "loader.batch_size=128", "train.epochs=2")
FRAUD = "data.edges={time: at, label: fraud, label_delay: 2h}"
FORECAST = ("task.kind=temporal_link", "data.edges.time=at")
CHURN = ("data.edges.time=at", "data.labels={id: user, time: at, label: left}")


def payments(count=900, seed=0):
    """A user mostly pays the next two. One in five is a fraudster, and no column says who."""
    random = np.random.default_rng(seed)
    source = random.integers(USERS, size=count)
    usual, stray = source + random.integers(1, 3, count), random.integers(USERS, size=count)
    target = np.where(random.random(count) < 0.85, usual % USERS, stray)
    return pd.DataFrame(
        {
            "source": [f"u{x}" for x in source],
            "target": [f"u{x}" for x in target],
            "at": START + pd.to_timedelta(np.arange(count) // 2, "h"),
            "amount": random.lognormal(size=count).round(2),
            "channel": random.choice(["web", "shop", "phone"], count),
            "fraud": (source % 5 == 0) ^ (random.random(count) < 0.03),
        }
    )


def users():
    random = np.random.default_rng(1)
    names = [f"u{x}" for x in range(USERS)]
    return pd.DataFrame({"id": names, "age": random.normal(size=USERS).round(2), "joined": START})


def churn(edges):
    """Each user at ten times, with whether it has paid nothing in the last two days."""
    rows = []
    for at in pd.date_range(START + pd.Timedelta("48h"), edges["at"].max(), 10).floor("h"):
        active = set(edges["source"][edges["at"].between(at - pd.Timedelta("48h"), at, "left")])
        rows += [(name, at, name not in active) for name in users()["id"]]
    return pd.DataFrame(rows, columns=["user", "at", "left"])


def write(folder, **tables):
    """Return the settings of their paths, and of an output beside them."""
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return [*(f"data.{x}.path={folder}/{x}.csv" for x in tables), f"output={folder}/run"]


def run(folder, *settings, **tables):
    return transgnn.run(None, *write(folder, **tables), *SMALL, *settings)


def predictions(folder):
    return pd.read_parquet(folder / "run" / "predictions")


def scores(folder, pairs, **options):
    pairs.to_csv(folder / "pairs.csv", index=False)
    paths = (folder / name for name in ("run", "pairs.csv", "scores.parquet"))
    return pd.read_parquet(transgnn.score(*paths, **options))
