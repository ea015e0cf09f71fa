"""Add up several methods' outputs, with the weights under which validation's labels are likeliest.

For one method, that calibrates its probabilities.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray
from scipy import optimize

from transgnn.baselines.labels.targets import Targets

BIAS_SPREAD = 0.3  # that is expected of a class's bias; of a weight, it is 1
LEAST_FIRST = 0.01  # so that the first method keeps its order


@dataclass(frozen=True)
class Pool:
    weights: dict[str, float]
    bias: list[float] = field(default_factory=lambda: [0.0])

    def __call__(self, outputs: Mapping[str, ndarray]) -> ndarray:
        terms = (np.float32(weight) * outputs[name] for name, weight in self.weights.items())
        return sum(terms, np.array(self.bias, np.float32))

    def shares(self, outputs: Mapping[str, ndarray]) -> dict[str, float]:
        """Return how much of the sum's variation each method gives."""
        sizes = {
            name: weight * outputs[name].std(0).mean() for name, weight in self.weights.items()
        }
        return {name: round(float(x / (sum(sizes.values()) or 1)), 3) for name, x in sizes.items()}


def fit_pool(targets: Targets, outputs: Mapping[str, ndarray], rows: ndarray) -> tuple[Pool, float]:
    """Return it with its misfit, plus one for each weight, which chance alone would gain.

    The prior counts as one more method, of either sign. It undoes class weights.
    """
    names, count = list(outputs), len(outputs) + 1
    if not len(rows):
        return Pool({names[0]: 1.0}), 0.0
    prior = np.ones(1) if targets.kind == "number" else targets.outputs(np.array(targets.prior))
    stack = np.stack([*outputs.values(), np.broadcast_to(prior, rows.shape)], dtype=np.float32)
    if targets.kind == "class":
        stack -= stack.mean(2, keepdims=True)
    # In units of each parameter's effect, the search takes a few steps.
    units = np.append(np.square(stack).mean((1, 2)) * len(rows), [len(rows)] * len(prior))
    start, spreads = np.eye(count + len(prior))[0], np.full(count + len(prior), BIAS_SPREAD)
    spreads[:count] = 1
    units = (units * np.where(spreads == 1, 0.3, 0.3 / len(prior)) + spreads**-2) ** -0.5

    def misfit(point: ndarray) -> tuple[float, ndarray]:
        weights, bias = np.split((point * units).astype(np.float32), [count])
        value, slopes = targets.misfit(np.tensordot(weights, stack, 1) + bias, rows)
        away = (point * units - start) / spreads
        gradient = np.append(np.tensordot(stack, slopes, 2), slopes.sum(0)) + away / spreads
        return value + away @ away / 2, gradient * units

    least = np.full(len(start), -np.inf)
    least[: count - 1], least[0] = 0, LEAST_FIRST
    bounds, options = optimize.Bounds(least / units), {"maxfun": 40, "gtol": 0.02}
    found = optimize.minimize(misfit, start / units, jac=True, bounds=bounds, options=options)
    weights, bias = np.split(found.x * units, [count])
    kept = {name: float(x) for name, x in zip(names, weights, strict=False) if x > 0}
    return Pool(kept, (bias + weights[-1] * prior).tolist()), found.fun + len(kept)
