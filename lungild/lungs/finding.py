"""Finding the right and left lung of a scan, and refusing a scan that shows too little of them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from common import outputs
from common.arguments import Location, as_path
from common.errors import InputError
from common.loaders.geometry import Scan
from common.loaders.scans import read_scan
from common.loaders.volumes import NIFTI, read_description, voxel_files, write_volume
from lungild.lungs import segmenter
from lungild.lungs.masks import LEFT, RIGHT, read_lungs, require_hounsfield
from lungild.lungs.plausibility import AERATED_HU, LEAST_AERATED

DESCRIPTION = "lungild lungs: 1 right, 2 left"  # in a written mask's header, to know it again
LEAST_CM2, LEAST_CM2_OF_ONE_SLICE = 25, 8  # in the widest slice. A lone slice may show just a base or an apex
LEAST_CUT_OFF_ML = 500


def segment(scan: Scan) -> np.ndarray:
    """uint8 on the scan's grid: 1 for the patient's right lung and 2 for the left. It may be empty."""
    return segmenter.lungs_of(scan, segmenter.shipped_network())


def find_lungs(scan: Scan, name: object, mask: Path | None = None) -> np.ndarray:
    """The lungs of a scan that is fit to be mapped: the user's mask, or else those that the network finds."""
    require_hounsfield(scan, name)
    if mask:
        return read_lungs(mask, scan)
    lungs = segment(scan)
    if shortage := lung_shortage(lungs > 0, scan):
        raise InputError(f"{name} holds {shortage}. Give a CT of the chest, or map it with your own mask in --lungs.")
    return lungs


def lung_shortage(lung: np.ndarray, scan: Scan) -> str:
    """What a scan holds in place of lungs, to follow "The scan holds". Empty if it has enough."""
    if not lung.any() or (scan.hu[lung] < AERATED_HU).mean() < LEAST_AERATED:
        return "no lung that could be found"
    areas_cm2 = lung.sum(axis=(1, 2)) * np.prod(scan.grid.spacing_mm) / 100
    widest_cm2 = areas_cm2.max()
    if widest_cm2 < (LEAST_CM2 if len(lung) > 1 else LEAST_CM2_OF_ONE_SLICE):
        return f"only a sliver of lung: {widest_cm2:.0f} cm² in its widest slice"

    # A scan of the abdomen or neck ends in the lungs, near their widest slice, and has none at its other end.
    emptier_end_cm2, fuller_end_cm2 = sorted(areas_cm2[[0, -1]])
    if emptier_end_cm2 < widest_cm2 / 4 and fuller_end_cm2 > widest_cm2 / 2:
        slabs_mm = scan.grid.slabs_mm
        volume_ml, length_mm = areas_cm2 @ slabs_mm / 10, slabs_mm[areas_cm2 > widest_cm2 / 10].sum()
        if volume_ml < LEAST_CUT_OFF_ML or length_mm < slabs_mm.sum() / 3:
            return f"only a sliver of lung: {volume_ml:.0f} ml, in {length_mm:.0f} mm at one end of the scan"
    return ""


def segment_file(
    scan: Location, out: Location, *, series: str | None = None, overwrite: bool = False
) -> tuple[float, float]:
    """Find a scan's lungs, and write them as a mask.

    Args:
        scan: A DICOM folder, archive or file, or a NIfTI, NRRD or MetaImage volume, in Hounsfield units.
        out: The `.nii.gz` or `.nii` file to write, on the scan's grid: 1 is the patient's right lung, 2 the left.
        series: Which series to read, where a folder holds several.
        overwrite: Replace `out` even if it is no lung mask that lungild wrote. The scan is never replaced.

    Returns:
        The volumes of the right and the left lung in ml. NaN for one slice of unknown thickness.
    """
    scan, out = as_path(scan, "scan"), as_path(out, "out")
    outputs.require_file(out, "lung mask", _is_lung_mask, inputs=voxel_files(scan), overwrite=overwrite)
    if not out.name.lower().endswith(NIFTI):
        raise InputError(f"{out} must end in .nii.gz or .nii.")
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_scan, scan, series)
        segmenter.shipped_network()
        read = reading.result()
    lungs = find_lungs(read, scan)
    write_volume(out, lungs, read.grid, description=DESCRIPTION)
    right, left = (float((lungs == side).sum(axis=(1, 2)) @ read.grid.voxel_ml) for side in (RIGHT, LEFT))
    return right, left


def _is_lung_mask(path: Path) -> bool:
    return read_description(path) == DESCRIPTION
