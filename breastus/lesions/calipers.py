"""A sonographer's calipers and notes: painted on training images so that networks ignore them, and wiped off again."""

import cv2
import numpy as np

from breastus.lesions.contours import contour_of

_LETTERS = list("ABCDEILMNORSTQ 0123.")


def without_calipers(grey: np.ndarray) -> np.ndarray:
    """A scan of about 450 pixels, in which thin white strokes take the grey of the tissue around them."""
    above_surroundings = cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, np.ones((7, 7), np.uint8))
    strokes = cv2.dilate(((above_surroundings > 100) & (grey > 215)).view(np.uint8), np.ones((3, 3), np.uint8))
    return np.where(strokes, cv2.medianBlur(grey, 15), grey) if strokes.any() else grey


def with_calipers(grey: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy in which one or two diameters of the mask's area are marked, sometimes with a dotted line."""
    painted, contour = grey.copy(), contour_of(mask)
    if not len(contour):
        return painted
    brightness, size = int(rng.integers(170, 256)), int(rng.integers(6, 14))
    marker = int(rng.choice([cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS]))
    is_dotted, tilt = rng.random() < 0.4, rng.normal(0, 0.3)
    for angle in (tilt, tilt + np.pi / 2)[: rng.integers(1, 3)]:
        along = contour @ [np.cos(angle), np.sin(angle)]
        start, end = contour[along.argmin()], contour[along.argmax()]
        for x, y in (start, end):
            cv2.drawMarker(painted, (int(x), int(y)), brightness, marker, size)
        if is_dotted:
            dots = np.linspace(start, end, max(2, round(1.2 * np.hypot(*(end - start)) / size))).astype(int)
            painted[dots[:, 1], dots[:, 0]] = brightness
    return painted


def with_false_calipers(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Around a place where a lesion might have been."""
    size = np.array(grey.shape[::-1])
    x, y = (size * rng.uniform((0.15, 0.1), (0.85, 0.6))).tolist()
    width, height = (size * rng.uniform((0.1, 0.08), (0.4, 0.26))).tolist()
    return with_calipers(grey, cv2.ellipse(np.zeros_like(grey), ((x, y), (width, height), 0), 1, cv2.FILLED), rng)


def with_text(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    text = "".join(rng.choice(_LETTERS, rng.integers(3, 14)))
    x, y = (np.array(grey.shape[::-1]) * rng.uniform((0, 0.05), (0.6, 1))).astype(int).tolist()
    size, brightness = rng.uniform(0.35, 0.7), int(rng.integers(170, 256))
    return cv2.putText(grey.copy(), text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, brightness, 1, cv2.LINE_AA)
