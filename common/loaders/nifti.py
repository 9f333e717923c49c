"""Reading NIfTI, in one file or two, and Analyze."""

import gzip
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import nibabel
import numpy as np

from common.errors import InputError, reading
from common.loaders.geometry import XYZ_TO_ARRAY, Grid, Volume, same_place
from common.loaders.limits import require_volume_within

RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
_MM_PER_UNIT_CODE = {1: 1000, 3: 0.001}  # metres and microns; other codes mean millimetres
_SCANNER_CODE = 1
_ABSURD = 1e7  # as a coordinate, or as a voxel's longest side over its shortest
_HALF = re.compile(r"(?i)(.*)\.(hdr|img)(\.gz)?")


def other_half(path: Path) -> Path | None:
    """The .img beside a .hdr, or the .hdr beside an .img."""
    if match := _HALF.fullmatch(path.name):
        wanted = "img" if match[2].lower() == "hdr" else "hdr"
        for suffix in (wanted, wanted.upper(), f"{wanted}.gz"):
            if (other := path.with_name(f"{match[1]}.{suffix}")).is_file():
                return other
    return None


def read(path: Path) -> Volume:
    with _opened(path) as image:
        columns, rows, slices, *more = list(image.shape) + [1] * 2
        require_volume_within(path, slices * int(np.prod(more)), rows, columns)
        if image.get_data_dtype().kind not in "iuf":
            raise InputError(f"{path} holds colours or complex numbers. Save it with one plain number per voxel.")
        layers = np.asanyarray(image.dataobj).T.reshape(-1, slices, rows, columns)
        image.file_map["image"].fileobj.read(1)  # gzip checks its sum only on reaching the end
    shape = (slices, rows, columns)
    if not isinstance(image, nibabel.Nifti1Pair):
        # Analyze has a spacing but no orientation. Its convention is that x runs to the left and y to the front.
        spacing = (*image.header.get_zooms(), 1)[:3]
        affine = np.diag([spacing[0], -spacing[1], spacing[2], 1])[:, XYZ_TO_ARRAY]
        return Volume(layers, Grid.from_affine(shape, affine), orientation_stated=False)
    affines = _affines(image.header, shape)
    if not affines:
        return Volume(layers, None)
    grid = Grid.from_affine(shape, affines[0])
    stated = len({nibabel.aff2axcodes(affine) for affine in affines}) == 1 and not grid.is_identity
    return Volume(layers, grid, stated, affines[1] if len(affines) > 1 else None)


def value_names(path: Path) -> dict[int, str]:
    """The label table that TotalSegmentator and Workbench put in a header's extension. Empty for other files."""
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        return {}
    with reading(path, "volume"), _opened(path) as image:
        for extension in image.header.extensions:
            if table := re.search(rb"(?s)<LabelTable>.*?</LabelTable>", extension.content):
                labels = ElementTree.fromstring(table[0].decode(errors="replace")).iter("Label")
                return {int(label.attrib["Key"]): label.text.strip() for label in labels if label.text}
    return {}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The image, with its voxels not yet read. The content decides its kind, as downloads gain and lose their .gz."""
    header_path = voxels_path = path
    kinds = [nibabel.Nifti1Image, nibabel.Nifti2Image]
    if match := _HALF.fullmatch(path.name):
        other = other_half(path)
        if other is None:
            raise InputError(f"{path} is one half of a .hdr and .img pair. Put the other half beside it.")
        header_path, voxels_path = (path, other) if match[2].lower() == "hdr" else (other, path)
        kinds = [nibabel.Nifti1Pair, nibabel.Nifti2Pair, nibabel.Spm99AnalyzeImage]
    with _unpacked(header_path) as header, _unpacked(voxels_path) as voxels:
        start = header.read(nibabel.Nifti2Header.sizeof_hdr)
        kind = next((kind for kind in kinds if kind.header_class.may_contain_header(start)), None)
        if kind is None:
            raise ValueError("no NIfTI or Analyze header")
        header.seek(0)
        files = kind.make_file_map({"header": header, "image": voxels, "mat": io.BytesIO()})
        yield kind.from_file_map(files, mmap=False)


def _unpacked(path: Path) -> Any:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    # Voxels without a header can begin with any two bytes.
    return gzip.open(path) if packed and path.suffix.lower() != ".img" else path.open("rb")


def _affines(header: Any, shape: tuple[int, ...]) -> list[np.ndarray]:
    """The header's placements that differ, from (slice, row, column) to LPS. The first is the one that ITK uses."""
    sform, sform_code = header.get_sform(coded=True)
    try:
        qform, _ = header.get_qform(coded=True)
    except ValueError:  # its quaternion is no rotation
        qform = None
    mm_per_unit = _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1)
    affines = []
    for form in (sform, qform):
        if form is not None and np.abs(form).max() < _ABSURD and np.linalg.cond(form[:3, :3]) < _ABSURD:
            affine = RAS_TO_LPS @ form[:, XYZ_TO_ARRAY]
            affine[:3] *= mm_per_unit
            affines.append(affine)
    if len(affines) == 2 and same_place(shape, *affines):
        return affines[:1]
    return affines if sform_code == _SCANNER_CODE else affines[::-1]
