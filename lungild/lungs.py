"""Finding the right and left lung from densities and shapes alone, or reading them from a mask."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from common.errors import InputError
from common.geometry import Scan
from common.loaders.outlines import on_slice, read_regions
from common.loaders.pictures import read_mask
from common.loaders.scans import is_picture, read_scan
from common.loaders.volumes import write_volume
from lungild import anatomy
from lungild.anatomy import WORKING_MM
from lungild.patches import rescaled

RIGHT, LEFT = 1, 2
# In the widest slice. A lone slice may show just a base; less than this in a whole scan is bowel.
LEAST_LUNG_MM2, LEAST_LUNG_MM2_OF_ONE_SLICE = 2500, 800
_LUNG_NAME = re.compile(
    r"((r|l|rt|lt|right|left|both|total|whole)_?)?lungs?(_?(r|l|rt|lt|right|left|both|total|mask))?"
)


def require_hounsfield(scan: Scan, name: object) -> None:
    low, high = np.percentile(scan.hu[:: max(1, len(scan.hu) // 16), ::2, ::2], [0.5, 99.9])
    if low > -400:
        raise InputError(
            f"{name} is not in Hounsfield units: its values run from {low:.0f} to {high:.0f}, and air is -1000. "
            "Convert it again with the rescale slope and intercept applied."
        )


def segment(scan: Scan) -> np.ndarray:
    """uint8 on the scan's grid: 1 for the patient's right lung and 2 for the left."""
    spacing = scan.grid.spacing_mm
    with ThreadPoolExecutor(2) as pool:
        slices = list(pool.map(lambda hu: anatomy.air_spaces(rescaled(hu, spacing, WORKING_MM)), scan.hu))
        aerated = _connected([own.candidates for own in slices], scan.grid.gaps_mm)
        beneath = np.logical_or.accumulate([np.zeros_like(aerated[0]), *aerated])

        def finished(index: int) -> np.ndarray:
            result = np.zeros(scan.grid.size, np.uint8)
            if aerated[index].any():
                for value, side in zip(
                    (RIGHT, LEFT), anatomy.whole_lungs(slices[index], aerated[index], beneath[index]), strict=True
                ):
                    result[cv2.resize(side.view(np.uint8) * np.uint8(255), scan.grid.size[::-1]) > 127] = value
            return result

        return np.stack(list(pool.map(finished, range(len(slices)))))


def _connected(candidates: list[np.ndarray], gaps_mm: np.ndarray) -> list[np.ndarray]:
    """Follow the lungs up and down from their widest slice. Bowel does not carry on from them."""
    areas = [own.sum() * WORKING_MM**2 for own in candidates]
    kept = [np.zeros_like(own) for own in candidates]
    if max(areas) < (LEAST_LUNG_MM2 if len(areas) > 1 else LEAST_LUNG_MM2_OF_ONE_SLICE):
        return kept
    start = int(np.argmax(areas))
    for box, part, area in anatomy.parts(candidates[start]):
        kept[start][box] |= part & (area >= min(500, 0.1 * areas[start]))
    steps = [(index - 1, index) for index in range(start + 1, len(kept))]
    steps += [(index + 1, index) for index in range(start - 1, -1, -1)]
    # Last, back into the widest slice, for its small islands.
    for previous, index in steps + [(after, start) for before, after in steps if before == start]:
        near = anatomy.grown(kept[previous], min(gaps_mm[min(index, previous)] / 2, 15))
        count, parts = cv2.connectedComponents(candidates[index].view(np.uint8))
        pixels = np.bincount(parts.ravel(), minlength=count)
        continues = np.bincount(parts[near], minlength=count) >= 0.25 * pixels
        # A lung may also begin anew beyond an effusion or collapse, but bowel is never this large.
        kept[index] |= (continues | (pixels * WORKING_MM**2 > 5000))[parts] & candidates[index]
    return kept


def find_lungs(scan: Scan, name: object, mask: Path | None = None) -> np.ndarray:
    """The lungs of a scan that is fit to be mapped."""
    require_hounsfield(scan, name)
    lungs = read_lungs(mask, scan) if mask else segment(scan)
    if not lungs.any():
        raise InputError(f"{name} holds no lung that could be found. If it is a chest CT, give a mask with --lungs.")
    return lungs


def segment_file(scan: str | Path, out: str | Path, *, series: str | None = None) -> tuple[float, float]:
    """Write a scan's lungs as NIfTI, and return the right and left volume in ml."""
    if Path(out).resolve() == Path(scan).resolve():
        raise InputError(f"--out is the scan itself, {scan}. Choose another name.")
    read = read_scan(Path(scan), series)
    lungs = find_lungs(read, scan)
    write_volume(Path(out), lungs, read.grid)
    right, left = (float((lungs == side).sum(axis=(1, 2)) @ read.grid.voxel_ml) for side in (RIGHT, LEFT))
    return right, left


def is_lung_name(name: str) -> bool:
    return bool(_LUNG_NAME.fullmatch(re.sub(r"[^a-z]+", "_", name.lower()).strip("_")))


def read_lungs(path: Path, scan: Scan) -> np.ndarray:
    """A mask in any annotation format. Sides come from position, as tools number them differently."""
    if is_picture(path) and path.suffix.lower() != ".json":
        parts = [on_slice(path, read_mask(path), scan.grid)]
    else:
        regions = [(key, mask) for key, mask in read_regions(path, scan) if mask.any()]
        parts = [mask for key, mask in regions if isinstance(key, int) or is_lung_name(key) or "lobe" in key.lower()]
        if len(regions) > 2 and not parts:
            raise InputError(f"{path} has no structure named lung, only {', '.join(str(key) for key, _ in regions)}.")
        parts = parts or [mask for _, mask in regions]
    if not any(part.any() for part in parts):
        raise InputError(f"the lung mask {path} is empty.")

    tissue = np.flatnonzero((scan.hu[:: max(1, len(scan.hu) // 8)] > -300).any(axis=(0, 1)))
    midline = (tissue[0] + tissue[-1]) / 2 if len(tissue) else scan.grid.size[1] / 2
    on_left = np.arange(scan.grid.size[1]) > midline
    lungs = np.zeros(scan.hu.shape, np.uint8)
    shares = [part.sum(axis=(0, 1))[on_left].sum() / part.sum() for part in parts]
    # Parts that hold both lungs come first, so that those of one side can correct them.
    for part, share in sorted(zip(parts, shares, strict=True), key=lambda own: abs(own[1] - 0.5)):
        if len(parts) > 1 and abs(share - 0.5) > 0.3:
            lungs[part] = LEFT if share > 0.5 else RIGHT
            continue
        for index in np.flatnonzero(part.any(axis=(1, 2))):
            right, left = anatomy.sides(part[index], scan.hu[index], midline, scan.grid.spacing_mm[1])
            lungs[index][right], lungs[index][left] = RIGHT, LEFT
    return lungs
