"""numba and Triton kernels, each beside its plain torch version."""
