"""Grad-CAM (Selvaraju et al., 2017): where in the image the networks found the class that was given."""

from collections.abc import Callable

import cv2
import numpy as np

from breastus.classifier.examiner import Examiner
from breastus.classifier.networks import branches
from breastus.lesions.lesion import Lesion
from common import runtime
from common.networks import graphs, inference
from common.runtime import keras


class Explainer:
    def __init__(self, examiner: Examiner) -> None:
        self.examiner = examiner
        self._grad_cams = [grad_cam(branch) for network in examiner.model.networks for branch in branches(network)]

    def heat(self, lesion: Lesion, name: str) -> np.ndarray:
        """The mean over all networks for the class `name`, at the size of their input."""
        region, label = self.examiner.region(lesion), self.examiner.model.classes.index(name)
        return np.mean([heat(region, label) for heat in self._grad_cams], axis=0)


def grad_cam(model: keras.Model) -> Callable[[np.ndarray, int], np.ndarray]:
    """For one of `networks.branches`: a function from a region and a class to its heat, at the region's size."""
    maps = [layer for layer in model.layers if len(layer.output.shape) == 4 and "Pooling" not in type(layer).__name__]
    body = graphs.submodel(model.inputs[0], maps[-1].output)
    head = graphs.submodel(maps[-1].output, model.output)
    slope = runtime.gradient(lambda features, contrast: keras.ops.sum(head(features) * contrast))
    stride, first_centre = _cells(body)
    classes = head.output.shape[-1]

    def heat(region: np.ndarray, label: int) -> np.ndarray:
        features = inference.in_slices(body, region[None, ..., None].astype(np.float32))
        # Against the other classes: what raises every logit alike explains nothing.
        contrast = np.eye(classes, dtype=np.float32)[label] - 1 / classes
        weights = np.asarray(slope(features, contrast), np.float32).mean(axis=(0, 1, 2))
        matrix = np.array([[stride, 0, first_centre], [0, stride, first_centre]], float)
        coarse = (features[0] @ weights).clip(0)
        return cv2.warpAffine(coarse, matrix, region.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    return heat


def _cells(body: keras.Model) -> tuple[float, float]:
    """How many pixels lie between the cells of the last map, and the pixel on which the first is centred."""
    ratio, kinds = body.input.shape[1] / body.output.shape[1], {type(layer) for layer in body.layers}
    if keras.layers.MultiHeadAttention in kinds:  # whose patches tile the image
        return ratio, (ratio - 1) / 2
    stride = 2 ** round(np.log2(ratio))
    # A halving centres cell i on 2i where both sides are padded, and else on 2i + 1.
    return stride, 0 if keras.layers.ZeroPadding2D in kinds else stride - 1
