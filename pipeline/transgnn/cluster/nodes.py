"""The cluster's live nodes, and a way to ask each one a question."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from transgnn.errors import InputError

Answer = TypeVar("Answer")
Node = dict[str, Any]  # as `ray.nodes` describes it


def nodes() -> list[Node]:
    return [node for node in ray.nodes() if node["Alive"]]


def name_of(node: Node) -> str:
    return "node {NodeID:.8} ({NodeManagerHostname}, {NodeManagerAddress})".format_map(node)


def ask(asked: Sequence[Node], question: Callable[[], Answer]) -> list[tuple[Node, Answer]]:
    """Return the answers of the nodes that live. Ray has given up on the others by then."""
    # Pickled apart, so that a node without this package can still say what it lacks.
    pickled = ray.cloudpickle.dumps(question)
    task: Any = ray.remote(lambda: ray.cloudpickle.loads(pickled)())
    pending = [
        task.options(
            num_cpus=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
        ).remote()
        for node in asked
    ]
    answers = []
    for node, answer in zip(asked, pending, strict=True):
        try:
            answers.append((node, ray.get(answer)))
        except RayTaskError as error:
            if isinstance(error.cause, ImportError):
                raise InputError(
                    f"{name_of(node)} cannot import what the run needs: {error.cause}.\n"
                    "Install transgnn-pipeline there, in the environment that runs Ray."
                ) from None
            if isinstance(error.cause, InputError):
                raise InputError(f"on {name_of(node)}: {error.cause}") from None
            raise error.cause from None
        except RuntimeEnvSetupError:
            raise
        except RayError:
            continue
    return answers
