"""Label propagation, and the same for a model's chances and misses (Huang et al. 2021)."""

import numpy as np
from numpy import ndarray

from transgnn.baselines.labels.method import Fitted, Method, Setting
from transgnn.graph.split import is_labelled

STEPS, FEW_STEPS, DECAY = 8, 3, 0.7


class LabelPropagation(Method):
    def outputs(self, fitted: Fitted, nodes: ndarray) -> ndarray:
        total = _reaching(self.setting, self.targets.with_mass(self.setting.known), STEPS)[nodes]
        doubt = np.float32(0.02 * is_labelled(self.setting.known).mean() + 1e-12)
        prior = doubt * np.array(self.targets.prior, np.float32)
        return self.targets.outputs((total[:, :-1] + prior) / (total[:, -1:] + doubt))


def correct_and_smooth(setting: Setting, outputs: ndarray, nodes: ndarray) -> dict[str, ndarray]:
    """Return what the neighbours say of `nodes`, given the model's `outputs` for all of them."""
    targets, is_known = setting.targets, is_labelled(setting.known)[:, None]
    chances, rows = targets.chances(outputs), targets.rows(setting.known)
    correction = _reaching(setting, (rows - chances) * is_known, 2)[nodes]
    rows = np.column_stack([np.where(is_known, rows, chances), np.ones_like(is_known)])
    total = _reaching(setting, rows, FEW_STEPS)[nodes] + 0.01 * rows[nodes]
    return {"correction": correction, "smoothing": targets.outputs(total[:, :-1] / total[:, -1:])}


def _reaching(setting: Setting, rows: ndarray, steps: int) -> ndarray:
    """Return the sum of `rows` at the ends of random walks. A walk ends at a known label."""
    goes_on = np.float32(DECAY) * ~is_labelled(setting.known)[:, None]
    total = setting.part.mean @ rows
    for _ in range(steps - 1):
        total *= goes_on
        total += rows
        total = setting.part.mean @ total
    return total
