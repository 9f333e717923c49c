"""Telling the right lung from the left in a mask that does not."""

import cv2
import numpy as np

CLEAR_SIDE_MM = 40  # lung further than this from the midline belongs to the side that it is on


def sides(lung: np.ndarray, hu: np.ndarray, midline: float, pixel_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The patient's right and left in one slice. Lungs that touch are parted along the densest line between them."""
    offsets_mm = np.broadcast_to((np.arange(lung.shape[1]) - midline) * pixel_mm, lung.shape)
    left = np.zeros(lung.shape, bool)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(lung.view(np.uint8), connectivity=4)
    for number, (column, row, width, height, area) in enumerate(stats[1:], start=1):
        box = np.s_[row : row + height, column : column + width]
        part, offset_mm = parts[box] == number, offsets_mm[box]
        clearly_right, clearly_left = part & (offset_mm < -CLEAR_SIDE_MM), part & (offset_mm > CLEAR_SIDE_MM)
        if min(clearly_right.sum(), clearly_left.sum()) > 0.05 * area:
            from skimage.segmentation import watershed

            ridge = hu[box] + 300 * (1 - np.abs(offset_mm) / CLEAR_SIDE_MM).clip(0)
            left[box] |= watershed(ridge, np.select([clearly_right, clearly_left], [1, 2]), mask=part) == 2
        elif offset_mm[part].mean() > 0:
            left[box] |= part
    return lung & ~left, left
