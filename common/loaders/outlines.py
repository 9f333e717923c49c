"""Annotations of a scan, in any format, as named masks on the scan's grid."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from common.errors import InputError, reading
from common.loaders import archives, dicom
from common.loaders.dicom_outlines import read_structures
from common.loaders.formats import require_known_format
from common.loaders.geometry import Grid, Scan, Volume, as_stored, corners_mm, resample, same_place, upright
from common.loaders.manifests import visible_files
from common.loaders.pictures import read_label_picture
from common.loaders.polygons import read_labelme
from common.loaders.volumes import is_volume, read_volume

Region = tuple[str | int, np.ndarray]  # a structure's name, or a label value, and where it is
Regions = Iterator[Region]
ROUNDING = 0.05  # labels stored with a scale factor miss their whole numbers by less than this


def read_regions(path: Path, scan: Scan) -> Regions:
    """A label picture or volume, RTSTRUCT, DICOM SEG, Slicer `.seg.nrrd` or LabelMe file."""
    if path.is_dir():
        files = visible_files(path)
        if len(files) != 1:
            raise InputError(f"{path} is a folder of {len(files)} files; name the annotation file itself.")
        path = files[0]
    with reading(path, "annotation"):
        if is_volume(path):
            yield from _from_volume(path, read_volume(path), scan)
        elif dicom.is_dicom(path):
            yield from read_structures(path, scan)
        elif path.suffix.lower() == ".json":
            for name, mask in read_labelme(path, _stored_grid(scan.grid).size).items():
                yield name, on_slice(path, mask, scan.grid)
        elif archives.is_zip(path):
            raise InputError(f"{path} is a ZIP archive. Unpack it and name the annotation file itself.")
        else:
            require_known_format(path)
            yield from by_value(path, on_slice(path, read_label_picture(path), scan.grid))


def by_value(path: Path, labels: np.ndarray) -> Regions:
    values = np.unique(labels[labels != 0])
    if len(values) > 255 or (values % 1).any():
        raise InputError(
            f"{path} holds an image or blended values, not labels. "
            "Check the file, and resample labels only with nearest-neighbour interpolation."
        )
    for value in values:
        yield int(value), labels == value


def in_file_order(path: Path, array: np.ndarray, grid: Grid) -> np.ndarray:
    """An array without geometry, laid out like the scan's file, put on the scan's grid."""
    stored = _stored_grid(grid)
    if array.shape != stored.shape:
        found, wanted = ("×".join(map(str, shape[::-1])) for shape in (array.shape, stored.shape))
        raise InputError(f"{path} is {found} but its scan is {wanted}. Save it on the scan's grid.")
    return upright(array, stored)[0]


def on_slice(path: Path, picture: np.ndarray, grid: Grid) -> np.ndarray:
    return in_file_order(path, picture[None], grid)


def _stored_grid(grid: Grid) -> Grid:
    return as_stored(np.zeros(grid.shape, bool), grid)[1]


def _from_volume(path: Path, volume: Volume, scan: Scan) -> Regions:
    layers = [_on_scan(path, _rounded(layer), volume, scan) for layer in volume.layers]
    segments = [key.removesuffix("Name") for key in volume.tags if re.fullmatch(r"Segment\d+_Name", key)]
    if not any(layer.any() for layer in layers) and _rounded(volume.layers).any():
        raise InputError(f"{path} lies outside its scan. Check that it was drawn on this scan.")
    for segment in segments:
        number = segment.removeprefix("Segment").removesuffix("_")
        layer = layers[int(volume.tags.get(segment + "Layer", number if len(layers) > 1 else 0))]
        yield volume.tags[segment + "Name"], layer == int(volume.tags.get(segment + "LabelValue", 1))
    if not segments:
        if len(layers) > 1:
            raise InputError(f"{path} holds {len(layers)} unnamed volumes. Save one volume of label values.")
        yield from by_value(path, layers[0])


def _rounded(labels: np.ndarray) -> np.ndarray:
    """In a type that can be resampled, with values that are nearly whole made so."""
    if labels.dtype == np.uint8:
        return labels
    if labels.dtype.kind != "f":
        return labels.astype(np.float32)
    labels = np.nan_to_num(labels.astype(np.float32), copy=False)
    whole = np.rint(labels)
    return whole if np.abs(labels - whole).max() < ROUNDING else labels


def _on_scan(path: Path, layer: np.ndarray, volume: Volume, scan: Scan) -> np.ndarray:
    grid = volume.grid
    if grid is None or _is_unplaced(grid, volume.orientation_stated, scan):
        if len(scan.dicom_files) > 1:
            raise InputError(
                f"{path} stores no position, so its slice order is unknown. Save it with the scan's origin, "
                "spacing and direction."
            )
        return in_file_order(path, layer, scan.grid)
    if volume.other_affine is not None or scan.other_affine is not None:
        # Programs differ in which placement they use. Where the files share one, they match voxel for voxel.
        stored = _stored_grid(scan.grid)
        of_labels = [affine for affine in (grid.affine, volume.other_affine) if affine is not None]
        of_scan = [affine for affine in (stored.affine, scan.other_affine) if affine is not None]
        if grid.shape == stored.shape and any(same_place(grid.shape, a, b) for a in of_labels for b in of_scan):
            return in_file_order(path, layer, scan.grid)
        culprit = "its scan's" if volume.other_affine is None else "its"
        raise InputError(
            f"{path} cannot be placed, as {culprit} qform and sform (NIfTI's two records of position) differ. "
            "Save both files on one voxel grid, or make the qform and sform equal."
        )
    _require_mostly_on_scan(path, layer, grid, scan.grid)
    return resample(layer, grid, scan.grid)


def _is_unplaced(grid: Grid, orientation_stated: bool, scan: Scan) -> bool:
    """Whether a volume has only the geometry that its format assumes, unlike its scan."""
    if grid.is_identity:
        return not np.allclose(np.abs(scan.grid.affine).sum(axis=1), 1)
    return not orientation_stated and not grid.origins_mm[0].any()


def _require_mostly_on_scan(path: Path, layer: np.ndarray, grid: Grid, scan_grid: Grid) -> None:
    if grid.contains(corners_mm(scan_grid.shape, scan_grid.affine), margin=1.5).all():
        return  # the scan is a part of the one that was labelled
    stride = max(1, min(grid.size) // 64)
    marked = np.argwhere(layer[:, ::stride, ::stride]) * (1, stride, stride)
    if len(scan_grid.origins_mm) > 1 and len(marked):
        outside = 1 - scan_grid.contains(apply_affine(grid.affine, marked), margin=1).mean()
        if outside > 0.5:
            raise InputError(
                f"{outside:.0%} of what {path} marks lies outside its scan. Check that it was drawn on this scan."
            )
