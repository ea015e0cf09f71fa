"""Find candidates on a GPU by an exact search in float16; rescoring restores full precision."""

from functools import lru_cache

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.config.memory import Memory
from transgnn.graph.features import Features
from transgnn.kernels.switch import fused_on_gpu
from transgnn.kernels.table import as_tensor
from transgnn.storage.folder import Folder

MAX_NODES = 20_000_000  # the search is quadratic; beyond this an index is faster
MAX_WIDTH = 256
MAX_K = 128
SPARE = 4  # more candidates than needed, for those that rounding puts in the wrong order
WORKING_BYTES = 2**32


def suits_gpu(keys: Features, k: int, memory: Memory) -> bool:
    num_nodes, width = keys.shape
    if not (isinstance(keys, ndarray) and fused_on_gpu() and torch.cuda.is_available()):
        return False
    free = torch.cuda.mem_get_info()[0]
    budget = free if memory.gpu == "auto" else min(free, memory.gpu)
    fits = num_nodes * width * 8 + WORKING_BYTES <= budget
    modern = torch.cuda.get_device_capability() >= (8, 0)
    return fits and modern and num_nodes <= MAX_NODES and width <= MAX_WIDTH and k <= MAX_K


def _within_half(x: Tensor, dim: tuple[int, ...]) -> Tensor:
    """Scale to at most 1, in place. That changes no query's ranking, and nothing overflows."""
    largest = torch.linalg.vector_norm(x, torch.inf, dim, keepdim=True)
    return x.div_(largest.clamp(min=1e-30))


@lru_cache(maxsize=1)
def keys_on_gpu(folder: Folder, span: range) -> tuple[Tensor, int]:
    from transgnn.kernels.top_k_triton import padded

    keys = as_tensor(folder.array("keys")[span.start : span.stop]).cuda()
    return padded(_within_half(keys, (0, 1))), len(keys)


def gpu_candidates(folder: Folder, span: range, queries: ndarray, count: int) -> np.ndarray:
    from transgnn.kernels.top_k_triton import top_k

    keys, num_keys = keys_on_gpu(folder, span)
    scaled = _within_half(torch.from_numpy(queries).cuda(), (1,))
    return top_k(scaled, keys, num_keys, min(count, num_keys)).int().cpu().numpy()
