"""Grad-CAM (Selvaraju et al., 2017): where in the image the network found the class that it gave."""

from collections.abc import Callable

import cv2
import numpy as np

from common import runtime
from common.networks import graphs
from common.runtime import keras

PANEL_PX = 320


def grad_cam(model: keras.Model) -> Callable[[np.ndarray, int], np.ndarray]:
    """For one of `networks.branches`: a function from a region and a class to its heat, at the region's size."""
    maps = [layer for layer in model.layers if len(layer.output.shape) == 4 and "Pooling" not in type(layer).__name__]
    body = graphs.submodel(model.inputs[0], maps[-1].output)
    head = graphs.submodel(maps[-1].output, model.output)
    slope = runtime.gradient(lambda features, contrast: keras.ops.sum(head(features) * contrast))
    # Every halving here centres cell i on 2i + 1, so the map is not simply stretched over the region.
    stride = 2 ** round(np.log2(model.input.shape[1] / maps[-1].output.shape[1]))
    classes = head.output.shape[-1]

    def heat(region: np.ndarray, label: int) -> np.ndarray:
        features = np.asarray(body.predict_on_batch(region[None, ..., None].astype(np.float32)), np.float32)
        # Against the other classes: what raises every logit alike explains nothing.
        contrast = np.eye(classes, dtype=np.float32)[label] - 1 / classes
        weights = np.asarray(slope(features, contrast)).mean(axis=(0, 1, 2))
        matrix = np.array([[stride, 0, stride - 1], [0, stride, stride - 1]], float)
        coarse = (features[0] @ weights).clip(0)
        return cv2.warpAffine(coarse, matrix, region.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    return heat


def picture(region: np.ndarray, heat: np.ndarray | None, lines: list[str]) -> np.ndarray:
    """The region, the region under its heat, and a caption. Only the region: the image's margin may hold a name."""
    grey = cv2.cvtColor(cv2.resize(region, (PANEL_PX, PANEL_PX), interpolation=cv2.INTER_CUBIC), cv2.COLOR_GRAY2BGR)
    shown = grey
    if heat is not None:
        level = cv2.resize(heat / (heat.max() + 1e-12), (PANEL_PX, PANEL_PX))
        colours = cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)
        alpha = 0.6 * level[..., None] ** 0.5
        shown = (grey * (1 - alpha) + colours * alpha).astype(np.uint8)
    caption = np.zeros((24 * len(lines) + 10, 2 * PANEL_PX, 3), np.uint8)
    for index, line in enumerate(lines):
        cv2.putText(caption, line, (8, 22 + 24 * index), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3, 1, cv2.LINE_AA)
    return np.vstack([np.hstack([grey, shown]), caption])
