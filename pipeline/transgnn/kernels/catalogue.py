"""The variants of the GPU kernels that runs with the default widths use."""

from dataclasses import replace

import torch

from transgnn.kernels.attend_gpu import Attention
from transgnn.kernels.draw import Draw
from transgnn.kernels.known import Known
from transgnn.kernels.norm_elu import NormElu
from transgnn.kernels.past import DrawPast, Search
from transgnn.kernels.proof import Variant
from transgnn.kernels.top_k import TopK


def usual_variants(dtype: torch.dtype) -> list[Variant]:
    """`dtype` is that of the states. A run proves whichever others it meets."""
    forward = [
        Attention(dtype, 4, 1, 100, 11, "shared", bias=True, offset=True),  # GAT on features
        Attention(dtype, 4, 4, 32, 0, "shared", offset=True),  # GAT on all neighbours
        Attention(dtype, 4, 1, 128, 17, "each", bias=True),  # the Transformer layer
    ]
    backward = [
        replace(forward[0], offset=False, backward=True),
        replace(forward[1], offset=False, backward=True, d_rows=True),
        replace(forward[2], backward=True, distinct=True, d_rows=True, d_scores=True),
    ]
    norms = [NormElu(128, adds, dtype) for adds in (True, False)]  # of GNN layers, and the bypass
    # The search's kernel and bfloat16 need the same cards.
    search = [TopK(128)] if dtype == torch.bfloat16 else []
    timed: list[Variant] = [DrawPast(10, True), Search(), Search(torch.int32)]
    return [*forward, *backward, *norms, Draw(10), Known(), *timed, *search]
