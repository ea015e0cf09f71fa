"""Try the libraries that use a GPU, on a task that holds one."""

from collections.abc import Callable

from transgnn.cluster.resources import least_request
from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.execution.executor import Executor
from transgnn.progress import say


def check_gpus(config: Config, executor: Executor) -> None:
    if least_request(config, "preprocess").gpus:
        say(f"check: FAISS searches {executor.call('preprocess', try_search)}")
    if least_request(config, "train").gpus:
        executor.train(try_all_reduce)
        say("check: NCCL adds up the training workers' tensors")


def try_search() -> str:
    """Search four vectors as preprocessing would, and return where FAISS did it."""
    import numpy as np

    from transgnn.preprocess.faiss_gpu import has_gpus
    from transgnn.preprocess.index import exact_candidates

    keys = np.eye(4, dtype=np.float32)
    cure = "Install a faiss-gpu that suits the driver, or set cluster.preprocess.gpus=0."
    _attempt("a FAISS search", cure, lambda: exact_candidates(keys, keys, 1, True).sum() == 6)
    return "on the GPU" if has_gpus() else "on the CPU, as faiss-gpu is not installed"


def try_all_reduce() -> None:
    """Add up a one from each training worker, on its device."""
    import torch
    from torch import distributed

    def adds_up() -> bool:
        total = torch.ones(1, device="cuda" if distributed.get_backend() == "nccl" else "cpu")
        distributed.all_reduce(total)
        return int(total) == distributed.get_world_size()

    cure = "Set NCCL_DEBUG=INFO on the nodes to see why; NCCL_SOCKET_IFNAME chooses the network."
    _attempt(f"an all-reduce with {distributed.get_backend()}", cure, adds_up)


def _attempt(what: str, cure: str, is_right: Callable[[], bool]) -> None:
    try:
        cause = "" if is_right() else "its result was wrong"
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0] or repr(error)
    if cause:
        raise InputError(f"{what} failed on a worker ({cause}).\n{cure}")
