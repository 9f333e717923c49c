"""What the finder and the outliner see: a box of the image, stretched to a square."""

import cv2
import numpy as np

from breastus.lesions.boxes import Box
from common.data import augment

FINDER, OUTLINER = "finder", "outliner"  # their names in a model file
FINDER_PX, OUTLINER_PX = 160, 96
OUTLINER_MARGIN = 1.6  # the view's sides over the box's


def view_matrix(box: Box | np.ndarray, size: int, margin: float = 1, degrees: float = 0) -> np.ndarray:
    """For `cv2.warpAffine`: the box with its margin fills a square of `size`."""
    x, y, width, height = box
    matrix = augment.view_matrix((x + (width - 1) / 2, y + (height - 1) / 2), size, degrees=degrees)
    matrix[:, 2] -= (size - 1) / 2
    matrix *= np.array([[size / width], [size / height]]) / margin
    matrix[:, 2] += (size - 1) / 2
    return matrix


def whole_matrix(scan: np.ndarray) -> np.ndarray:
    """The finder's view of a scan."""
    rows, columns = scan.shape
    return view_matrix((0, 0, columns, rows), FINDER_PX)


def warped(image: np.ndarray, matrix: np.ndarray, size: int) -> np.ndarray:
    """Black beyond the image. Where it shrinks, pixels are averaged, so that speckle does not alias."""
    times = int(np.clip(round(1 / np.abs(matrix[:, :2]).max(axis=1).min()), 1, 8))
    finer = np.column_stack([matrix[:, :2] * times, matrix[:, 2] * times + (times - 1) / 2])
    return cv2.resize(cv2.warpAffine(image, finer, (size * times,) * 2), (size, size), interpolation=cv2.INTER_AREA)


def unwarped(view: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A view's map on the image's pixels, and zero beyond the view."""
    return cv2.warpAffine(view, matrix, shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
