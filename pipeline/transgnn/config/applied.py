"""The settings that a trained model brings along when it is applied, or trained further."""

import os
from collections.abc import Sequence

from transgnn.config.load import load_config
from transgnn.config.schema import Config
from transgnn.config.section import changed, dump
from transgnn.errors import InputError

# What a model's outputs depend on, beside its weights and the graph.
OF_THE_MODEL = ("seed", "task", "features", "samples", "encodings", "model", "loader")
FREE = ("task.positive", "task.threshold")  # among those
OF_THE_GRAPH = ("directed", "reverse")  # in `data`


def applying(run: str | os.PathLike[str], overrides: Sequence[str]) -> Config:
    """Return the config that applies the model of `run` to its data, changed by `overrides`."""
    keys = [override.partition("=")[0] for override in overrides]
    for key in keys:
        is_learned = key.startswith("train") and key != "train.device"
        if is_learned or (key.partition(".")[0] in OF_THE_MODEL and key not in FREE):
            raise InputError(f"{key} is settled by the trained model.\nRemove that setting.")
    own = load_config(run)
    fresh = ["train.workers=1", "train.device=auto", "train.init_from=null", "cluster.address=auto"]
    fresh.append("data.snapshot=auto")
    if any(key.startswith(("data.nodes", "data.edges")) and key.endswith(".path") for key in keys):
        fresh.append("data.path=null")
    config = load_config(own, *fresh, "prepared=null", f"trained={own.output}", *overrides)
    for name in OF_THE_GRAPH:
        if getattr(config.data, name) != getattr(own.data, name):
            raise InputError(f"data.{name} is settled by the trained model.\nRemove that setting.")
    require_new_output(config)
    return config


def require_new_output(config: Config) -> None:
    if config.trained and os.path.realpath(config.output) == os.path.realpath(config.trained):
        raise InputError(
            f"the results would replace those in {config.trained}.\nPass output=NEW_FOLDER."
        )


def with_model_of(config: Config, trained: Config) -> Config:
    tree, own = dump(config), dump(trained)
    tree |= {key: own[key] for key in OF_THE_MODEL}
    tree["data"] |= {name: own["data"][name] for name in OF_THE_GRAPH}
    tree["task"] |= {"positive": config.task.positive, "threshold": config.task.threshold}
    tree["train"] = own["train"] | {key: tree["train"][key] for key in ("device", "workers")}
    tree["train"] |= {"inductive": False, "init_from": None}
    if config.export.all_edges == "auto":
        tree["export"]["all_edges"] = trained.export.all_edges
    return load_config(tree)


def shaped_like(config: Config, trained: Config) -> Config:
    """Give the settings of the model's form their trained values, unless the user set them."""
    if config.task.kind not in ("auto", trained.task.kind):
        raise InputError(
            f"train.init_from: that run's task is {trained.task.kind}, and this one's is "
            f"{config.task.kind}.\nTo build on its embeddings, give them as a node table instead."
        )
    tree, own = dump(config), dump(trained)
    for key in ("features", "model", "encodings", "samples"):
        tree[key] = own[key] | changed(getattr(config, key))
    if config.loader.fanout == "auto":
        tree["loader"]["fanout"] = own["loader"]["fanout"]
    for name in ("item_length", "score"):
        if getattr(config.task, name) == "auto":
            tree["task"][name] = own["task"][name]
    return load_config(tree)
