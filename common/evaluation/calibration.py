"""Making probabilities mean what they say, and fixing an operating point, on validation data."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from common.evaluation.metrics import log_loss


def temperature(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """The divisor of the logits that minimises log loss. It changes no decision.

    A weak prior at 1 keeps a small or perfectly classified validation set from driving it to an extreme.
    """
    logits = np.log(probabilities.astype(float) + 1e-12)

    def cost(log_temperature: float) -> float:
        tempered = softmax(logits / np.exp(log_temperature), axis=1)
        return len(truth) * log_loss(truth, tempered) + 4 * log_temperature**2

    return float(np.exp(minimize_scalar(cost, bounds=(-1, 1.5), method="bounded").x))


def threshold(positive_scores: np.ndarray, sensitivity: float) -> float | None:
    """The score at or above which that share of new positive cases is expected to lie."""
    if not len(positive_scores):
        return None
    return float(np.quantile(positive_scores, 1 - sensitivity, method="weibull"))
