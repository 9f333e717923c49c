"""The paper's patch rule: 32×32 at 0.4 mm, wholly in the lung, at least 80% in one label, and no overlap."""

import numpy as np

from common.loaders.geometry import to_hu
from lungild.slices import Slice, rescaled

PIXEL_MM = 0.4
PATCH_PX = 32
CONTEXT_PX = 46  # holds a patch turned by 45°
RIM_PX = (CONTEXT_PX - PATCH_PX) // 2
LEAST_COVER = 0.8
PATTERNS = (
    "healthy",
    "ground_glass",
    "micronodules",
    "consolidation",
    "reticulation",
    "honeycombing",
    "reticulation_ground_glass",
)


def cut(image: Slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Contexts (n, 46, 46) in HU, labels, and each patch's (top, left, bottom, right) in the slice's pixels.

    Patches lie on a grid from the slice's top left.
    """
    hu, lung, labels = (rescaled(layer, image.spacing_mm, PIXEL_MM) for layer in (image.hu, image.lung, image.labels))
    rows, columns = hu.shape[0] // PATCH_PX, hu.shape[1] // PATCH_PX

    def cells(layer: np.ndarray) -> np.ndarray:
        return layer[: rows * PATCH_PX, : columns * PATCH_PX].reshape(rows, PATCH_PX, columns, PATCH_PX)

    scale = np.tile(np.divide(image.hu.shape, hu.shape), 2)
    hu, around = np.pad(to_hu(hu), RIM_PX), np.pad(lung, RIM_PX)
    contexts, classes, boxes = [], [], []
    for row, column in np.argwhere(cells(lung).all(axis=(1, 3))):
        cover = np.bincount(cells(labels)[row, :, column].ravel())
        if cover.argmax() and cover.max() >= LEAST_COVER * PATCH_PX**2:
            top, left = row * PATCH_PX, column * PATCH_PX
            window = np.s_[top : top + CONTEXT_PX, left : left + CONTEXT_PX]
            contexts.append(reflect_over(hu[window], ~around[window]))
            classes.append(cover.argmax())
            boxes.append(scale * (top, left, top + PATCH_PX, left + PATCH_PX))
    return (
        np.array(contexts, np.int16).reshape(-1, CONTEXT_PX, CONTEXT_PX),
        np.array(classes, np.uint8),
        np.array(boxes, float).reshape(-1, 4),
    )


def centre(contexts: np.ndarray) -> np.ndarray:
    return contexts[..., RIM_PX:-RIM_PX, RIM_PX:-RIM_PX]


def reflect_over(context: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """A context whose hidden pixels are replaced by a reflection of the patch."""
    return np.where(hidden, np.pad(centre(context), RIM_PX, "reflect"), context) if hidden.any() else context


def hide_neighbours(contexts: np.ndarray, slices: np.ndarray, boxes: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Contexts that show no pixel of the held-out patches."""
    cells = np.c_[slices, np.rint(boxes[:, :2] / (boxes[:, 2:] - boxes[:, :2]))].astype(int)
    held = set(map(tuple, cells[held_out]))
    zone = np.repeat([0, 1, 2], [RIM_PX, PATCH_PX, RIM_PX])
    hidden = contexts.copy()
    for index, (image, row, column) in enumerate(cells):
        near = np.array([[(image, row + down, column + right) in held for right in (-1, 0, 1)] for down in (-1, 0, 1)])
        hidden[index] = reflect_over(contexts[index], near[np.ix_(zone, zone)])
    return hidden
