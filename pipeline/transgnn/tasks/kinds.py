"""The task and the level that a spec names."""

from transgnn.config.imported import imported_class
from transgnn.config.registry import load
from transgnn.config.spec import RunSpec
from transgnn.graph.store import Graph
from transgnn.tasks.levels.level import Level
from transgnn.tasks.several import Several
from transgnn.tasks.task import Task


def task_of(spec: RunSpec, graph: Graph) -> Task:
    """Return the task as it is before its level's `fit`."""
    form = load(spec.task.entry.path)
    if spec.task.custom:  # its methods come first, and reach the built-in ones through super()
        own = imported_class(spec.task.custom, "task.custom")
        form = type(own.__name__, (own, form), {})
    if graph.facts.events and len(graph.facts.events.labels) > 1:
        return Several(form, spec.task, graph.facts)
    return form(spec.task, graph.facts)


def level_of(spec: RunSpec, graph: Graph) -> Level:
    return load(spec.task.entry.level.path)(spec, graph)
