"""Recalibrating an ensemble whose members are already calibrated: one temperature, and an offset per class."""

from typing import NamedTuple

import numpy as np
import scipy

from common.evaluation.metrics import log_loss

# Weak priors at no change, so that a small data set or an absent class drives nothing to an extreme.
TEMPERATURE_PRIOR, OFFSET_PRIOR = 2, 0.25


class Scaling(NamedTuple):
    temperature: float
    offsets: np.ndarray

    def __call__(self, of_members: np.ndarray) -> np.ndarray:
        """The ensemble's probabilities (sample, class), from its members' (member, sample, class)."""
        logits = np.log(of_members.astype(float) + 1e-12)
        return scipy.special.softmax(logits / self.temperature + self.offsets, axis=-1).mean(axis=0)


def fit(truth: np.ndarray, of_members: np.ndarray, *, offsets: bool, merging: np.ndarray | None = None) -> Scaling:
    """The scaling with the least log loss. Without `offsets`, they stay zero.

    `merging` (member's class, true class) sums the members' classes where the truth is known only in coarser ones.
    """
    classes = of_members.shape[-1]
    merging = np.eye(classes) if merging is None else merging

    def scaling(parameters: np.ndarray) -> Scaling:
        return Scaling(float(np.exp(parameters[0])), parameters[1:] if offsets else np.zeros(classes))

    def cost(parameters: np.ndarray) -> float:
        prior = TEMPERATURE_PRIOR * parameters[0] ** 2 + OFFSET_PRIOR * (parameters[1:] ** 2).sum()
        return log_loss(truth, scaling(parameters)(of_members) @ merging) + prior / len(truth)

    return scaling(scipy.optimize.minimize(cost, np.zeros(1 + classes if offsets else 1)).x)
