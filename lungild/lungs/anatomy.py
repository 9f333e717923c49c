"""One axial slice at `WORKING_MM`: which air is lung, which lung is whose, and where dense lung lies."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from lungild.slices import disc

WORKING_MM = 1.25
AERATED_HU = -300  # above ground glass, below fat
FAINT_AIR_HU = -200
BONE_HU = 130
LARGEST_BAY_MM2 = 2300
CHEST_RADIUS_MM = 60
Box = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class AirSpaces:
    hu: np.ndarray  # smoothed
    candidates: np.ndarray  # air in the body that may be lung
    airways: np.ndarray
    other_air: np.ndarray  # pockets of air that are no lung
    deep: np.ndarray  # well under the skin
    midline: float  # the body's middle column
    middle_row: float


def _px(mm: float) -> int:
    return max(1, round(mm / WORKING_MM))


def grown(mask: np.ndarray, mm: float) -> np.ndarray:
    if mm < 6:
        return cv2.dilate(mask.view(np.uint8), disc(_px(mm))).view(bool)
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5) <= mm / WORKING_MM


def shrunk(mask: np.ndarray, mm: float) -> np.ndarray:
    return ~grown(~mask, mm)


def closed(mask: np.ndarray, mm: float) -> np.ndarray:
    pad = _px(mm) + 1
    return shrunk(grown(np.pad(mask, pad), mm), mm)[pad:-pad, pad:-pad] | mask


def hull(mask: np.ndarray) -> np.ndarray:
    result = np.zeros(mask.shape, np.uint8)
    if contours := cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(result, cv2.convexHull(np.vstack(contours)), 1)
    return result.view(bool)


def parts(mask: np.ndarray, least_mm2: float = 0) -> Iterator[tuple[Box, np.ndarray, float]]:
    """Each connected part as a box with some room, its mask in that box, and its area in mm²."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    for label in np.flatnonzero(stats[1:, 4] * WORKING_MM**2 >= least_mm2) + 1:
        left, top, width, height, area = stats[label]
        box = np.s_[max(0, top - 5) : top + height + 5, max(0, left - 5) : left + width + 5]
        yield box, labels[box] == label, area * WORKING_MM**2


def air_spaces(hu: np.ndarray) -> AirSpaces:
    hu = cv2.GaussianBlur(hu, (0, 0), 0.6)
    nothing = np.zeros(hu.shape, bool)
    solid = grown(shrunk(hu > AERATED_HU, 2.5), 2.5)  # drops the table's thin shell, sheets and leads
    pieces = list(parts(solid, 1500))
    if not pieces:
        return AirSpaces(hu, nothing, nothing, nothing, nothing, hu.shape[1] / 2, len(hu) / 2)
    trunk = nothing.copy()
    for box, piece, area in pieces:
        trunk[box] |= piece & (area >= 0.25 * max(own[2] for own in pieces))
    outline = hull(trunk)
    middle_row, midline = np.argwhere(outline).mean(axis=0)
    inside = shrunk(np.pad(outline, 1), 1)[1:-1, 1:-1]
    skin = inside & ~shrunk(inside, 1)

    air = (hu < AERATED_HU) & inside
    airways = _airways(hu, air, midline)
    candidates, other = nothing.copy(), airways.copy()
    for box, part, area in parts(air & ~airways, 30):
        # Air in a fold of the skin is open along much of its edge; a lung cut by the field of view is not.
        touching = (part & skin[box]).sum() / (part & ~shrunk(part, 1)).sum()
        outside = touching and (area < 2000 or touching > 0.3 or np.median(hu[box][part]) < -960)
        (other if outside or _is_gas(hu[box], part) else candidates)[box] |= part
    other |= (hu < AERATED_HU) & ~inside
    return AirSpaces(hu, candidates, airways, other, shrunk(inside, 5), midline, middle_row)


def _is_gas(hu: np.ndarray, part: np.ndarray) -> bool:
    """Even emphysematous lung has vessels in it. Gas in the stomach, bowel or oesophagus has none."""
    core = cv2.blur(hu, (3, 3))[shrunk(part, 5)]
    if len(core) < 4:
        return False
    low, middle, high = np.percentile(core, [5, 50, 95])
    return bool(middle < -940 and high - middle < 15 + 2 * (middle - low))


def _airways(hu: np.ndarray, air: np.ndarray, midline: float) -> np.ndarray:
    """The trachea and main bronchi: small, central, nearly pure air, and walled."""
    found = np.zeros(hu.shape, bool)
    for box, part, area in parts(grown(shrunk(air & (hu < -750), 1), 1), 25):
        offset_mm = abs(np.nonzero(part)[1].mean() + box[1].start - midline) * WORKING_MM
        if area < 1200 and offset_mm < 35 and np.median(hu[box][part]) < -870:
            wall = cv2.dilate(hu[box], np.ones((5, 5), np.uint8))[grown(part, 1) & ~part]
            if (wall > -450).mean() > 0.8:
                found[box] |= grown(part, 2.5)
    return found


