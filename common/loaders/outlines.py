"""Annotations of a scan, in any format, as named masks on the scan's grid."""

import base64
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from pydicom.dataset import Dataset

from common.errors import InputError, reading
from common.files import read_json
from common.loaders import dicom
from common.loaders.geometry import Grid, Scan, as_stored, resample, upright
from common.loaders.manifests import visible_files
from common.loaders.pictures import read_label_picture
from common.loaders.volumes import Volume, is_volume, read_volume

Region = tuple[str | int, np.ndarray]  # a structure's name, or a label value, and where it is
Regions = Iterator[Region]
_FINE = 5  # polygons are drawn this much finer, so that a pixel is inside where its centre is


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
            yield from _from_dicom(path, dicom.read_dataset(path), scan)
        elif path.suffix.lower() == ".json":
            for name, mask in read_labelme(path, _stored_size(scan.grid)).items():
                yield name, on_slice(path, mask, scan.grid)
        else:
            yield from by_value(path, on_slice(path, read_label_picture(path), scan.grid))


def by_value(path: Path, labels: np.ndarray) -> Regions:
    values = np.unique(labels[labels != 0])
    if len(values) > 255 or (values % 1).any():
        raise InputError(f"{path} holds an image or blended values, not labels. Resample labels by nearest.")
    for value in values:
        yield int(value), labels == value


