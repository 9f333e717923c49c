"""Disease painted into a training slice, as the public outlines hold almost no dense lung and no effusion.

Each painter changes `hu` (float32) and `labels` in place. Both are (row, column) at the segmenter's pixel size.
"""

import cv2
import numpy as np

from lungild.lungs.masks import LEFT, RIGHT
from lungild.lungs.recipe import PIXEL_MM
from lungild.slices import disc

Rng = np.random.Generator


def paint(hu: np.ndarray, labels: np.ndarray, at_base: bool, rng: Rng) -> None:
    """Leave a quarter of the slices as they are, and give the others a random mix of findings."""
    lung_cm2 = np.isin(labels, (RIGHT, LEFT)).sum() * PIXEL_MM**2 / 100
    if lung_cm2 < 70 and rng.random() < 0.4:
        bowel_gas(hu, labels, rng)
    if rng.random() < 0.25:
        return
    chances = {
        bullae: 0.08,
        ground_glass: 0.2,
        fibrosis: 0.12,
        dome: 0.06,
        effusion: 0.14,
        consolidation: 0.36,
        mass: 0.12 if at_base else 0.33,  # something round at the base is more often the diaphragm
        pneumonectomy: 0.01,
    }
    for side in (RIGHT, LEFT):
        for painter, chance in chances.items():
            if rng.random() < chance and (labels == side).sum() > 100:
                painter(hu, labels, side, rng)


