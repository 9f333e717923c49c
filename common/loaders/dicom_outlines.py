"""RTSTRUCT and DICOM SEG objects, as named masks on a scan's grid."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from common.errors import InputError
from common.loaders import dicom
from common.loaders.geometry import TOLERANCE_MM, Grid, Scan, resample
from common.loaders.polygons import centres_inside, fill_polygon

Structures = Iterator[tuple[str, np.ndarray]]
THICKEST_SLICE_MM = 5  # planes further apart than this are single annotated slices
_PARALLEL = np.cos(np.radians(0.1))
_MOST_OBLIQUE = np.cos(np.radians(60))


def read_structures(path: Path, scan: Scan) -> Structures:
    dataset = dicom.read_dataset(path)
    if dataset.get("Modality") not in ("RTSTRUCT", "SEG"):
        raise InputError(f"{path} is DICOM, but not an RTSTRUCT or SEG. Give the annotation's file.")
    drawn_on = {roi.get("ReferencedFrameOfReferenceUID") for roi in dataset.get("StructureSetROISequence", ())}
    drawn_on = (drawn_on | {dataset.get("FrameOfReferenceUID")}) - {None, ""}
    if scan.dicom_files and drawn_on:
        scanned_in = dicom.read_dataset(scan.dicom_files[0], pixels=False).get("FrameOfReferenceUID")
        if scanned_in and scanned_in not in drawn_on:
            raise InputError(f"{path} was drawn on another scan: its frame of reference differs.")
    found = False
    for name, mask in (_from_seg if dataset.Modality == "SEG" else _from_rtstruct)(path, dataset, scan.grid):
        found = found or bool(mask.any())
        yield name, mask
    if not found:
        raise InputError(f"{path} marks nothing on the scan's slices. Check that it was drawn on this scan.")


def _reaches_mm(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far below and above it each of the sorted planes holds; 0 for a single annotated slice.

    Three or more planes at an even step of a slice's thickness were drawn on a thicker series, and fill the space
    between them.
    """
    gaps = np.r_[np.nan, np.diff(heights), np.nan]
    repeats = np.isclose(gaps[:-1], gaps[1:], rtol=0.1)
    even = np.r_[False, repeats] | np.r_[repeats, False]
    halves = np.where(even & (gaps <= THICKEST_SLICE_MM + TOLERANCE_MM), gaps / 2, 0)
    below, above = halves[:-1], halves[1:]
    return np.where(below > 0, below, above), np.where(above > 0, above, below)


def _nearest_planes(planes: np.ndarray, heights: np.ndarray, least_reach_mm: float) -> np.ndarray:
    """For each height, the index of the contour plane that holds there, or -1."""
    below, above = _reaches_mm(planes)
    # A height midway between two planes goes to the upper one, whatever the rounding of their positions.
    nudged = heights + 0.02
    nearest = np.searchsorted((planes[:-1] + planes[1:]) / 2, nudged)
    offset = nudged - planes[nearest]
    filled = (offset > -below[nearest]) & (offset < above[nearest]) & (below[nearest] > 0)
    return np.where(filled | (np.abs(heights - planes[nearest]) < least_reach_mm), nearest, -1)


def _from_rtstruct(path: Path, dataset: Dataset, grid: Grid) -> Structures:
    names = {roi.ROINumber: str(roi.ROIName) for roi in dataset.StructureSetROISequence}
    for roi in dataset.ROIContourSequence:
        contours = []
        for contour in roi.get("ContourSequence", ()):
            if contour.ContourGeometricType.startswith("CLOSED"):
                text = contour.get_item("ContourData").value  # unparsed: pydicom makes an object per number
                numbers = text.strip(b"\0 ").split(b"\\") if isinstance(text, bytes) else text
                contours.append(np.array(numbers, float).reshape(-1, 3))
        if contours:
            yield names[roi.ReferencedROINumber], _filled(path, contours, grid)


