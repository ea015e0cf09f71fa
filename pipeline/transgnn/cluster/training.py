"""Start training workers with Ray Train, and start them again when one is lost.

Ray Train's own restarts repeat plain bugs too, and wait for ever for a node that is gone.
"""

import os
import re
import signal
import tempfile
import threading
from collections.abc import Callable
from functools import partial

import torch.distributed as dist
from ray import cluster_resources
from ray.exceptions import RayError
from ray.train import ControllerError, WorkerGroupError
from ray.train.v2._internal.exceptions import (
    RayTrainError,
    WorkerGroupStartupFailedError,
    WorkerGroupStartupTimeoutError,
    WorkerHealthCheckFailedError,
    WorkerHealthCheckTimeoutError,
)
from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.api.exceptions import PreemptionError
from ray.train.v2.torch.torch_trainer import TorchTrainer

from transgnn.cluster.environment import environment
from transgnn.cluster.failures import cannot_run, is_death
from transgnn.cluster.gpus import require_local_gpu
from transgnn.cluster.meeting import Meeting
from transgnn.cluster.nodes import ask, nodes
from transgnn.cluster.relay import Relay, relayed
from transgnn.cluster.resources import (
    Request,
    can_grow,
    is_embedded,
    request,
    require,
    wait_for_room,
)
from transgnn.config.schema import Config
from transgnn.errors import RunError
from transgnn.execution.apart import first_line
from transgnn.monitor.progress import say, warn
from transgnn.storage.owners import Owners, asking

# Each of these saves a process or seconds, for a feature that is not used here.
TRAIN_SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_ENABLE_STATE_TRACKING": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


class _Absent(Exception):
    """A worker did not answer the roll call."""


def train(
    config: Config, relay: Relay, work: Callable[[], None], owners: Callable[[], Owners | None]
) -> None:
    if config.train.device == "cuda" and is_embedded():
        require_local_gpu()
    require(config, "train")
    workers, losses = config.train.workers, 0
    wanted = request(config, "train", count=workers)
    if config.train.device == "auto" and not wanted.gpus and cluster_resources().get("GPU"):
        warn(f"training on CPUs, as there are fewer GPUs than train.workers={workers}")
    while True:
        failures = _attempt(wanted, workers, relay, partial(_with_owners, owners(), work))
        relay.flush()
        if not failures:
            return
        if isinstance(failure := _cause(failures), WorkerGroupStartupTimeoutError):
            say(f"waiting for {workers} x ({wanted}) to become free")
        elif not _is_loss(failure):
            raise _explained(failure)
        elif (losses := losses + 1) <= config.cluster.restarts:
            warn("a training worker was lost; starting again from the last checkpoint")
        else:
            raise RunError(
                f"training lost a worker more than cluster.restarts={config.cluster.restarts} "
                f"times: {first_line(failure)}\nIf it ran out of memory, lower loader.batch_size. "
                "The same command goes on from the last checkpoint."
            )
        workers = _workers_left(config, wanted)


def _with_owners(owners: Owners | None, work: Callable[[], None]) -> None:
    with asking(owners):
        work()


def _workers_left(config: Config, wanted: Request) -> int:
    """Return how many workers to go on with: all, if the cluster replaces its nodes in time."""
    ask(nodes(), os.getpid)  # Ray takes a while to notice a dead node, and this waits for that
    needed = config.train.workers if can_grow(config) else 1
    wait_for_room(wanted, needed, config.cluster.wait_seconds)
    workers = min(wanted.room(), config.train.workers)
    if not workers:
        raise RunError(
            f"the cluster has lost every node with ({wanted}), which training needs.\n"
            "Add one. The same command goes on from the last checkpoint."
        )
    if workers < config.train.workers:
        warn(f"going on with {workers} of {config.train.workers} training workers")
    return workers


def _cause(failures: list[BaseException]) -> BaseException:
    """When one worker fails or dies, the others' connections break too: those are not the cause."""
    return min(failures, key=lambda failure: (_is_of_network(failure), _is_loss(failure)))


def _is_loss(failure: BaseException) -> bool:
    if isinstance(failure, WorkerHealthCheckFailedError):
        return is_death(failure.health_check_failure)
    if isinstance(failure, WorkerGroupStartupFailedError):  # only its text survives the way here
        return "raised in its creation task" not in str(failure)
    return is_death(failure) or isinstance(
        failure, _Absent | PreemptionError | WorkerHealthCheckTimeoutError
    )


def _is_of_network(failure: BaseException) -> bool:
    # Gloo raises a plain RuntimeError that names its source file.
    return isinstance(failure, dist.DistError) or (
        type(failure) is RuntimeError and "gloo/transport" in str(failure)
    )


def _explained(failure: BaseException) -> BaseException:
    if _is_of_network(failure):
        # NCCL puts its own words last, and Gloo a source file first.
        lines = re.sub(r"\[[^]]*gloo/[^]]*] ", "", str(failure)).strip().splitlines()
        cause = " ... ".join(dict.fromkeys(lines[:1] + lines[-1:])).rstrip(".")
        return RunError(
            f"the training workers all live, but cannot exchange data ({cause}).\nLet the nodes "
            "reach each other on all ports. GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME choose the "
            "network, and NCCL_DEBUG=INFO says more. The same command goes on from here."
        )
    if isinstance(failure, RayError | RayTrainError):
        return cannot_run("the training workers", failure)
    return failure


def _attempt(
    wanted: Request, workers: int, relay: Relay, work: Callable[[], None]
) -> list[BaseException]:
    """Run `work` on a new group of workers, and return what went wrong."""
    mailbox, on_interrupt = relay.mailbox, signal.getsignal(signal.SIGINT)
    # Ray Train is given no checkpoint, so only the driver's node uses its folder.
    with tempfile.TemporaryDirectory() as folder, environment(TRAIN_SETTINGS):
        meeting = Meeting("nccl" if wanted.gpus else "gloo", folder=folder, in_file=is_embedded())

        def join_and_work() -> None:
            meeting.join()
            work()

        trainer = TorchTrainer(
            lambda: relayed(mailbox, join_and_work),
            torch_config=meeting,
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu=bool(wanted.gpus), resources_per_worker=wanted.bundle()
            ),
            run_config=RunConfig(
                storage_path=folder,
                failure_config=FailureConfig(
                    max_failures=0, controller_failure_limit=0, max_preemption_failures=0
                ),
                worker_runtime_env=wanted.runtime_env(),
            ),
        )
        try:
            trainer.fit()
        except WorkerGroupError as error:
            absent = [_Absent(meeting.absence.read_text())] if meeting.absence.exists() else []
            return [*(error.worker_failures.values() or [error]), *absent]
        except ControllerError as error:
            return [error.controller_failure]
        except (RayError, RayTrainError) as error:
            return [error]
        except SystemExit:  # how Ray Train answers Ctrl-C, with the status of success
            raise KeyboardInterrupt from None
        finally:
            if on_interrupt is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, on_interrupt)
    return []