def smooth_noise(shape: tuple[int, ...], grain_mm: float, rng: Rng) -> np.ndarray:
    """Noise of about unit spread, whose blobs are `grain_mm` wide."""
    cells = [int(count * PIXEL_MM / grain_mm) + 2 for count in shape]
    return cv2.resize(rng.standard_normal(cells, np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)


def consolidation(hu: np.ndarray, labels: np.ndarray, side: int, rng: Rng) -> None:
    """A patch, or a lobe that ends at a fissure, mostly at the back and mostly with air left in it."""
    lung = labels == side
    if rng.random() < 0.5:
        angle = rng.normal(0, 0.6) if rng.random() < 0.7 else rng.uniform(-np.pi, np.pi)
        rows, columns = _offsets_mm(hu.shape, (0, 0))
        reach = rows * np.cos(angle) + columns * np.sin(angle) + rng.uniform(1, 10) * smooth_noise(hu.shape, 45, rng)
        depth_mm = reach - np.quantile(reach[lung], max(0, rng.uniform(-0.08, 0.85)))
    else:
        depth_mm = _blob(lung, rng.uniform(15, 65), rng)
    depth_mm += rng.uniform(0, 1) ** 2 * 9 * smooth_noise(hu.shape, rng.uniform(6, 16), rng)
    density = np.clip(0.5 + depth_mm / rng.choice([2, 4, 10, 20]), 0, 1)
    if rng.random() < 0.7:
        density *= 1 - _bronchograms(lung, rng)
    if rng.random() < 0.55:
        specks = smooth_noise(hu.shape, rng.uniform(3, 9), rng) + 0.6 * smooth_noise(hu.shape, 30, rng)
        density *= 1 - rng.uniform(0.3, 1) * np.clip(specks - rng.uniform(0.6, 2.4), 0, 1)
    _fill(hu, lung, density, _tissue(hu.shape, rng.uniform(10, 85), rng.uniform(3, 20), rng), rng)


def mass(hu: np.ndarray, labels: np.ndarray, side: int, rng: Rng) -> None:
    """A solid, lobulated tumour. It may lie against the chest wall or the mediastinum, and may have a cavity."""
    lung = labels == side
    radius_mm = min(rng.uniform(8, 48), 0.45 * np.sqrt(lung.sum()) * PIXEL_MM)
    depth_mm = _blob(lung, radius_mm, rng) + rng.uniform(0, 2.5) * smooth_noise(hu.shape, rng.uniform(4, 12), rng)
    density = np.clip(0.5 + depth_mm / rng.uniform(2, 5), 0, 1)
    if rng.random() < 0.1:
        density *= np.clip(rng.uniform(0.4, 0.8) * radius_mm - depth_mm, 0, 1)
    _fill(hu, lung, density, _tissue(hu.shape, rng.uniform(20, 70), rng.uniform(2, 12), rng), rng)


def ground_glass(hu: np.ndarray, labels: np.ndarray, side: int, rng: Rng) -> None:
    patches = np.clip(smooth_noise(hu.shape, rng.uniform(15, 80), rng) + rng.uniform(0, 1.5), 0, 1)
    density = patches * (rng.uniform(0.2, 0.8) + 0.07 * smooth_noise(hu.shape, 4, rng))
    hu += _soft(labels == side) * density * np.maximum(-hu, 0)


def fibrosis(hu: np.ndarray, labels: np.ndarray, side: int, rng: Rng) -> None:
    """Reticulation and honeycombing under the pleura."""
    lung = labels == side
    band = rng.uniform(5, 35) * (1 + 0.6 * smooth_noise(hu.shape, 60, rng)) - _depth_mm(lung)
    walls = np.exp(-((smooth_noise(hu.shape, rng.uniform(4, 9), rng) / rng.uniform(0.4, 1.2)) ** 2))
    hu += _soft(lung) * np.clip(band / 8, 0, 1) * rng.uniform(0.5, 1) * walls * np.maximum(-hu, 0)


def bullae(hu: np.ndarray, labels: np.ndarray, side: int, rng: Rng) -> None:
    """Lung without vessels, which must not be taken for gas."""
    lung = labels == side
    empty = np.clip(_blob(lung, rng.uniform(15, 60), rng) / 3, 0, 1) * np.clip(_depth_mm(lung) / PIXEL_MM - 1, 0, 1)
    hu += empty * (_tissue(hu.shape, rng.uniform(-1000, -950), 5, rng) - hu)


def effusion(hu: np.ndarray, labels: np.ndarray, side: int, rng: Rng) -> None:
    """A crescent of fluid at the back, which is no lung, often under a band of collapse, which is."""
    lung = labels == side
    rows, _ = _offsets_mm(hu.shape, (0, 0))
    back_mm = rows[lung.any(axis=1)].max()
    lift_mm = min(rng.uniform(8, 55), 0.45 * np.ptp(rows[lung.any(axis=1)]))
    outline = cv2.convexHull(cv2.findNonZero(lung.view(np.uint8)))
    shift = np.rint(np.array([rng.normal(0, 0.2), -1]) * lift_mm / PIXEL_MM).astype(np.int32)
    lifted = cv2.fillConvexPoly(np.zeros(hu.shape, np.uint8), outline + shift, 1).view(bool)
    # The higher up the chest wall, the less fluid there is between it and the lung.
    height_mm = _depth_mm(lifted) - _depth_mm(~lifted) + 0.15 * np.maximum(back_mm - rows - 2 * lift_mm, 0)
    height_mm = cv2.GaussianBlur(height_mm.astype(np.float32), (0, 0), 3)
    fluid_hu = rng.uniform(-5, 20)
    if rng.random() < 0.5:
        band_mm = rng.uniform(4, 25) * (0.8 + 0.5 * smooth_noise(hu.shape, 35, rng)) - height_mm
        collapse = np.clip(band_mm / 4, 0, 1) * np.clip((rows - back_mm + lift_mm + 45) / 15, 0, 1)
        collapse *= 1 - _bronchograms(lung, rng)
        _fill(hu, lung, collapse, _tissue(hu.shape, fluid_hu + rng.uniform(25, 80), 12, rng), rng)
    fluid, tissue = np.clip(0.5 - height_mm / 2.5, 0, 1), _tissue(hu.shape, fluid_hu, 2, rng)
    _fill(hu, lung, fluid, tissue, rng)
    hu += _soft(lung) * fluid * (tissue - hu)  # no vessel runs through it
    labels[lung & (fluid > 0.5)] = 0


def pneumonectomy(hu: np.ndarray, labels: np.ndarray, side: int, rng: Rng) -> None:
    """Fluid in place of a lung."""
    lung, fluid = labels == side, _tissue(hu.shape, rng.uniform(-5, 20), 2, rng)
    _fill(hu, lung, np.ones_like(hu), fluid, rng)
    hu[lung], labels[lung] = fluid[lung], 0


def dome(hu: np.ndarray, labels: np.ndarray, side: int, rng: Rng) -> None:
    """The top of the diaphragm: a smooth oval in the middle of a lung, which fades out over a wide edge."""
    lung = labels == side
    depth_mm = _depth_mm(lung)
    if depth_mm.max() < 30:
        return
    edge_mm = _blob(depth_mm > 0.8 * depth_mm.max(), rng.uniform(12, 0.9 * depth_mm.max()), rng, unevenness=0.06)
    density = lung * np.clip(0.5 + cv2.GaussianBlur(edge_mm, (0, 0), 2) / rng.uniform(9, 25), 0, 1)
    hu += density * (_tissue(hu.shape, int(rng.choice([-90, 45, 60, 100])), 3, rng) - hu)
    labels[density > 0.6] = 0


def aorta(hu: np.ndarray, labels: np.ndarray, side: int, rng: Rng) -> None:
    """A wide or winding aorta, which bulges into the lung beside the spine: round, or long where it is the arch."""
    lung = labels == side
    lung_rows = np.flatnonzero(lung.any(axis=1))
    if len(lung_rows) * PIXEL_MM < 70:
        return
    radius_mm = rng.uniform(14, 23)
    length_mm = radius_mm * (rng.uniform(1.5, 2.6) if rng.random() < 0.3 else rng.uniform(1, 1.2))
    row = lung_rows[max(-len(lung_rows), -round((length_mm + rng.uniform(2, 35)) / PIXEL_MM))]
    outwards = 1 if side == LEFT else -1
    inner_edge = np.flatnonzero(lung[row])[0 if side == LEFT else -1]
    rows, columns = _offsets_mm(hu.shape, (row, inner_edge + outwards * rng.uniform(-0.4, 0.7) * radius_mm / PIXEL_MM))
    slant = outwards * rng.uniform(0, 0.5) * (1 - radius_mm / length_mm)
    depth_mm = radius_mm - np.hypot(rows * radius_mm / length_mm, columns - slant * rows)
    density = np.clip(0.5 + depth_mm / rng.uniform(2, 5), 0, 1) * (lung | (hu < 130))  # the spine stays
    blood_hu = rng.uniform(30, 55) if rng.random() < 0.75 else rng.uniform(100, 300)
    hu += density * (_tissue(hu.shape, blood_hu, 2, rng) - hu)
    labels[density > 0.5] = 0


def bowel_gas(hu: np.ndarray, labels: np.ndarray, rng: Rng) -> None:
    """Pockets of gas under the diaphragm, some with a fluid level."""
    room_mm = _depth_mm((labels == 0) & (hu > -250) & (hu < 200)) - rng.uniform(2, 5)
    if (room_mm > 10).sum() < 300:
        return
    for _ in range(rng.integers(1, 4)):
        depth_mm = np.minimum(_blob(room_mm > 10, rng.uniform(8, 45), rng), room_mm)
        gas = np.clip(depth_mm / rng.uniform(2, 6), 0, 1)
        if gas.any() and rng.random() < 0.5:
            gas[int(np.quantile(np.nonzero(gas)[0], rng.uniform(0.4, 0.9))) :] = 0
        hu += gas * (_tissue(hu.shape, rng.uniform(-1000, -950), 5, rng) - hu)


def _fill(hu: np.ndarray, lung: np.ndarray, density: np.ndarray, tissue: np.ndarray, rng: Rng) -> None:
    """Replace air by tissue. The lung's blurred edge is filled too, or a dark line would give the outline away."""
    edge = cv2.dilate(lung.view(np.uint8), disc(1)).view(bool)
    beyond = cv2.dilate(lung.view(np.uint8), disc(2)).view(bool)
    filled = lung | (edge & (hu < rng.choice([-60, 100, 100]))) | (beyond & (hu < -130))
    vessels_kept = np.where(lung & (rng.random() < 0.5), tissue, np.maximum(tissue, hu))
    hu += filled * density * (vessels_kept - hu)


def _tissue(shape: tuple[int, ...], mean_hu: float, mottle_hu: float, rng: Rng) -> np.ndarray:
    noise = rng.uniform(3, 16) * rng.standard_normal(shape, np.float32)
    return mean_hu + mottle_hu * smooth_noise(shape, rng.uniform(6, 25), rng) + noise


def _blob(within: np.ndarray, radius_mm: float, rng: Rng, unevenness: float = 0.2) -> np.ndarray:
    """The depth in mm inside an uneven oval, negative outside it, whose centre is a random pixel of `within`."""
    centre = np.unravel_index(rng.choice(np.flatnonzero(within)), within.shape)
    rows, columns = _offsets_mm(within.shape, centre)
    stretch = float(np.exp(rng.normal(0, 0.2)))
    distance = np.sqrt((rows * stretch) ** 2 + (columns / stretch) ** 2)
    return radius_mm * (1 + rng.uniform(0.03, unevenness) * smooth_noise(within.shape, 1.1 * radius_mm, rng)) - distance


def _bronchograms(lung: np.ndarray, rng: Rng) -> np.ndarray:
    """The share of air in short streaks that fan out from the middle of the slice."""
    count = rng.integers(4, 45)
    starts = cv2.findNonZero(lung.view(np.uint8)).reshape(-1, 2)
    starts = starts[rng.integers(len(starts), size=count)]
    ways = starts - np.array(lung.shape[::-1]) / 2 + rng.normal(0, 10, (count, 2))
    ends = starts + ways / np.linalg.norm(ways, axis=1, keepdims=True) * rng.exponential(3.5, (count, 1))
    air = np.zeros(lung.shape, np.uint8)
    for start, end in zip(starts.tolist(), ends.astype(int).tolist(), strict=True):
        cv2.line(air, start, end, int(rng.integers(40, 256)), 1, cv2.LINE_AA)
    return air / np.float32(255)


def _offsets_mm(shape: tuple[int, ...], centre: tuple) -> tuple[np.ndarray, np.ndarray]:
    """A column of row offsets and a row of column offsets."""
    rows, columns = (
        (np.arange(count, dtype=np.float32) - int(at)) * PIXEL_MM for count, at in zip(shape, centre, strict=True)
    )
    return rows[:, None], columns[None]


def _depth_mm(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3).clip(max=500) * PIXEL_MM


def _soft(mask: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(cv2.dilate(mask.view(np.uint8), disc(1)).astype(np.float32), (3, 3), 0.5)
