"""One training slice as another patient, position and scanner would give it."""

import cv2
import numpy as np

from lungild.builtin.lung_painting import Rng, aorta, paint, smooth_noise
from lungild.builtin.lung_slices import STORED_MM, LungSlice
from lungild.lungs.masks import LEFT, RIGHT
from lungild.lungs.recipe import AIR_HU, PIXEL_MM
from lungild.slices import disc

SHAPE = (144, 176)


def augmented(example: LungSlice, rng: Rng, aorta_share: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Hounsfield units (float32) and labels of `SHAPE`, at the segmenter's pixel size."""
    hu, labels, mirrored = _posed(example, rng)
    if aorta_share and example.source != "phantom" and rng.random() < aorta_share:
        aorta(hu, labels, RIGHT if mirrored else LEFT, rng)
    if example.source == "medseg":
        if rng.random() < 0.6:
            _add_chest_wall(hu, rng)
    elif rng.random() < 0.3:
        _add_contrast(hu, rng)
    if example.source != "phantom":
        paint(hu, labels, example.source == "lctsc_base", rng)
    if rng.random() < 0.2:
        _add_table(hu, rng)
    hu = _scanned(hu, rng)
    _limit_view(hu, labels, rng)
    if rng.random() < 0.03:  # a file whose header has front and back the wrong way round
        return hu[::-1], labels[::-1]
    return hu, labels


def _posed(example: LungSlice, rng: Rng) -> tuple[np.ndarray, np.ndarray, bool]:
    """Scaled, turned, shifted and bent, and whether it was mirrored, in which case the lungs swap their names."""
    angle = rng.normal(0, 0.12 if rng.random() < 0.85 else 0.4)
    scale = np.exp(rng.normal(0, 0.13) + rng.normal(0, 0.06, 2)) * PIXEL_MM / STORED_MM
    mirrored = rng.random() < 0.25
    if mirrored:
        scale[0] *= -1
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale[:, None]
    centre = np.array(example.centre) + rng.normal(0, 14 if rng.random() < 0.85 else 60, 2) / STORED_MM
    # The mapping is smooth, so it is worked out on a coarse grid and enlarged.
    rows, columns = np.meshgrid(*((np.arange(8) - 3.5) * count / 6 for count in SHAPE), indexing="ij")
    points = np.dstack([columns, rows]) @ turn.T + centre
    points += rng.normal(0, rng.uniform(0, 6) / STORED_MM, points.shape)
    height, width = SHAPE
    mapping = cv2.resize(points.astype(np.float32), (width * 8 // 6, height * 8 // 6), interpolation=cv2.INTER_LINEAR)
    mapping = cv2.blur(mapping, (15, 15))[height // 6 :, width // 6 :][:height, :width]
    hu = cv2.remap(example.hu, mapping, None, cv2.INTER_LINEAR, borderValue=AIR_HU).astype(np.float32)
    labels = cv2.remap(example.labels, mapping, None, cv2.INTER_NEAREST)
    if mirrored:
        right, left = labels == RIGHT, labels == LEFT
        labels[right], labels[left] = LEFT, RIGHT
    return hu, labels, mirrored


def _outside_mm(hu: np.ndarray) -> np.ndarray:
    """The distance from the convex hull of all tissue."""
    outside = np.ones(hu.shape, np.uint8)
    if (tissue := cv2.findNonZero((hu > -300).view(np.uint8))) is not None:
        cv2.fillConvexPoly(outside, cv2.convexHull(tissue), 0)
    return cv2.distanceTransform(outside, cv2.DIST_L2, 3).clip(max=500) * PIXEL_MM


def _add_chest_wall(hu: np.ndarray, rng: Rng) -> None:
    """MedSeg's slices are blank from 20 mm outside the lungs, which would tell the network where the lungs end."""
    outside_mm = _outside_mm(hu)
    rim = cv2.dilate((outside_mm > 0).view(np.uint8), disc(2)).view(bool)
    wall = rim & (outside_mm < rng.uniform(5, 45) * (1 + 0.3 * smooth_noise(hu.shape, 90, rng)))
    muscle = np.clip(2 * smooth_noise(hu.shape, 22, rng) + 1.5 - outside_mm / 10, 0, 1)
    hu[wall] = (-100 + 140 * muscle + rng.normal(0, 10, hu.shape))[wall]


def _add_contrast(hu: np.ndarray, rng: Rng) -> None:
    """Brighten patches of soft tissue, as contrast does to vessels and organs."""
    soft = np.clip(cv2.GaussianBlur(hu, (0, 0), 1) / 30, 0, 1)
    hu += soft * np.clip(smooth_noise(hu.shape, 70, rng), 0, 1) * rng.uniform(20, 200)


def _add_table(hu: np.ndarray, rng: Rng) -> None:
    """A padded shell on any side of the body: a prone patient has the table in front."""
    outside_mm = _outside_mm(hu)
    gap_mm, thickness_mm = rng.uniform(2, 25), rng.uniform(15, 50)
    half = smooth_noise(hu.shape, 300, rng) > 0
    hu[half & (outside_mm > gap_mm) & (outside_mm < gap_mm + thickness_mm)] = rng.uniform(-980, -800)
    for distance_mm in (gap_mm, gap_mm + thickness_mm):
        hu += half * np.clip(1 - np.abs(outside_mm - distance_mm) / 2.5, 0, 1) * rng.uniform(300, 1200)


def _scanned(hu: np.ndarray, rng: Rng) -> np.ndarray:
    """Another kernel, dose, calibration and stored range."""
    kernel = rng.random()
    if kernel < 0.2:
        hu = cv2.GaussianBlur(hu, (0, 0), rng.uniform(0.4, 1))
    elif kernel < 0.5:
        hu = hu + rng.uniform(0.3, 1.5) * (hu - cv2.GaussianBlur(hu, (0, 0), 0.7))
    if rng.random() < 0.6:
        hu += min(rng.exponential(14), 70) * rng.standard_normal(hu.shape, np.float32)
    hu = hu * rng.normal(1, 0.025) + rng.normal(0, 8)
    if rng.random() < 0.12:
        hu = hu.clip(rng.uniform(-1100, -900), rng.uniform(20, 300))
    return hu


def _limit_view(hu: np.ndarray, labels: np.ndarray, rng: Rng) -> None:
    """Blank what a small field of view, or cropping to the lungs, would leave out."""
    seen = np.zeros(hu.shape, np.uint8)
    lung = cv2.findNonZero((labels > 0).view(np.uint8))
    croppable = np.count_nonzero(labels) > 1200
    kind = rng.random()
    if kind < 0.1:
        centre = np.array(hu.shape[::-1]) / 2 + rng.normal(0, 8, 2)
        cv2.circle(seen, centre.astype(int).tolist(), round(rng.uniform(115, 180) / PIXEL_MM), 1, cv2.FILLED)
    elif kind < 0.18 and croppable:
        left, top, width, height = cv2.boundingRect(lung)
        margins = rng.integers(-5, 12, 4).tolist()
        corners = (left - margins[0], top - margins[1]), (left + width + margins[2], top + height + margins[3])
        cv2.rectangle(seen, *corners, 1, cv2.FILLED)
    elif kind < 0.24 and croppable:
        seen = cv2.dilate(cv2.fillConvexPoly(seen, cv2.convexHull(lung), 1), disc(int(rng.integers(4, 14))))
    elif kind < 0.29:  # a reconstruction of one lung
        middle = round(hu.shape[1] / 2 + rng.normal(0, 12))
        seen[:, np.s_[:middle] if rng.random() < 0.5 else np.s_[middle:]] = 1
    else:
        return
    hu[seen == 0], labels[seen == 0] = AIR_HU, 0
