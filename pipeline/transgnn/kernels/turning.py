"""What a relation does to a source's embedding before it meets the targets', in NumPy or torch."""

from typing import Any


def turn(x: Any, factors: Any) -> Any:
    """`factors` are [..., 2, width]: those of each number itself, and of its mirror image.

    For RotatE, numbers i and width - 1 - i are one complex number. For DistMult the second are 0.
    """
    mirrored = x.flip(-1) if hasattr(x, "flip") else x[..., ::-1]
    return x * factors[..., 0, :] + mirrored * factors[..., 1, :]
