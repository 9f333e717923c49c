"""A logistic model of the outline's shape. It is fitted apart: trained jointly, the image crowds it out."""

import numpy as np
from sklearn.linear_model import LogisticRegression

# Chosen on validation. Shape tells benign from malignant well, but a cyst from a fibroadenoma poorly.
WEIGHT_OF_TWO_CLASSES, WEIGHT = 1.4, 0.7
FEWEST_OUTLINES = 5  # per class


def fit(measures: np.ndarray, labels: np.ndarray, rare: np.ndarray) -> np.ndarray | None:
    """The kernel (measure and a last row of intercepts, class) whose product adds to the logits.

    `rare` marks classes with too few patients, which get zeros. None if there are too few outlines.
    """
    usable = np.isfinite(measures).all(axis=1) & (labels >= 0)
    fitted_classes = np.flatnonzero(~rare)
    counts = np.bincount(labels[usable], minlength=len(rare))
    if len(fitted_classes) < 2 or counts[fitted_classes].min() < FEWEST_OUTLINES:
        return None
    usable &= np.isin(labels, fitted_classes)
    mean, spread = measures[usable].mean(axis=0), measures[usable].std(axis=0) + 1e-3
    # Balanced, so that it adds evidence and not the class shares a second time.
    regression = LogisticRegression(C=0.3, class_weight="balanced", max_iter=1000)
    regression.fit((measures[usable] - mean) / spread, labels[usable])
    slopes = regression.coef_ / spread
    coefficients = np.c_[slopes, regression.intercept_ - slopes @ mean].T
    kernel = np.zeros((len(coefficients), len(rare)), np.float32)
    if len(fitted_classes) == 2:  # one column of log odds, shared between the two
        kernel[:, fitted_classes] = np.c_[-coefficients, coefficients] / 2 * WEIGHT_OF_TWO_CLASSES
    else:
        kernel[:, fitted_classes] = coefficients * WEIGHT
    return kernel