def fill_polygon(points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Pixels whose centres lie in a polygon of (x, y) points, where (0, 0) is the first pixel's centre."""
    mask = np.zeros(size, bool)
    left, top = low = np.clip(np.floor(points.min(axis=0)), 0, size[::-1]).astype(int)
    right, bottom = np.clip(np.ceil(points.max(axis=0)) + 1, 0, size[::-1]).astype(int)
    if right > left and bottom > top:
        fine = np.zeros(((bottom - top) * _FINE, (right - left) * _FINE), np.uint8)
        cv2.fillPoly(fine, [np.rint((points - low) * _FINE * 16).astype(np.int32)], 1, shift=4)
        mask[top:bottom, left:right] = fine[::_FINE, ::_FINE]
    return mask


def read_labelme(path: Path, size: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Polygons, rectangles, circles and masks by label."""
    drawing = read_json(path)
    masks: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(size, bool))
    with reading(path, "LabelMe"):
        height, width = drawing.get("imageHeight", size[0]), drawing.get("imageWidth", size[1])
        if (height, width) != size:
            raise InputError(f"{path} was drawn on a {width}×{height} image, not {size[1]}×{size[0]}.")
        for shape in drawing["shapes"]:
            points = np.array(shape["points"], float) - 0.5  # LabelMe counts from the first pixel's corner
            kind = shape.get("shape_type") or "polygon"
            if kind == "mask":
                masks[shape["label"]] |= _pasted(shape["mask"], shape["points"][0], size)
                continue
            if kind == "rectangle":
                (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
                points = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
            elif kind == "circle":
                around = np.linspace(0, 2 * np.pi, 90)
                points = points[0] + np.linalg.norm(points[1] - points[0]) * np.c_[np.cos(around), np.sin(around)]
            elif kind in ("point", "points", "line", "linestrip"):
                continue  # calipers and markers enclose nothing
            elif kind != "polygon":
                raise InputError(f"{path} holds a shape of type {kind!r}. Use polygons, rectangles, circles or masks.")
            masks[shape["label"]] |= fill_polygon(points, size)
    return dict(masks)


def _pasted(encoded: str, corner: list[float], size: tuple[int, ...]) -> np.ndarray:
    """A LabelMe mask shape: a PNG in base 64, whose first pixel is the image's pixel at `corner` (x, y)."""
    with Image.open(io.BytesIO(base64.b64decode(encoded))) as picture:
        mask = Image.new("L", (size[1], size[0]))
        mask.paste(picture.convert("L"), (int(corner[0]), int(corner[1])))
    return np.asarray(mask) > 0


def in_file_order(path: Path, array: np.ndarray, grid: Grid) -> np.ndarray:
    """An array with no geometry of its own, laid out like the scan's file, put on the scan's grid."""
    stored = as_stored(np.zeros(grid.shape, bool), grid)[1]
    if array.shape != stored.shape:
        found, wanted = ("×".join(map(str, shape[::-1])) for shape in (array.shape, stored.shape))
        raise InputError(f"{path} is {found} but its scan is {wanted}. Save it on the scan's grid.")
    return upright(array, stored)[0]


def on_slice(path: Path, picture: np.ndarray, grid: Grid) -> np.ndarray:
    return in_file_order(path, picture[None], grid)


def _stored_size(grid: Grid) -> tuple[int, ...]:
    return grid.size if grid.turn[1, 0] == 1 else grid.size[::-1]


def _from_volume(path: Path, volume: Volume, scan: Scan) -> Regions:
    grid = volume.grid
    # An array saved without its scan's header has unit voxels at the origin.
    blank = grid is None or (np.isin(np.abs(grid.affine), (0, 1)).all() and not grid.origins_mm[0].any())
    layers = []
    for layer in volume.layers:
        if grid is None or (blank and not np.allclose(np.abs(scan.grid.affine).sum(axis=1), 1)):
            if len(scan.dicom_files) > 1:
                raise InputError(
                    f"{path} has no geometry, so its slice order is unknown. Save it with the scan's origin, "
                    "spacing and direction."
                )
            layers.append(in_file_order(path, layer, scan.grid))
        else:
            layers.append(resample(layer.astype(np.uint8 if layer.dtype == np.uint8 else np.float32), grid, scan.grid))
    if volume.layers.any() and not any(layer.any() for layer in layers):
        raise InputError(f"{path} lies outside its scan. Check that it was drawn on this scan.")

    segments = [key.removesuffix("Name") for key in volume.tags if re.fullmatch(r"Segment\d+_Name", key)]
    for segment in segments:
        layer = layers[int(volume.tags.get(segment + "Layer", segment[7:-1] if len(layers) > 1 else 0))]
        yield volume.tags[segment + "Name"], layer == int(volume.tags.get(segment + "LabelValue", 1))
    if not segments:
        if len(layers) > 1:
            raise InputError(f"{path} holds {len(layers)} unnamed volumes. Save one volume of label values.")
        yield from by_value(path, layers[0])


def _from_dicom(path: Path, dataset: Dataset, scan: Scan) -> Regions:
    if dataset.get("Modality") not in ("RTSTRUCT", "SEG"):
        raise InputError(f"{path} is no RTSTRUCT or SEG object.")
    frames = {item.get("ReferencedFrameOfReferenceUID") for item in dataset.get("StructureSetROISequence", ())}
    frames = (frames | {dataset.get("FrameOfReferenceUID")}) - {None, ""}
    own = scan.dicom_files and dicom.read_dataset(scan.dicom_files[0], pixels=False).get("FrameOfReferenceUID")
    if own and frames and own not in frames:
        raise InputError(f"{path} was drawn on another scan: its frame of reference differs.")
    found = False
    for name, mask in (_from_seg if dataset.Modality == "SEG" else _from_rtstruct)(dataset, scan.grid):
        found = found or bool(mask.any())
        yield name, mask
    if not found:
        raise InputError(f"{path} marks nothing on the scan's slices. Check that it was drawn on this scan.")


def _from_rtstruct(dataset: Dataset, grid: Grid) -> Regions:
    names = {roi.ROINumber: str(roi.ROIName) for roi in dataset.StructureSetROISequence}
    heights = grid.heights_mm
    for roi in dataset.ROIContourSequence:
        planes = defaultdict(list)
        for contour in roi.get("ContourSequence", ()):
            if contour.ContourGeometricType.startswith("CLOSED"):
                text = contour.get_item("ContourData").value  # unparsed: pydicom makes an object per number
                points = np.array(text.strip(b"\0 ").split(b"\\") if isinstance(text, bytes) else text, float)
                planes[round(points[:3] @ grid.normal, 2)].append(points.reshape(-1, 3))
        if not planes:
            continue
        mask = np.zeros(grid.shape, bool)
        # Contours match slices by position, as anonymisers break the references. Nested ones are holes.
        for index, height in enumerate(heights):
            nearest = min(planes, key=lambda plane: abs(plane - height))
            if abs(nearest - height) < min(grid.slabs_mm[index], grid.thickness_mm or np.inf) / 2:
                areas = [fill_polygon(grid.pixels(points, index), grid.size) for points in planes[nearest]]
                # Planning systems may store a contour twice, and the copy is no hole.
                mask[index] = np.logical_xor.reduce(list({area.tobytes(): area for area in areas}.values()))
        yield names[roi.ReferencedROINumber], mask


def _from_seg(dataset: Dataset, grid: Grid) -> Regions:
    pixels = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
    for segment in dataset.SegmentSequence:
        if segment.SegmentNumber == 0:  # a label map's background
            continue
        mask = np.zeros(grid.shape, bool)
        for index, frame in enumerate(pixels):
            owner = dicom.frame_value(dataset, index, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
            if dataset.SegmentationType == "LABELMAP":
                marked = frame == segment.SegmentNumber
            elif owner == segment.SegmentNumber:
                marked = frame > dataset.get("MaximumFractionalValue", 1) / 2
            else:
                continue
            position, orientation, spacing = dicom.frame_plane(dataset, index)
            assert position is not None and orientation is not None and spacing is not None
            thickness = dicom.frame_value(dataset, index, "PixelMeasuresSequence", "SliceThickness") or 1
            step = dicom.frame_value(dataset, index, "PixelMeasuresSequence", "SpacingBetweenSlices") or thickness
            steps = orientation[3:] * spacing[0], orientation[:3] * spacing[1]
            plane = Grid(frame.shape, position[None], *steps, float(min(thickness, step)))
            mask |= resample(marked[None].astype(np.uint8), plane, grid).view(bool)
        yield str(segment.SegmentLabel), mask
