"""Start training workers with Ray Train, and start them again when one is lost.

Ray Train's own restarts repeat plain bugs too, and wait for ever for a node that is gone.
"""

import os
import signal
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray.train
import torch.distributed as dist
from ray.exceptions import RayError
from ray.train import ControllerError, WorkerGroupError
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from ray.train.v2._internal.exceptions import RayTrainError, WorkerGroupStartupTimeoutError
from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.torch.torch_trainer import TorchTrainer

from transgnn.cluster.environment import environment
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
from transgnn.progress import say, warn

# Each of these saves a process or seconds, for a feature that is not used here.
TRAIN_SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_ENABLE_STATE_TRACKING": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def train(config: Config, relay: Relay, work: Callable[[], None]) -> None:
    require(config, "train")
    workers, losses = config.train.workers, 0
    wanted = request(config, "train", count=workers)
    if config.train.device == "auto" and not wanted.gpus and ray.cluster_resources().get("GPU"):
        warn(f"training on CPUs, as there are fewer GPUs than train.workers={workers}")
    while True:
        failures = _attempt(wanted, workers, relay, work)
        relay.flush()
        if not failures:
            return
        # When one worker fails, the others' collectives fail too: those are not the cause.
        if causes := [failure for failure in failures if not _is_loss(failure)]:
            raise causes[0]
        if isinstance(failures[0], WorkerGroupStartupTimeoutError):
            say(f"waiting for {workers} x ({wanted}) to become free")
        elif (losses := losses + 1) <= config.cluster.restarts:
            warn("a training worker was lost; starting again from the last checkpoint")
        else:
            raise RunError(
                f"training lost a worker more than cluster.restarts={config.cluster.restarts} "
                f"times: {failures[0]}\nIf it ran out of memory, lower loader.batch_size. "
                "The same command goes on from the last checkpoint."
            )
        workers = _workers_left(config, wanted)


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


def _is_loss(failure: BaseException) -> bool:
    if isinstance(failure, RayError | RayTrainError | dist.DistError):
        return True
    # Gloo reports a vanished peer as a plain RuntimeError that names its source file.
    return type(failure) is RuntimeError and "gloo/transport" in str(failure)


def _attempt(
    wanted: Request, workers: int, relay: Relay, work: Callable[[], None]
) -> list[BaseException]:
    """Run `work` on a new group of workers, and return what went wrong."""
    mailbox, on_interrupt = relay.mailbox, signal.getsignal(signal.SIGINT)
    backend = "nccl" if wanted.gpus else "gloo"
    # Ray Train is given no checkpoint, so only the driver's node uses its folder.
    with tempfile.TemporaryDirectory() as folder, environment(TRAIN_SETTINGS):
        trainer = TorchTrainer(
            lambda: relayed(mailbox, work),
            torch_config=(
                _MeetInFile(backend, path=f"{folder}/group")
                if is_embedded()
                else TorchConfig(backend)
            ),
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
            return list(error.worker_failures.values()) or [error]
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


@dataclass
class _MeetInFile(TorchConfig):
    """Forms the group through a file. Torch's TCP store would listen on every interface."""

    path: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(_join_group, backend_config)


def _join_group(group: _MeetInFile) -> None:
    context = ray.train.get_context()
    dist.init_process_group(
        group.backend,
        f"file://{group.path}",
        timedelta(seconds=group.timeout_s),
        context.get_world_size(),
        context.get_world_rank(),
    )
