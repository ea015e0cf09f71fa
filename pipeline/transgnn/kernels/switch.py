"""Whether a GPU uses the Triton kernels and CUDA graphs, or the plain torch forms.

They are opt-in because they have been checked only in Triton's interpreter.
"""

import os
from importlib.util import find_spec

HAS_TRITON = find_spec("triton") is not None


def fused_on_gpu() -> bool:
    return HAS_TRITON and os.environ.get("TRANSGNN_FUSED_GPU") == "1"
