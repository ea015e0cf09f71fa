"""Choose where a run's work goes. Ray is imported only if it goes there."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext

from transgnn.config.schema import Config
from transgnn.execution.executor import Executor
from transgnn.execution.faiss_build import require_one_faiss


def in_job() -> bool:
    """Return whether the Ray Jobs API started this process. It then sets RAY_ADDRESS too."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def resolve_address(config: Config) -> str:
    """Return `none`, `local` or a cluster's address."""
    if config.cluster.address != "auto":
        return config.cluster.address
    if in_job():
        return os.environ["RAY_ADDRESS"]
    return "local" if config.train.workers > 1 else "none"


def connected(address: str, workers: int, device: str = "auto") -> AbstractContextManager[None]:
    """Connect this process to Ray for the length of a block, unless it is connected already."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return nullcontext()
    if address == "local":
        from transgnn.cluster.embedded import embedded_ray

        return embedded_ray(workers, device)
    from transgnn.cluster.attach import attached

    return attached(address)


@contextmanager
def executor_for(config: Config) -> Iterator[Executor]:
    """Yield the executor that `cluster.address` asks for."""
    require_one_faiss()
    address = resolve_address(config)
    if address == "none":
        yield Executor()
        return
    device = config.train.device
    if device == "cpu" and 1 in (config.cluster.preprocess.gpus, config.cluster.export.gpus):
        device = "auto"
    with connected(address, config.train.workers, device):
        from transgnn.cluster.executor import RayExecutor
        from transgnn.cluster.relay import relaying

        with relaying() as relay, closing(RayExecutor(config, relay)) as executor:
            yield executor
