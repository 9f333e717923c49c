"""Where the scan lies in a screen capture, apart from the banner, the menus and the grey bar."""

import cv2
import numpy as np

WORKING_PX = 384  # the longer side at which the sizes below hold
STROKE_PX = 5  # wider than the strokes of text
SMALLEST_PATCH_PX = 15  # narrower than any scan, and wider than a frame's edge or a grey bar
LEAST_CONTRAST = 4  # grey levels; JPEG leaves less on a plain ground
PLAIN_SPREAD, PLAIN_SPREAD_BELOW = 10, 3  # of the grey levels along a plain line. Deep tissue is nearly plain too
SECOND_VIEW = 0.25  # a further patch of tissue this large, against the largest, belongs to the field


def scan_field(grey: np.ndarray) -> tuple[int, int, int, int]:
    """The box (x, y, width, height) around the tissue, or the whole picture if it shows none.

    Tissue is what still varies once thin strokes are taken away. Text, bright or dark, leaves a plain ground.
    """
    rows, columns = grey.shape
    scale = min(1, WORKING_PX / max(rows, columns))
    size = (max(1, round(columns * scale)), max(1, round(rows * scale)))
    small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    contrast = np.minimum(_contrast_after(small, cv2.MORPH_OPEN), _contrast_after(small, cv2.MORPH_CLOSE))
    textured = cv2.morphologyEx((contrast >= LEAST_CONTRAST).view(np.uint8), cv2.MORPH_CLOSE, _square(3))
    tissue = cv2.morphologyEx(textured, cv2.MORPH_OPEN, _square(SMALLEST_PATCH_PX))
    count, patches, statistics, _ = cv2.connectedComponentsWithStats(tissue, connectivity=4)
    if count == 1:
        return 0, 0, columns, rows
    areas = statistics[1:, cv2.CC_STAT_AREA]
    large = np.r_[0, areas >= SECOND_VIEW * areas.max()].astype(np.uint8)
    x, y, width, height = cv2.boundingRect(large[patches])
    # Deep tissue is too dark to count as textured, but is not plain either.
    plain_rows = (contrast[y + height :, x : x + width] > 0).mean(axis=1) < 0.5
    height += int(np.argmax(np.r_[plain_rows, True]))
    left, right = (round(edge * columns / size[0]) for edge in (x, x + width))
    top, bottom = (round(edge * rows / size[1]) for edge in (y, y + height))
    above, below = _margins(grey[top:bottom, left:right], PLAIN_SPREAD, PLAIN_SPREAD_BELOW)
    top, bottom = top + above, bottom - below
    before, after = _margins(grey[top:bottom, left:right].T, PLAIN_SPREAD, PLAIN_SPREAD)
    return left + before, top, right - left - before - after, bottom - top


def _margins(grey: np.ndarray, first_spread: int, last_spread: int) -> tuple[int, int]:
    """How many rows to drop at each end: up to the innermost plain one in the outer quarter.

    Dense text beside the scan passes for tissue, but a plain line always runs between the two.
    """
    quarter = len(grey) // 4
    margins = []
    for rows, spread in ((grey[:quarter], first_spread), (grey[::-1][:quarter], last_spread)):
        levels = np.sort(rows, axis=1, kind="stable")
        outliers = levels.shape[1] // 20
        is_plain = levels[:, -1 - outliers] - levels[:, outliers] <= spread
        margins.append(int(np.flatnonzero(is_plain).max(initial=-1)) + 1)
    return margins[0], margins[1]


def _contrast_after(grey: np.ndarray, operation: int) -> np.ndarray:
    without_strokes = cv2.morphologyEx(grey, operation, _square(STROKE_PX))
    return cv2.morphologyEx(without_strokes, cv2.MORPH_GRADIENT, _square(STROKE_PX + 2))


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)
