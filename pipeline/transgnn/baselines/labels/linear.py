"""Least squares on a node's own features and on their mean over two hops."""

import numpy as np
from numpy import ndarray

from transgnn.baselines.labels.method import Fitted, Method
from transgnn.graph.examples import Examples

MAX_STEPS, UNVALIDATED_STEPS = 30, 8
MAX_WEIGHTS = 2**23
WORK = 2e9  # multiplications
ROUNDING = 1e-6  # of squares: what is left of a constant feature when its mean is taken off
SLOPE = 4  # of the logit at a half


class Linear(Method):
    """Conjugate gradients, stopped by validation. That acts as a ridge, and needs no search."""

    def fit(self, train: Examples, val: Examples) -> Fitted | None:
        x, mean, count = self.part.x, self.part.mean, len(train)
        if not 0 < x.shape[1] * self.targets.width <= MAX_WEIGHTS:
            return None
        nodes, centre = np.append(train.items, val.items), self.targets.rows(train.labels).mean(0)
        own, first = x[nodes], mean[nodes]
        own_back, first_back = own[:count].T, first[:count].T

        def forward(weights: ndarray) -> ndarray:
            """Return both parts' outputs."""
            spread = x @ weights[1]
            return np.stack([own @ weights[0], first @ (spread + mean @ spread)])

        def backward(misses: ndarray) -> ndarray:
            spread = first_back @ misses
            return np.stack([own_back @ misses, x.T @ (spread + mean.T @ spread)])

        # Each part is scaled as if its rows were equally long.
        probes = np.random.default_rng(0).standard_normal((2, x.shape[1], 4), np.float32)
        probed = forward(probes)[:, :count]
        sizes = probed.var(1).mean(1) + ROUNDING * np.square(probed).mean((1, 2))
        scale = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)[:, None, None]
        misses = np.concatenate([self.targets.rows(x.labels) for x in (train, val)]) - centre
        weights = np.zeros((2, x.shape[1], self.targets.width), np.float32)
        direction, last, bias = np.zeros_like(weights), np.ones_like(centre), centre
        best, lowest = {"weights": weights, "bias": bias}, np.inf
        work = self.targets.width * (x.size / (1 + 7 * isinstance(x, ndarray)) + mean.nnz)
        for _ in range(int(np.clip(WORK / work, 4, MAX_STEPS if val else UNVALIDATED_STEPS))):
            gradient = backward(misses[:count])
            length = np.einsum("pfc,pfc->c", scale * gradient, gradient)
            direction = scale * gradient + length / last.clip(1e-30) * direction
            moved, last = forward(direction).sum(0), length
            moved -= (shift := moved[:count].mean(0))
            size = np.square(moved[:count]).sum(0) + ROUNDING * count * np.square(shift)
            step = (misses[:count] * moved[:count]).sum(0) / size.clip(1e-30)
            weights, bias = weights + step * direction, bias - step * shift
            misses -= step * moved
            if (error := np.square(misses[count:]).sum()) > 1.02 * lowest:
                break
            if error <= 1.005 * lowest:  # classes gain from steps that no longer lower the error
                best, lowest = {"weights": weights, "bias": bias}, min(error, lowest)
        return best

    def outputs(self, fitted: Fitted, nodes: ndarray) -> ndarray:
        own, smoothed = (self.part.x @ weights for weights in fitted["weights"])
        smoothed += self.part.mean @ smoothed
        chances = own[nodes] + self.part.mean[nodes] @ smoothed + fitted["bias"]
        return chances if self.targets.kind == "number" else SLOPE * (chances - 0.5)
