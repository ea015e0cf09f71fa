"""Which of two classes the scores and probabilities are about."""

from transgnn.config.schema import Config
from transgnn.errors import InputError, suggestion
from transgnn.graph.store import GraphFacts


def has_two_classes(config: Config, facts: GraphFacts) -> bool:
    return config.task.entry.labels == "class" and len(facts.classes) == 2


def positive_class(config: Config, facts: GraphFacts, rarer: int) -> int:
    """Return the place among the classes of `task.positive`, which is by default `rarer`."""
    wanted, names = config.task.positive, [str(name) for name in facts.classes]
    if wanted is None:
        return rarer
    if not has_two_classes(config, facts):
        has = f"{len(names):,} classes" if config.task.entry.labels == "class" else "another task"
        raise InputError(
            f"task.positive is for a choice between two classes, but this run has {has}.\n"
            "Remove it, as with task.positive=null."
        )
    for same in (str, str.casefold):
        if len(found := [at for at, name in enumerate(names) if same(name) == same(wanted)]) == 1:
            return found[0]
    raise InputError(
        f'task.positive: no node has the class "{wanted}".\n{suggestion(wanted, names)}'
    )


def require_threshold(config: Config, facts: GraphFacts) -> None:
    is_suited = has_two_classes(config, facts) or config.task.entry.labels == "flags"
    if config.task.threshold and not is_suited:
        raise InputError(
            "task.threshold is for two classes, or for task.kind=multilabel.\n"
            "Remove it, as with task.threshold=null."
        )
