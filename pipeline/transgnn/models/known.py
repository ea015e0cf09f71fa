"""What a node's training label adds to its state (Shi et al. 2021)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from transgnn.graph.store import GraphFacts

GAIN = 8  # the weights start at zero, and this lets them reach the states' size in a few steps
KNOTS = 16


class KnownLabels(nn.Module):
    """A vector for each class. A number lies between two of its quantiles, which have one each."""

    knots: Tensor

    def __init__(self, facts: GraphFacts, hidden: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros((len(facts.classes) or KNOTS) + 1, hidden))
        self.register_buffer("knots", torch.zeros(0 if facts.classes else KNOTS + 1).double())

    def fit(self, labels: np.ndarray) -> None:
        if len(self.knots):
            self.knots.copy_(torch.from_numpy(np.quantile(labels, np.linspace(0, 1, KNOTS + 1))))

    def forward(self, labels: Tensor) -> Tensor:
        """Return zeros where there is no label."""
        if labels.ndim == 2:
            is_known = labels[:, :1] >= 0
            return GAIN * torch.cat([labels > 0, is_known], 1).float() @ self.weight
        if not labels.is_floating_point():
            rows = functional.embedding(labels.clamp(min=0), self.weight[:-1] + self.weight[-1])
            return rows * (GAIN * (labels >= 0))[:, None]
        passed = (labels[:, None] - self.knots[:-1]) / self.knots.diff().clamp(min=1e-300)
        steps = torch.cat(
            [passed.clamp(0, 1).nan_to_num(0) / KNOTS**0.5, ~labels[:, None].isnan()], 1
        )
        return GAIN * steps.float() @ self.weight