def sides(lung: np.ndarray, hu: np.ndarray, midline: float, pixel_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The patient's right and left. Lungs that touch are parted along the densest line between them."""
    offset_mm = np.broadcast_to((np.arange(lung.shape[1]) - midline) * pixel_mm, lung.shape)
    left = np.zeros(lung.shape, bool)
    for box, part, _ in parts(lung):
        own = offset_mm[box]
        seeds = (part & (own < -40)) + 2 * (part & (own > 40))
        if min((seeds == 1).sum(), (seeds == 2).sum()) > 0.05 * part.sum():
            from skimage.segmentation import watershed

            ridge = hu[box] + 300 * (1 - np.abs(own) / 40).clip(0)
            left[box] |= watershed(ridge, seeds, mask=part) == 2
        elif own[part].mean() > 0:
            left[box] |= part
    return lung & ~left, left


def whole_lungs(spaces: AirSpaces, aerated: np.ndarray, beneath: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Right and left lung with their vessels and dense disease. `beneath` is the lung of all lower slices."""
    right, left = sides(_with_faint_air(aerated, spaces), spaces.hu, spaces.midline, WORKING_MM)
    whole_right = _with_dense_tissue(right, spaces, beneath, -1) & ~left
    whole_left = _with_dense_tissue(left, spaces, beneath, 1) & ~whole_right
    # A pixel at the edge is lung only if it holds a fair part of the air beside it.
    both = whole_right | whole_left
    darkest = cv2.erode(spaces.hu, np.ones((5, 5), np.uint8))
    wall = both & ~shrunk(both, 1) & (darkest < -650) & (spaces.hu > 0.4 * darkest)
    return whole_right & ~wall, whole_left & ~wall


def _with_faint_air(aerated: np.ndarray, spaces: AirSpaces) -> np.ndarray:
    """Consolidation keeps traces of air, and open bronchi: take those near aerated lung, off the mediastinum."""
    lateral = np.abs(np.arange(aerated.shape[1]) - spaces.midline) * WORKING_MM > 25
    gas = spaces.other_air | (spaces.candidates & (spaces.hu < -800))
    faint = (spaces.hu < FAINT_AIR_HU) & spaces.deep & lateral & ~grown(gas & ~aerated, 4)
    faint &= ~grown(aerated, 1) | (cv2.erode(spaces.hu, np.ones((5, 5), np.uint8)) > -650)
    lung = aerated | (faint & _joined(grown(faint | aerated, 3), aerated))
    return lung | _bronchograms(lung, faint & (spaces.hu < -250))


def _bronchograms(lung: np.ndarray, air: np.ndarray) -> np.ndarray:
    """The tissue between crowded specks of air, where it joins the lung. Liver and heart have none."""
    _, specks, stats, centres = cv2.connectedComponentsWithStats(air.view(np.uint8))
    small = np.flatnonzero(stats[1:, 4] * WORKING_MM**2 < 60) + 1
    near = np.linalg.norm(centres[small, None] - centres[small], axis=-1) * WORKING_MM < 20
    crowd = np.isin(specks, small[near.sum(axis=1) >= 4])
    if not crowd.any():
        return crowd
    return _joined(closed(lung | crowd, 12) & (lung | grown(crowd, 12)), lung)


def _joined(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    _, islands = cv2.connectedComponents(mask.view(np.uint8))
    return mask & np.isin(islands, np.unique(islands[seeds]))


def _with_dense_tissue(aerated: np.ndarray, spaces: AirSpaces, beneath: np.ndarray, outward: int) -> np.ndarray:
    """The ribs' side of a lung is convex, so a bay there is disease. Other bays are the heart and diaphragm."""
    lung = closed(aerated, 7)
    if not lung.any():
        return lung
    outline = hull(lung)
    rim = outline & ~shrunk(outline, 1)
    slope = np.gradient(cv2.GaussianBlur(outline.astype(np.float32), (0, 0), 2))
    filled = lung.copy()
    for box, bay, area in parts(outline & ~lung & ~rim):
        mouth = grown(bay, 1) & rim[box] & ~lung[box]
        over_lung = beneath[box][bay].mean() > 0.8  # so it is not the diaphragm's dome
        if mouth.sum() < 2:  # enclosed: a vessel or a mass
            filled[box] |= bay & (area < 1500 or over_lung)
            continue
        facing = -np.array([slope[0][box][mouth].mean(), slope[1][box][mouth].mean()])
        facing /= np.linalg.norm(facing) + 1e-9
        backwards, outwards = facing * (1, outward)
        # Between a front and a back recess, the liver or spleen reaches the ribs too. Little air surrounds it.
        small = area < min(LARGEST_BAY_MM2, 0.8 * lung.sum() * WORKING_MM**2)
        behind = backwards > 0.6 and np.nonzero(mouth)[0].mean() + box[0].start > spaces.middle_row
        if (outwards > 0.4 or behind) and (small or over_lung):
            filled[box] |= bay | mouth
            corner = np.array([box[0].start, box[1].start])
            filled |= _bulge(np.argwhere(mouth) + corner, facing, lung.shape) & spaces.deep & (spaces.hu < BONE_HU)
    return filled & ~spaces.airways


def _bulge(mouth: np.ndarray, facing: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The chest wall curves on beyond a bay's straight mouth."""
    along = mouth @ (facing[1], -facing[0])
    start, end = mouth[along.argmin()], mouth[along.argmax()]
    way = np.linspace(0, 1, 17)[:, None]
    rise = np.sum((end - start) ** 2) / (2 * CHEST_RADIUS_MM / WORKING_MM) * way * (1 - way)
    arc = start + way * (end - start) + rise.clip(max=15 / WORKING_MM) * facing
    return cv2.fillPoly(np.zeros(shape, np.uint8), [np.rint(arc[:, ::-1]).astype(np.int32)], 1).view(bool)
