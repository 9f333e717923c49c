"""Tuning a classical classifier on the same training and validation sets as the networks get."""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import Any

import numpy as np
import scipy

from common.data.samples import Samples
from common.data.splits import Split
from common.evaluation import metrics

# Settings, and the fitted classifier's probabilities for sample indices.
Candidate = tuple[dict[str, Any], Callable[[np.ndarray], np.ndarray]]
PRIOR_POWERS = (0, 0.25, 0.5, 0.75, 1)


def scorer(classifier: Any, features: np.ndarray, classes: int) -> Callable[[np.ndarray], np.ndarray]:
    """A fitted scikit-learn classifier's probabilities, with a column also for classes that it never met."""

    def predict(indices: np.ndarray) -> np.ndarray:
        full = np.zeros((len(indices), classes))
        if hasattr(classifier, "predict_proba"):
            full[:, classifier.classes_] = classifier.predict_proba(features[indices])
        else:
            full[:, classifier.classes_] = _coupled(
                classifier.decision_function(features[indices]), classifier.classes_
            )
        return full

    return predict


def _coupled(margins: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From an SVM's one-against-one margins: each class's chance of winning all its pairs."""
    margins = -margins[:, None] if margins.ndim == 1 else margins  # with two classes, the sign is the other way round
    logits = np.zeros((len(margins), len(classes)))
    for (first, second), margin in zip(combinations(range(len(classes)), 2), margins.T, strict=True):
        logits[:, first] += scipy.special.log_expit(2 * margin)
        logits[:, second] += scipy.special.log_expit(-2 * margin)
    return scipy.special.softmax(logits, axis=1)


def tuned(candidates: Iterable[Candidate], samples: Samples, split: Split) -> tuple[np.ndarray, dict[str, Any]]:
    """Test probabilities of the candidate, and the degree of class balancing, with the best validation F_avg."""
    classes, truth = len(samples.classes), samples.labels[split.validation]
    counts = samples.targets[split.train].sum(axis=0).clip(1)
    counts[samples.counts["too_few"].to_numpy()] = counts.max()
    trials = []
    for settings, predict in candidates:
        probabilities = predict(split.validation)
        for power in PRIOR_POWERS:
            matrix = metrics.confusion(truth, (probabilities / counts**power).argmax(axis=1), classes)
            trials.append((float(metrics.f_avg(matrix)), settings | {"balance": power}, predict))
    _, settings, predict = max(trials, key=lambda trial: trial[0])
    scores = predict(split.test) / counts ** settings["balance"]
    return scores / scores.sum(axis=1, keepdims=True), settings
