"""Find candidates on a GPU by an exact search in float16; rescoring restores full precision."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.config.memory import Memory
from transgnn.execution.gpu_trial import trouble
from transgnn.graph.features import dense
from transgnn.kernels.proof import is_proven
from transgnn.kernels.rows import chunks
from transgnn.kernels.table import as_tensor
from transgnn.kernels.top_k import TopK, has_fused_form, padded, padded_width, top_k
from transgnn.preprocess.space import Space

MAX_PLAIN_NODES = 4_000_000
SPARE = 4  # more candidates than needed, for those that rounding puts in the wrong order
WORKING_BYTES = 2**32

_held: dict[str, Tensor] = {}  # the keys of the last search, by its folder


def suits_gpu(num_nodes: int, width: int, memory: Memory, has_faiss_gpu: bool) -> bool:
    """The plain form is slower than FAISS on a GPU, but beats it on a CPU."""
    if trouble():
        return False
    free, device = torch.cuda.mem_get_info()[0], gpu()
    budget = free if memory.gpu == "auto" else min(free, memory.gpu)
    if num_nodes * width * 8 + WORKING_BYTES > budget:
        return False
    is_fused = has_fused_form(device) and is_proven(TopK(padded_width(width)), device)
    return is_fused or (num_nodes <= MAX_PLAIN_NODES and not has_faiss_gpu)


def gpu() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device())


def _within_half(x: Tensor, dim: tuple[int, ...]) -> Tensor:
    """Scale to at most 1, in place. That changes no query's ranking, and nothing overflows."""
    largest = torch.linalg.vector_norm(x, torch.inf, dim, keepdim=True)
    return x.div_(largest.clamp(min=1e-30))


def release_keys() -> None:
    _held.clear()


def _keys_on_gpu(space: Space) -> Tensor:
    if space.folder.url not in _held:
        release_keys()
        keys = torch.empty(space.keys.shape, device=gpu())
        for rows in chunks(range(len(keys)), keys.shape[1]):
            keys[rows[0] : rows[-1] + 1] = as_tensor(dense(space.keys[rows])).cuda()
        _held[space.folder.url] = padded(_within_half(keys, (0, 1)))
    return _held[space.folder.url]


def gpu_candidates(space: Space, queries: ndarray, count: int) -> np.ndarray:
    keys, num_keys = _keys_on_gpu(space), len(space.span)
    scaled = _within_half(torch.from_numpy(queries).cuda(), (1,))
    return top_k(scaled, keys, num_keys, min(count, num_keys)).int().cpu().numpy()
