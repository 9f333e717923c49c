"""Finding the right and left lung of a scan."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from common.errors import InputError
from common.loaders.geometry import Scan
from common.loaders.scans import read_scan
from common.loaders.volumes import write_volume
from lungild.lungs import anatomy
from lungild.lungs.anatomy import WORKING_MM
from lungild.lungs.masks import LEFT, RIGHT, read_lungs, require_hounsfield
from lungild.slices import rescaled

# In the widest slice. A lone slice may show just a base; less than this in a whole scan is bowel.
LEAST_LUNG_MM2, LEAST_LUNG_MM2_OF_ONE_SLICE = 2500, 800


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
