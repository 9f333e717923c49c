"""A CT scan from whatever holds it."""

from pathlib import Path
from typing import Any

import numpy as np

from common.errors import InputError
from common.loaders import archives, dicom
from common.loaders.formats import require_known_format
from common.loaders.geometry import Grid, Scan, to_hu, upright
from common.loaders.pictures import read_stored
from common.loaders.series import read_series
from common.loaders.volumes import is_volume, read_volume


def is_picture(path: Path) -> bool:
    """Raises InputError for a format that is known to be none of ours, such as a 7-Zip archive."""
    if path.is_dir() or is_volume(path) or dicom.is_dicom(path) or archives.is_zip(path):
        return False
    require_known_format(path)
    return True


def read_scan(path: Path, series: str | None = None) -> Scan:
    """A DICOM folder, ZIP archive or file, or a NIfTI, Analyze, NRRD or MetaImage volume."""
    if is_picture(path):
        raise InputError(
            f"{path} is not a DICOM, NIfTI, NRRD or MHA file. A picture has no Hounsfield units: "
            "list it in a manifest with spacing_mm, hu_at_0 and hu_at_255."
        )
    if not is_volume(path):
        return read_series(path, series)
    volume = read_volume(path)
    if volume.grid is None:
        raise InputError(f"{path} gives no voxel spacing and orientation. Convert it again from the DICOM files.")
    if len(volume.layers) > 1:
        raise InputError(f"{path} holds {len(volume.layers)} volumes. Save the one you want by itself.")
    hu, grid = upright(volume.layers[0], volume.grid)
    notes = []
    if not volume.orientation_stated:
        notes.append("the file does not state its orientation reliably: check left, front and head in the overlay")
    if volume.other_affine is not None:
        notes.append(
            "its qform and sform (NIfTI's two records of position) differ; the one in scanner coordinates is used"
        )
    return Scan(
        to_hu(hu),
        grid,
        notes=tuple(notes),
        orientation_stated=volume.orientation_stated,
        other_affine=volume.other_affine,
    )


def read_picture_scan(path: Path, spacing_mm: float, hu_at_0: float, hu_at_255: float) -> Scan:
    """One windowed slice, given the Hounsfield units of the stored values 0 and 255."""
    if not 0.05 <= spacing_mm <= 5:
        raise InputError(f"spacing_mm is {spacing_mm:g}; a CT pixel is between 0.05 and 5 mm.")
    if hu_at_0 == hu_at_255:
        raise InputError(f"hu_at_0 and hu_at_255 are both {hu_at_0:g}; give the two ends of the window.")
    stored = read_stored(path)
    hu = hu_at_0 + stored.astype(float) * (hu_at_255 - hu_at_0) / 255
    if hu.max() > 10_000:
        raise InputError(
            f"{path} holds values up to {stored.max()}, which this window makes {hu.max():.0f} HU. "
            "hu_at_255 is the HU of the stored value 255, also in a 16-bit picture."
        )
    return Scan(to_hu(hu)[None], Grid.flat(hu.shape, spacing_mm), orientation_stated=False)


def describe(scan: Scan) -> dict[str, Any]:
    """What was read, and nothing about who it is."""
    grid = scan.grid
    return {
        "slices": len(scan.hu),
        "size": list(grid.size),
        "spacing_mm": np.round(grid.spacing_mm, 6).tolist(),
        "thickness_mm": grid.thickness_mm,
        "positions_mm": grid.origins_mm[:, 2].round(4).tolist(),
        "gaps_mm": np.unique(grid.gaps_mm.round(2)).tolist(),
        "gapped": grid.gapped,
        "tilt_degrees": round(float(np.degrees(np.arccos(min(1, abs(grid.normal[2]))))), 1),
        "median_hu": [float(np.median(hu)) for hu in scan.hu],
        "kernel": scan.kernel,
        "maker": scan.maker,
        "contrast": scan.contrast,
        "orientation_stated": scan.orientation_stated,
        "notes": list(scan.notes),
    }
