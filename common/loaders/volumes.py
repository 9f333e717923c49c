"""NIfTI, Analyze, NRRD and MetaImage files."""

import gzip
import zlib
from pathlib import Path

import nibabel
import numpy as np
from nibabel.wrapstruct import WrapStructError

from common.errors import InputError, reading
from common.files import write_bytes
from common.loaders import itk, nifti
from common.loaders.geometry import XYZ_TO_ARRAY, Grid, Volume, as_stored, resample
from common.loaders.nifti import RAS_TO_LPS

NIFTI = (".nii", ".nii.gz")
SUFFIXES = (*NIFTI, ".hdr", ".hdr.gz", *itk.SUFFIXES)


def is_volume(path: Path) -> bool:
    # DICOM files are also named .img, so that counts only beside a header.
    return path.name.lower().endswith(SUFFIXES) or nifti.other_half(path) is not None


def read_volume(path: Path) -> Volume:
    with reading(path, "volume"):
        return itk.read(path) if path.suffix.lower() in itk.SUFFIXES else nifti.read(path)


def voxel_files(path: Path) -> list[Path]:
    """The file or folder, and the files that hold the rest of a volume with a detached header."""
    if other := nifti.other_half(path):
        return [path, other]
    return [path, *(file if file.is_file() else path.parent for file in itk.data_files(path))]


def read_description(path: Path) -> str:
    """The `description` that a NIfTI file was written with, from its header alone. Empty for any other file."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            header = nibabel.Nifti1Header(file.read(nibabel.Nifti1Header.sizeof_hdr), check=False)
    except OSError, EOFError, zlib.error, WrapStructError:
        return ""
    return header["descrip"].item().decode(errors="replace") if header["magic"] == b"n+1" else ""


def on_file_grid(array: np.ndarray, grid: Grid) -> tuple[np.ndarray, Grid]:
    """Evenly spaced and unsheared, in the axis order of the scan's file."""
    regular = grid.regular()
    if regular.shape != grid.shape or not np.allclose(regular.origins_mm, grid.origins_mm, atol=0.05):
        array = resample(array, grid, regular)
    return as_stored(array, regular)


def write_volume(path: Path, array: np.ndarray, grid: Grid, scale: float = 1, description: str = "") -> None:
    """NIfTI in the axis order of the scan's file. The header holds geometry and `description` (80 bytes at most).

    NIfTI cannot hold uneven gaps or a tilted stack, so those go on `Grid.regular`, where they lie right.
    Readers multiply the stored values by `scale`.
    """
    if not path.name.lower().endswith(NIFTI):
        raise InputError(f"{path} must end in .nii.gz or .nii.")
    array, regular = on_file_grid(array, grid)
    affine = RAS_TO_LPS @ regular.affine[:, XYZ_TO_ARRAY]
    image = nibabel.Nifti1Image(array.T, affine)
    image.set_qform(affine, code="scanner")
    image.set_sform(affine, code="scanner")
    image.header.set_xyzt_units("mm")
    image.header.set_slope_inter(scale, 0)
    image.header["descrip"] = description.encode()
    data = image.to_bytes()
    write_bytes(path, gzip.compress(data, 1, mtime=0) if path.suffix.lower() == ".gz" else data)
