"""Nine features with discriminant analysis, after Hizukuri et al. (2013). The formulas are ours."""

from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import StandardScaler

from breastus.data.dataset import Lesions
from breastus.lesions import echo, shape
from common.data.samples import Samples
from common.data.splits import Split
from common.errors import InputError
from common.training.baselines import scorer, tuned

_OF_SHAPE = [
    shape.MEASURES.index(name) for name in ("depth_to_width", "circularity", "corners", "lobulation", "irregularity")
]


def nine_features(region: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Five of the outline; then margin sharpness, echo homogeneity, echo level and posterior echo."""
    return np.r_[shape.measure(mask)[_OF_SHAPE], echo.measure(region, mask)]


def discriminant_analysis(samples: Samples, lesions: Lesions, split: Split) -> tuple[np.ndarray, dict[str, Any]]:
    train = split.train[samples.labels[split.train] >= 0]
    if len(train) <= len(set(samples.labels[train])):
        raise InputError(f"{samples.name} has too few patients: discriminant analysis needs two images of some class.")
    features = np.array(
        [nine_features(region, mask) for region, mask in zip(lesions.regions, lesions.masks, strict=True)]
    )
    features = StandardScaler().fit(features[train]).transform(features)
    candidates = []
    for shrinkage in (0.01, 0.1, 0.5):
        fitted = LinearDiscriminantAnalysis("lsqr", shrinkage).fit(features[train], samples.labels[train])
        candidates.append(({"shrinkage": shrinkage}, scorer(fitted, features, len(samples.classes))))
    return tuned(candidates, samples, split)
