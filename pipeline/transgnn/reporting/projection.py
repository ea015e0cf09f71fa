"""Exact t-SNE (van der Maaten and Hinton 2008), which is quick enough for a thousand points."""

import numpy as np
import torch

PERPLEXITY, STEPS, EXAGGERATED_STEPS = 30, 250, 60


def two_dimensions(rows: np.ndarray) -> np.ndarray:
    """Return a point within [0, 1] x [0, 1] for each row. Rows are compared by their cosine."""
    x, count = torch.nn.functional.normalize(torch.tensor(rows)), len(rows)
    if count < 2:
        return np.full((count, 2), 0.5)
    near = _affinities(2 - 2 * x @ x.T, min(PERPLEXITY, count / 3))
    centred = torch.nn.functional.pad(x - x.mean(0), (0, 1))
    y = centred @ torch.linalg.eigh(centred.T @ centred)[1][:, -2:]
    y, velocity = 1e-4 * y / y.std().clamp(min=1e-12), torch.zeros(count, 2)
    kernel, forces, ones = torch.empty_like(near), torch.empty_like(near), torch.ones(count, 1)
    for step in range(STEPS):
        exaggeration, momentum = (6, 0.5) if step < EXAGGERATED_STEPS else (1, 0.85)
        squares = y.square().sum(1, keepdim=True)
        left, right = torch.hstack([y, squares, ones]), torch.hstack([-2 * y, ones, 1 + squares])
        torch.mm(left, right.T, out=kernel).clamp_(min=1).reciprocal_().fill_diagonal_(0)
        torch.add(near, kernel, alpha=-1 / (exaggeration * float(kernel.sum())), out=forces)
        gradient = forces.mul_(kernel).sum(1, keepdim=True) * y - (y.T @ forces.T).T
        velocity = momentum * velocity - count * gradient
        y = y + velocity
    low, high = y.aminmax(dim=0)
    return ((y - low) / (high - low).clamp(min=1e-12)).double().numpy()


def _affinities(distances: torch.Tensor, perplexity: float) -> torch.Tensor:
    """Bisect for the sharpness at which each row has that many effective neighbours."""
    distances = distances.fill_diagonal_(torch.inf)
    distances = distances - distances.amin(1, keepdim=True)
    log_sharpness = torch.full((len(distances), 1), 4.0)
    for halving in range(12):
        weights = (-distances * log_sharpness.exp()).softmax(1)
        entropy = torch.special.entr(weights).sum(1, keepdim=True)
        log_sharpness += (entropy - np.log(perplexity)).sign() * 6 / 2**halving
    return (weights + weights.T) / (2 * len(distances))
