"""The outer contours of a mask's separate areas."""

import cv2
import numpy as np


def contours_by_size(mask: np.ndarray) -> list[np.ndarray]:
    """Each area's corners (point, 2) as x and y, the largest area first."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [contour[:, 0] for contour in sorted(contours, key=cv2.contourArea, reverse=True)]


def contour_of(mask: np.ndarray) -> np.ndarray:
    """That of the largest area. An empty mask gives no points."""
    contours = contours_by_size(mask)
    return contours[0] if contours else np.empty((0, 2), np.int32)


def filled(contour: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A boolean mask of the contour and all that it encloses."""
    mask = np.zeros(shape, np.uint8)
    if len(contour):
        cv2.drawContours(mask, [contour], -1, 1, cv2.FILLED)
    return mask.view(bool)
