"""Move a FAISS index to the GPUs that this task holds, where faiss-gpu is installed."""

import re
from functools import cache
from typing import Any

import faiss

MAX_RESULTS = 2048  # FAISS's limit on a GPU, for both k and nprobe
SCRATCH_BYTES = 2**28


def has_gpus() -> bool:
    """Ray shows a task only its own GPUs, and faiss-cpu sees none."""
    return faiss.get_num_gpus() > 0


@cache
def _resources() -> list[Any]:
    resources = [faiss.StandardGpuResources() for _ in range(faiss.get_num_gpus())]
    for each in resources:
        each.setTempMemory(SCRATCH_BYTES)
    return resources


def to_gpus(index: faiss.Index, wanted: bool) -> faiss.Index:
    """Return a copy on each GPU, or `index` itself if there is none or it has no GPU form."""
    if not (wanted and has_gpus()):
        return index
    try:
        return faiss.index_cpu_to_gpu_multiple_py(_resources(), index)
    except RuntimeError as error:
        if not re.search("not implemented|not supported|unsupported", str(error)):
            raise
        return index
