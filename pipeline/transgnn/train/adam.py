"""torch's Adam, through its functional form: the class imports a compiler, which takes a second."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

MOMENTS = ("exp_avg", "exp_avg_sq")
USUAL = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}


class Adam:
    """Only matrices decay. Checkpoints name a weight's state by its place, with matrices first."""

    def __init__(self, weights: Sequence[Tensor], rate: float, decay: float) -> None:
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

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.state = {name: x.to(self.weights[0].device, copy=True) for name, x in state.items()}
