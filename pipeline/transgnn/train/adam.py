"""torch's Adam, through its functional form: the class imports a compiler, which takes a second."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

MOMENTS = ("exp_avg", "exp_avg_sq")
USUAL = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}


class Adam:
    """Only matrices decay. Checkpoints name a weight's state by its place, with matrices first."""

    def __init__(self, weights: Sequence[Tensor], rate: float, decay: float, span: int = 1) -> None:
        """`span` is the number of steps that `averaged` looks back on."""
        self.span = span
        self.weights, self.rate, self.decay = (
            sorted(weights, key=lambda x: x.ndim <= 1),
            rate,
            decay,
        )
        self.state: dict[str, Tensor] = {}

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for decays in (True, False):
            own = {
                at: x
                for at, x in enumerate(self.weights)
                if x.grad is not None and decays == (x.ndim > 1)
            }
            for at in (at for at in own if f"{at}.step" not in self.state):
                self.state[f"{at}.step"] = own[at].new_zeros((), dtype=torch.float32)
                self.state |= {f"{at}.{name}": torch.zeros_like(own[at]) for name in MOMENTS}
            means, squares, steps = (
                [self.state[f"{at}.{x}"] for at in own] for x in (*MOMENTS, "step")
            )
            grads = [x.grad for x in own.values() if x.grad is not None]
            settings: dict[str, Any] = USUAL | {
                "lr": self.rate,
                "weight_decay": self.decay * decays,
            }
            adam([*own.values()], grads, means, squares, [], steps, fused=True, **settings)
            for at, x in own.items() if self.span > 1 else ():
                if f"{at}.mean" not in self.state:
                    self.state[f"{at}.mean"] = x.clone()
                # At first it looks back on less, as the weights still move fast.
                share = (4 / (3 + self.state[f"{at}.step"])).clamp(min=1 / self.span)
                self.state[f"{at}.mean"].lerp_(x, share)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Give the weights their moving averages meanwhile, in place."""
        means = {at: self.state.get(f"{at}.mean") for at in range(len(self.weights))}
        pairs = [(self.weights[at].data, x) for at, x in means.items() if x is not None]
        latest = [weight.clone() for weight, _ in pairs]
        for weight, mean in pairs:
            weight.copy_(mean)
        yield
        for (weight, _), own in zip(pairs, latest, strict=True):
            weight.copy_(own)

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.state = {name: x.to(self.weights[0].device, copy=True) for name, x in state.items()}