def _filled(path: Path, contours: list[np.ndarray], grid: Grid) -> np.ndarray:
    """Contours match slices by position, as anonymisers break the references."""

    def lie_across(normal: np.ndarray) -> bool:
        return all(np.ptp(points @ normal) < 0.5 for points in contours)

    parallel = lie_across(grid.normal)
    axes = np.linalg.svd(np.concatenate([points - points.mean(axis=0) for points in contours]), full_matrices=False)[2]
    normal = grid.normal if parallel else axes[-1]
    if not lie_across(normal) or abs(normal @ grid.normal) < _MOST_OBLIQUE:
        raise InputError(
            f"{path} has contours in planes that cross, or that are oblique to the slices by over 60°. "
            "Export it as a label volume."
        )
    planes: dict[float, list[np.ndarray]] = defaultdict(list)
    plane = -np.inf
    for points in sorted(contours, key=lambda points: points.mean(axis=0) @ normal):
        if (height := points.mean(axis=0) @ normal) > plane + 2 * TOLERANCE_MM:
            plane = height
        planes[plane].append(points)
    heights, drawn = np.array(list(planes)), list(planes.values())
    half_thicknesses = np.nan_to_num(np.fmin(grid.slabs_mm, grid.thickness_mm or np.nan), nan=1) / 2

    mask = np.zeros(grid.shape, bool)
    if parallel:
        for index, height in enumerate(grid.heights_mm):
            nearest = int(_nearest_planes(heights, np.array(height), half_thicknesses[index]))
            if nearest >= 0:
                areas = [fill_polygon(grid.pixels(points, index), grid.size) for points in drawn[nearest]]
                mask[index] = _with_holes(areas)
        return mask

    # Each voxel takes its value from the nearest contour plane, straight along that plane's normal.
    rows, columns = np.indices(grid.size)
    rises = rows * (grid.row_step_mm @ normal) + columns * (grid.column_step_mm @ normal)
    for index, origin in enumerate(grid.origins_mm):
        nearest_planes = _nearest_planes(heights, origin @ normal + rises, half_thicknesses[index])
        for number in np.unique(nearest_planes[nearest_planes >= 0]):
            areas = []
            for points in drawn[number]:
                distances = (origin - points) @ grid.normal / (normal @ grid.normal)
                areas.append(centres_inside(grid.pixels(points + distances[:, None] * normal, index), grid.size))
            mask[index] |= _with_holes(areas) & (nearest_planes == number)
    return mask


def _with_holes(areas: list[np.ndarray]) -> np.ndarray:
    """Nested contours are holes. Planning systems may store a contour twice, and the copy is no hole."""
    return np.logical_xor.reduce(list({area.tobytes(): area for area in areas}.values()))


def _from_seg(path: Path, dataset: Dataset, grid: Grid) -> Structures:
    pixels = dicom.stored_frames(path)
    planes = _seg_planes(path, dataset)
    for segment in dataset.SegmentSequence:
        if segment.SegmentNumber == 0:  # a label map's background
            continue
        mask = np.zeros(grid.shape, bool)
        for index, (frame, plane) in enumerate(zip(pixels, planes, strict=True)):
            owner = dicom.frame_value(dataset, index, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
            if dataset.SegmentationType == "LABELMAP":
                marked = frame == segment.SegmentNumber
            elif owner == segment.SegmentNumber:
                marked = frame > dataset.get("MaximumFractionalValue", 1) / 2
            else:
                continue
            near = np.ones(len(mask), bool)
            if abs(plane.normal @ grid.normal) > _PARALLEL:
                near = np.abs(grid.heights_mm - plane.origins_mm[0] @ grid.normal) <= plane.slabs_mm[0] + 1
            if near.any():
                slices = replace(grid, origins_mm=grid.origins_mm[near])
                mask[near] |= resample(marked[None].astype(np.uint8), plane, slices).view(bool)
        yield str(segment.SegmentLabel), mask


def _seg_planes(path: Path, dataset: Dataset) -> list[Grid]:
    """Each frame's grid. Some writers give a negative step between slices, and some give none."""
    planes = []
    for index in range(dicom.frame_count(dataset)):
        position, orientation, spacing = dicom.frame_plane(dataset, index)
        if position is None or orientation is None or spacing is None:
            raise InputError(f"{path} does not say where its frames lie. Export it as a label volume.")
        stated = [
            dicom.frame_value(dataset, index, "PixelMeasuresSequence", keyword)
            for keyword in ("SliceThickness", "SpacingBetweenSlices")
        ]
        thickness = min((abs(float(value)) for value in stated if value), default=None)
        steps = orientation[3:] * spacing[0], orientation[:3] * spacing[1]
        planes.append(Grid((dataset.Rows, dataset.Columns), position[None], *steps, thickness))
    reaches, _ = _reaches_mm(np.unique([plane.heights_mm.round(2) for plane in planes]))
    step = 2 * float(np.median(reaches[reaches > 0])) if reaches.any() else 1
    return [replace(plane, thickness_mm=plane.thickness_mm or step) for plane in planes]
