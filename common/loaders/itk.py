"""Reading NRRD and MetaImage, through SimpleITK."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from common.errors import InputError
from common.loaders.geometry import XYZ_TO_ARRAY, Grid, Volume
from common.loaders.limits import require_volume_within

SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
_MM_PER_UNIT = {
    **dict.fromkeys(("mm", "millimeter", "millimetre", "", "?", "???"), 1.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("m", "meter", "metre"), 1000.0),
    **dict.fromkeys(("um", "µm", "μm", "micron", "micrometer", "micrometre"), 0.001),
}


def read(path: Path) -> Volume:
    import SimpleITK as sitk

    fields = _fields(path)
    for file in data_files(path):
        if not file.exists() and not re.search(r"^LIST|%", file.name):
            raise InputError(f"{path} keeps its voxels in {file.name}, which is missing. Put it beside the header.")
    if fields.get("encoding") in ("bzip2", "bz2"):
        raise InputError(f"{path} is a NRRD file compressed with bzip2. Save it with gzip, or uncompressed.")
    with _name_for_itk(path) as name:
        reader = sitk.ImageFileReader()
        reader.SetFileName(name)
        reader.ReadImageInformation()
        if reader.GetDimension() != 3:
            raise InputError(f"{path} has {reader.GetDimension()} dimensions; a volume has 3.")
        columns, rows, slices = reader.GetSize()
        require_volume_within(path, slices * reader.GetNumberOfComponents(), rows, columns)
        image = reader.Execute()
    layers = np.moveaxis(sitk.GetArrayFromImage(image).reshape(slices, rows, columns, -1), -1, 0)
    tags = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.startswith("Segment")}
    if not fields.keys() & {"space directions", "spacings", "elementspacing", "elementsize"}:
        return Volume(layers, None, tags=tags)  # ITK gives 1 mm for a missing spacing
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    affine[:3] *= _mm_per_unit(path, fields)[:, None]
    grid = Grid.from_affine(layers.shape[1:], affine[:, XYZ_TO_ARRAY])
    anatomical = re.match(r"(?i)left|right|ras|las|lps", fields.get("space", ""))
    stated = bool(anatomical or fields.keys() & {"transformmatrix", "orientation", "rotation"})
    return Volume(layers, grid, stated and not grid.is_identity, tags=tags)


def data_files(path: Path) -> list[Path]:
    """What a detached header names as its voxels: a file, or a pattern or LIST of files."""
    if path.suffix.lower() not in (".mhd", ".nhdr") or not path.is_file():
        return []
    fields = _fields(path)
    names = [fields[key] for key in ("elementdatafile", "data file", "datafile") if key in fields]
    return [path.parent / name for name in names if name.upper() != "LOCAL"]


def _fields(path: Path) -> dict[str, str]:
    """The header's fields by lower-case name. ITK reports neither units nor which fields were left out."""
    with path.open("rb") as file:
        lines = os.fsdecode(file.read(1 << 16)).split("\n")
    fields = {}
    for line in lines:
        if match := re.match(r"([A-Za-z ]+?)\s*(?:: |=)(.*)", line):
            fields[match[1].lower()] = match[2].strip()
        if "elementdatafile" in fields or ("encoding" in fields and not line.strip()):
            break  # the voxels follow
    return fields


def _mm_per_unit(path: Path, fields: dict[str, str]) -> np.ndarray:
    """Along x, y and z."""
    text = fields.get("space units") or fields.get("units") or fields.get("distanceunits") or "mm"
    units = [unit for unit in re.findall(r'"(.*?)"', text) or [text] if unit] or ["mm"]
    factors = [_MM_PER_UNIT.get(unit.lower().removesuffix("s")) for unit in units]
    if None in factors or len(factors) not in (1, 3):
        raise InputError(f"{path} gives its lengths in {text}. Save it with its spacing in mm.")
    return np.array(factors)


@contextmanager
def _name_for_itk(path: Path) -> Iterator[str]:
    """ITK takes only UTF-8 names, so a Latin-1 one is reached through links, with its neighbours for the voxels."""
    if not re.search("[\udc80-\udcff]", str(path)):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        for neighbour in path.absolute().parent.iterdir():
            Path(folder, neighbour.name).symlink_to(neighbour)
        link = Path(folder, Path(folder).name + path.suffix)
        link.symlink_to(path.absolute())
        yield str(link)
