"""NIfTI, NRRD and MetaImage files."""

import gzip
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import nibabel
import numpy as np
from nibabel.wrapstruct import WrapStructError

from common.errors import InputError, reading
from common.files import write_bytes
from common.loaders.geometry import Grid, as_stored, resample
from common.loaders.limits import require_volume_within

NIFTI = (".nii", ".nii.gz")
SUFFIXES = (*NIFTI, ".nrrd", ".nhdr", ".mha", ".mhd")
RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
XYZ_TO_ARRAY = [2, 1, 0, 3]


@dataclass(frozen=True, eq=False)
class Volume:
    layers: np.ndarray  # (layer, slice, row, column) as stored; only segmentations have several layers
    grid: Grid | None  # None if the file does not say where it lies
    tags: dict[str, str] = field(default_factory=dict)


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def read_volume(path: Path) -> Volume:
    with reading(path, "volume"):
        return _read_nifti(path) if path.name.lower().endswith(NIFTI) else _read_itk(path)


def voxel_files(path: Path) -> list[Path]:
    """The file or folder, and the data file that a detached header names."""
    if path.suffix.lower() not in (".mhd", ".nhdr"):
        return [path]
    named = re.findall(r"(?im)^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", path.read_text(errors="replace"))
    return [path, *(path.parent / name if (path.parent / name).is_file() else path.parent for name in named)]


def _read_nifti(path: Path) -> Volume:
    image = nibabel.load(path, mmap=False)
    columns, rows, slices, *more = tuple(image.shape) + (1,) * 2
    require_volume_within(path, slices * int(np.prod(more)), rows, columns)
    layers = np.asanyarray(image.dataobj).T.reshape(-1, slices, rows, columns)
    if not (image.header["sform_code"] or image.header["qform_code"]):
        return Volume(layers, None)
    affine = RAS_TO_LPS @ image.affine[:, XYZ_TO_ARRAY]
    affine[:3] *= {"meter": 1000, "micron": 0.001}.get(image.header.get_xyzt_units()[0], 1)
    return Volume(layers, Grid.from_affine(layers.shape[1:], affine) if np.linalg.det(affine) else None)


def _read_itk(path: Path) -> Volume:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if reader.GetDimension() != 3:
        raise InputError(f"{path} has {reader.GetDimension()} dimensions; a volume has 3.")
    columns, rows, slices = reader.GetSize()
    require_volume_within(path, slices * reader.GetNumberOfComponents(), rows, columns)
    image = reader.Execute()
    layers = np.moveaxis(sitk.GetArrayFromImage(image).reshape(slices, rows, columns, -1), -1, 0)
    tags = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.startswith("Segment")}
    with path.open("rb") as file:  # ITK gives 1 mm for a missing spacing
        if not re.search(rb"space directions:|spacings:|ElementSpacing|ElementSize", file.read(1 << 16)):
            return Volume(layers, None, tags)
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return Volume(layers, Grid.from_affine(layers.shape[1:], affine[:, XYZ_TO_ARRAY]), tags)


def read_description(path: Path) -> str:
    """The `description` that a NIfTI file was written with, from its header alone. Empty for any other file."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            header = nibabel.Nifti1Header(file.read(nibabel.Nifti1Header.sizeof_hdr), check=False)
    except (OSError, EOFError, zlib.error, WrapStructError):
        return ""
    return header["descrip"].item().decode(errors="replace") if header["magic"] == b"n+1" else ""


def write_volume(path: Path, array: np.ndarray, grid: Grid, scale: float = 1, description: str = "") -> None:
    """NIfTI in the axis order of the scan's file. The header holds geometry and `description` (80 bytes at most).

    NIfTI cannot hold uneven gaps or a tilted stack, so those go on `Grid.regular`, where they lie right.
    Readers multiply the stored values by `scale`.
    """
    if not path.name.lower().endswith(NIFTI):
        raise InputError(f"{path} must end in .nii.gz or .nii.")
    regular = grid.regular()
    if regular.shape != grid.shape or not np.allclose(regular.origins_mm, grid.origins_mm, atol=0.05):
        array = resample(array, grid, regular)
    array, regular = as_stored(array, regular)
    affine = RAS_TO_LPS @ regular.affine[:, XYZ_TO_ARRAY]
    image = nibabel.Nifti1Image(array.T, affine)
    image.set_qform(affine, code="scanner")
    image.set_sform(affine, code="scanner")
    image.header.set_xyzt_units("mm")
    image.header.set_slope_inter(scale, 0)
    image.header["descrip"] = description.encode()
    data = image.to_bytes()
    write_bytes(path, gzip.compress(data, 1, mtime=0) if path.suffix.lower() == ".gz" else data)
