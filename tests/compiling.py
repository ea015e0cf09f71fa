"""Compile kernels for a card that is not there: python compiling.py CAPABILITY [VARIANTS.jsonl]

It prints each kernel that it compiled, and fails if one needs more shared memory than the card has.
"""

import json
import pkgutil
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from transgnn.kernels import attend_gpu, norm_elu, top_k, top_k_triton
from transgnn.kernels.attend_gpu import Attention
from transgnn.kernels.catalogue import usual_variants
from transgnn.kernels.draw import Draw
from transgnn.kernels.past import DrawPast

# In bytes. Of the cards that run code for 8.0, those of 8.6 and 8.9 have the least.
SHARED_MEMORY = {75: 65536, 80: 101376, 90: 232448}


def largest(dtype):
    """The variants that need the most."""
    widths = (attend_gpu.widest(dtype) // 2, attend_gpu.widest(dtype))
    shapes = [(dtype, 4, 1, width, 17, "each", True, True) for width in widths]
    found = [Attention(*shape, offset=True) for shape in shapes]
    found += [Attention(*shape, backward=True, d_rows=True, d_scores=True) for shape in shapes]
    found += [
        Draw(1024),
        DrawPast(1024, False),
        norm_elu.NormElu(norm_elu.MAX_TRITON_WIDTH, True, dtype),
    ]
    return found + [top_k.TopK(width) for width in (16, top_k.MAX_WIDTH) if dtype != torch.float32]


def listed(path, dtype):
    """Those that runs with bfloat16 met, as they would be with `dtype`."""
    for kind, fields in map(json.loads, Path(path).read_text().splitlines()):
        met = getattr(torch, fields["dtype"].removeprefix("torch."))
        yield pkgutil.resolve_name(kind)(
            **fields | {"dtype": dtype if met == torch.bfloat16 else met}
        )


def main(capability, *paths):
    room, dtype = SHARED_MEMORY[capability], torch.bfloat16 if capability >= 80 else torch.float32
    card = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
        utils=SimpleNamespace(get_device_properties=lambda _: {"max_shared_mem": room}),
    )
    driver.set_active(card)
    run, fitting, too_large = JITFunction.run, top_k_triton._fitting, []

    def compile_only(kernel, *args, grid, warmup, **kwargs):
        needed = run(kernel, *args, grid=grid, warmup=True, **kwargs).metadata.shared
        print(kernel.fn.__module__, kernel.__name__, needed, variant, flush=True)
        too_large.extend([variant] * (needed > room))

    JITFunction.run = compile_only
    top_k_triton._fitting = lambda _, *sizes: fitting(torch.device("cuda", 0), *sizes)
    variants = [x for path in paths for x in listed(path, dtype)]
    for variant in dict.fromkeys(variants or [*usual_variants(dtype), *largest(dtype)]):
        variant.results(torch.device("cpu"), fused=True)
    assert not too_large, too_large


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
