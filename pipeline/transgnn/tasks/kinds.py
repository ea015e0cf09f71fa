"""The task for each `task.kind`."""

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
    if config.task.on_edges:
        return ON_EDGES[config.task.kind](config.task)
    return ON_NODES[config.task.kind](graph.facts)


def fit_task(task: NodeTask | EdgeTask, config: Config, graph: Graph) -> None:
    if isinstance(task, NodeTask):
        nodes = labelled_nodes(graph.labels, graph.split(config.seed), Split.TRAIN)
        task.fit(graph.labels[nodes], config.task.class_weights == "balanced")
