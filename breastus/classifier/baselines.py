"""Nine features with discriminant analysis, after Hizukuri et al. (2013). The formulas are ours."""

from typing import Any

import cv2
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import StandardScaler

from breastus.data.dataset import Lesions
from breastus.lesions import shape
from common.data.samples import Samples
from common.data.splits import Split
from common.errors import InputError
from common.training.baselines import scorer, tuned

_OF_SHAPE = [
    shape.MEASURES.index(name) for name in ("depth_to_width", "circularity", "corners", "lobulation", "irregularity")
]


def nine_features(region: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Five of the outline; then margin sharpness, echo homogeneity, echo level and posterior echo."""
    grey = np.log(cv2.GaussianBlur(region.astype(np.float32), (0, 0), 1) + 10)
    area = mask.astype(np.uint8)
    depth, distance = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (area, 1 - area))
    inside, around = depth >= 0.3 * depth.max(), (distance > 2) & (distance < 16)
    left, top, width, height = cv2.boundingRect(area)
    below = grey[min(top + height, len(grey) - 1) :][:20]
    behind = below[:, left + width // 4 : left + width - width // 4].mean()
    echoes = [
        grey[(distance > 0) & (distance <= 3)].mean() - grey[mask & (depth <= 3)].mean(),
        grey[inside].std(),
        grey[inside].mean() - grey[around].mean(),
        behind - np.c_[below[:, : left + 1], below[:, left + width - 1 :]].mean(),
    ]
    return np.r_[shape.measure(mask)[_OF_SHAPE], echoes]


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
