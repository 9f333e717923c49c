"""Running the lung network over a scan, and putting its answer back on the scan's grid."""

from functools import cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from common.loaders.geometry import Scan
from common.networks import inference, model_files
from lungild.lungs import cleaning
from lungild.lungs.masks import LEFT, RIGHT
from lungild.lungs.recipe import AIR_HU, LEVELS, PIXEL_MM, SegmenterRecipe
from lungild.slices import rescaled

if TYPE_CHECKING:
    from keras import Model

SLAB_MM = 1.9  # slices closer together than this are averaged
EDGE_HU_PER_LOGIT = 120


@cache
def shipped_network() -> Model:
    return model_files.load(SegmenterRecipe.BUILTIN)


def lungs_of(scan: Scan, network: Model) -> np.ndarray:
    """uint8 on the scan's grid: 1 for the patient's right lung and 2 for the left."""
    heights_mm: np.ndarray = np.r_[0, np.cumsum(scan.grid.gaps_mm)]
    slabs = _slabs(heights_mm)
    slab_heights_mm = np.array([heights_mm[slab].mean() for slab in slabs])
    spacing_mm = scan.grid.spacing_mm
    hu = np.stack([np.mean([rescaled(one, spacing_mm, PIXEL_MM) for one in scan.hu[slab]], axis=0) for slab in slabs])
    right, left = cleaning.cleaned(probabilities(network, hu)[..., 1:], hu, slab_heights_mm)

    lung = (right + left).clip(1e-4, 1 - 1e-4)
    # Logits, unlike probabilities, are nearly linear across an edge, so interpolating them leaves no steps.
    coarse = np.stack([np.log(lung / (1 - lung)), left - right, hu], axis=1)
    lungs = np.zeros(scan.hu.shape, np.uint8)
    for index, position in enumerate(np.interp(heights_mm, slab_heights_mm, np.arange(len(slabs)))):
        below, above, share = int(position), int(np.ceil(position)), float(position % 1)
        maps = (1 - share) * coarse[below] + share * coarse[above]
        if maps[0].max() > 0:
            lungs[index] = _on_fine_grid(maps, scan.hu[index], spacing_mm)
    return lungs


def probabilities(network: Model, hu: np.ndarray) -> np.ndarray:
    """(slice, row, column) at `PIXEL_MM` to (slice, row, column, 3): no lung, right lung, left lung."""
    _, rows, columns = hu.shape
    padding = ((0, 0), (0, -rows % 2**LEVELS), (0, -columns % 2**LEVELS))
    padded = np.pad(hu.astype(np.float32), padding, constant_values=AIR_HU)[..., None]
    return inference.in_batches([network], np.asarray, padded, min(len(hu), 4))[:, :rows, :columns]


def _slabs(heights_mm: np.ndarray) -> list[slice]:
    starts = [0]
    for index, height_mm in enumerate(heights_mm):
        if height_mm - heights_mm[starts[-1]] > SLAB_MM:
            starts.append(index)
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(heights_mm)], strict=True)]


def _on_fine_grid(maps: np.ndarray, hu: np.ndarray, spacing_mm: tuple[float, float]) -> np.ndarray:
    """One slice's labels. The detail that the network did not see moves its edge onto the pleura."""
    logit, leftness, seen_hu = (cv2.resize(one, hu.shape[::-1], interpolation=cv2.INTER_LINEAR) for one in maps)
    smooth_hu = cv2.GaussianBlur(hu.astype(np.float32), (0, 0), 0.7 / spacing_mm[1], sigmaY=0.7 / spacing_mm[0])
    near_air = np.clip(seen_hu / cleaning.DENSE_HU, 0, 1)  # within solid tissue, the detail is only noise
    logit -= near_air * np.clip((smooth_hu - seen_hu) / EDGE_HU_PER_LOGIT, -2, 2)
    return np.where(leftness > 0, np.uint8(LEFT), np.uint8(RIGHT)) * (logit > 0)
