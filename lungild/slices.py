"""One CT slice: resampling, cropping and windowing it."""

from dataclasses import dataclass

import cv2
import numpy as np

WINDOW_HU = (-1000, 200)


@dataclass(frozen=True, eq=False)
class Slice:
    """One labelled slice at its own resolution. Label 0 is unlabelled, and 1 is the first class."""

    hu: np.ndarray
    lung: np.ndarray
    labels: np.ndarray
    spacing_mm: tuple[float, float]


def rescaled(array: np.ndarray, spacing_mm: tuple[float, float], pixel_mm: float) -> np.ndarray:
    """At another pixel size: Hounsfield units (int16) interpolated to float32, masks and labels by nearest."""
    size = [max(1, round(count * step_mm / pixel_mm)) for count, step_mm in zip(array.shape, spacing_mm, strict=True)]
    if array.dtype == np.int16:
        coarser = pixel_mm > 1.2 * max(spacing_mm)
        method = cv2.INTER_AREA if coarser else cv2.INTER_LINEAR
        return cv2.resize(array.astype(np.float32), size[::-1], interpolation=method)
    return cv2.resize(array.view(np.uint8), size[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(array.dtype)


def lung_box(lung: np.ndarray, margin: int) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(lung.view(np.uint8))
    return np.s_[max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin]


def to_grey(hu: np.ndarray, window: tuple[int, int] = WINDOW_HU) -> np.ndarray:
    return np.rint((np.clip(hu, *window).astype(np.float32) - window[0]) * (255 / (window[1] - window[0]))).astype(
        np.uint8
    )


def disc(radius_px: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius_px) + 1,) * 2)
