"""The task for each `task.kind`."""

from typing import Any

from transgnn.config.imported import imported_class
from transgnn.config.schema import Config
from transgnn.graph.split import Split, labelled_nodes
from transgnn.graph.store import Graph
from transgnn.tasks.classification import Classification
from transgnn.tasks.edges import EdgeTask
from transgnn.tasks.link import Link
from transgnn.tasks.multilabel import Multilabel
from transgnn.tasks.recommendation import Recommendation
from transgnn.tasks.regression import Regression
from transgnn.tasks.task import NodeTask

ON_NODES = {"classification": Classification, "multilabel": Multilabel, "regression": Regression}
ON_EDGES = {"link": Link, "embedding": Link, "recommendation": Recommendation}


def task_for(config: Config, graph: Graph) -> NodeTask | EdgeTask:
    """Return the task as it is before any `fit`."""
    task = config.task
    form: Any = (ON_NODES | ON_EDGES)[task.kind]
    if task.custom:  # its methods come first, and reach the built-in ones through super()
        own = imported_class(task.custom, "task.custom")
        form = type(own.__name__, (own, form), {})
    if task.on_edges:
        return form(task)
    return form(graph.facts, task.log_scale) if task.kind == "regression" else form(graph.facts)


def fit_task(task: NodeTask | EdgeTask, config: Config, graph: Graph) -> None:
    if isinstance(task, NodeTask):
        nodes = labelled_nodes(graph.labels, graph.split(config.seed), Split.TRAIN)
        task.fit(graph.labels[nodes], config.task.class_weights == "balanced")
