"""One manifest row, read into labelled slices and patches, and cached under a hash of all that it came from."""

import json
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from common.data.duplicates import image_print
from common.errors import InputError, unknown
from common.files import digest
from common.loaders.geometry import Scan, to_hu
from common.loaders.manifests import Manifest, Row
from common.loaders.nifti import value_names
from common.loaders.outlines import Regions, read_regions
from common.loaders.pictures import read_stored
from common.loaders.scans import is_picture, read_picture_scan, read_scan
from common.loaders.tables import canonical, number, whole_number
from common.loaders.volumes import voxel_files
from lungild.data import cache, geneva, healthy, patches
from lungild.lungs import finding
from lungild.lungs.masks import read_lungs, require_hounsfield
from lungild.lungs.names import is_anatomy_name
from lungild.slices import Slice, lung_box, to_grey

PICTURE_COLUMNS = ("spacing_mm", "hu_at_0", "hu_at_255")
MARGIN_MM = 25  # kept around the lungs, as context for the U-Net


@dataclass(frozen=True, eq=False)
class Annotated:
    """Label n, in slices and patches, is `names[n - 1]`."""

    names: list[str]
    notes: list[str]
    slices: list[Slice]  # cropped to the lungs
    contexts: np.ndarray
    labels: np.ndarray
    slice_indices: np.ndarray
    boxes: np.ndarray  # in the whole slice's pixels
    corners: np.ndarray  # of each crop in its whole slice
    prints: np.ndarray
    slice_numbers: np.ndarray  # in the scan, from 1 at the head, as in the viewer; 0 for a lone slice

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        for index, image in enumerate(self.slices):
            arrays |= {f"{name}-{index}": np.asarray(value) for name, value in vars(image).items()}
        return arrays | {"text": np.array(json.dumps([self.names, self.notes]))}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Annotated:
        names, notes = json.loads(str(arrays.pop("text")))
        slices = []
        for index in range(len(arrays["corners"])):
            hu, lung, labels, spacing = (arrays.pop(f"{field.name}-{index}") for field in fields(Slice))
            slices.append(Slice(hu, lung, labels, (float(spacing[0]), float(spacing[1]))))
        return cls(names, notes, slices, **arrays)


def read_row(manifest: Manifest, row: Row, class_names: dict[int, str] | None) -> Annotated:
    if "patch" in row and "image" not in row:
        return _ready_patch(manifest.file(row, "patch"), canonical(row["label"]))
    files, faults = {}, []
    columns = ["image"] if healthy.is_healthy_row(row) else ["image", "labels"]
    for column in [*columns, "lungs"] if row.get("lungs") else columns:
        try:
            files[column] = manifest.file(row, column)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError(" Also, ".join(faults))
    settings = [row.get(column) for column in (*PICTURE_COLUMNS, "series", "slice")]
    key = digest(class_names, settings, list(files), *(part for path in files.values() for part in voxel_files(path)))
    if arrays := cache.load(key):
        return Annotated.from_arrays(arrays)
    annotated = _read(files, row, class_names)
    cache.store(key, annotated.to_arrays())
    return annotated


def scan_of_row(path: Path, row: Row) -> Scan:
    if not is_picture(path):
        return read_scan(path, row.get("series") or None)
    spacing, low, high = (
        number(row.get(column, ""), column, may_be_thousands=column != "spacing_mm") for column in PICTURE_COLUMNS
    )
    return read_picture_scan(path, spacing, low, high)


def _read(files: dict[str, Path], row: Row, class_names: dict[int, str] | None) -> Annotated:
    scan = scan_of_row(files["image"], row)
    require_hounsfield(scan, files["image"])

    if "labels" not in files:
        slices = healthy.healthy_slices(scan, _lung(files, row, scan))
        if not slices:
            raise InputError(
                f"{files['image']} is listed as healthy, but no clear lung was found in it. "
                "Give a mask in the lungs column, or remove the row."
            )
        return _cut([healthy.HEALTHY], [], slices)

    names, labels, notes = _painted(files["labels"], _regions(files["labels"], row, scan), scan, class_names)
    if not names and not geneva.is_annotation(files["labels"]):  # Geneva has a mask for every slice
        raise InputError(
            f"{files['labels']} is empty: it marks no pattern. For a healthy scan, write healthy in the labels column. "
            f"{' '.join(notes)}".strip()
        )
    lung = _lung(files, row, scan) if names or "lungs" in files else labels > 0
    labels *= lung
    if names and not labels.any():
        source = f"the lung mask {files['lungs']}" if "lungs" in files else "the lungs found; give a `lungs` mask"
        raise InputError(f"all of {files['labels']} lies outside {source}.")
    marked = np.flatnonzero(labels.any(axis=(1, 2)))
    slices = [Slice(scan.hu[i], lung[i], labels[i], scan.grid.spacing_mm) for i in marked]
    return _cut(names, notes, slices, len(scan.hu) - marked if len(scan.hu) > 1 else None)


def _regions(path: Path, row: Row, scan: Scan) -> Regions:
    if geneva.is_annotation(path):
        return geneva.read_regions(path, scan, whole_number(row.get("slice", ""), "slice"))
    return read_regions(path, scan)


def _lung(files: dict[str, Path], row: Row, scan: Scan) -> np.ndarray:
    if "lungs" not in files:
        return finding.segment(scan) > 0
    if geneva.is_annotation(files["lungs"]):
        return sum((mask for _, mask in _regions(files["lungs"], row, scan)), np.zeros(scan.hu.shape)) > 0
    return read_lungs(files["lungs"], scan) > 0


def _painted(
    path: Path, regions: Regions, scan: Scan, class_names: dict[int, str] | None
) -> tuple[list[str], np.ndarray, list[str]]:
    """Class names, a label array and notes. Where regions overlap, the smaller one wins."""
    marked, notes = [], []
    header_names = value_names(path)
    for key, mask in regions:
        if isinstance(key, int) and key not in (class_names or {}):
            key = header_names.get(key, key)
        if isinstance(key, int):
            if class_names is not None and key not in class_names:
                raise InputError(f"{path} holds the label value {key}, which classes.csv does not name. Add it.")
            name = class_names[key] if class_names else f"class_{key}"
        else:
            name = canonical(key)
            if name not in (class_names or {}).values():
                if is_anatomy_name(name):
                    continue
                if class_names:
                    notes.append(f"Left out: {unknown('structure', key, class_names.values())}")
                    continue
        if mask.any():
            marked.append((name, np.flatnonzero(mask)))
    names = sorted({name for name, _ in marked})
    labels = np.zeros(scan.hu.shape, np.uint8)
    for name, voxels in sorted(marked, key=lambda region: -len(region[1])):
        labels.flat[voxels] = names.index(name) + 1
    return names, labels, notes


def _ready_patch(path: Path, name: str) -> Annotated:
    hu = to_hu(read_stored(path))
    if hu.shape != (patches.PATCH_PX,) * 2:
        raise InputError(f"{path} is {hu.shape[1]}×{hu.shape[0]}; a Talisman patch is 32×32.")
    whole = np.ones(hu.shape, np.uint8)
    return _cut([name], [], [Slice(hu, whole.view(bool), whole, (patches.PIXEL_MM,) * 2)])


def _cut(names: list[str], notes: list[str], slices: list[Slice], numbers: np.ndarray | None = None) -> Annotated:
    empty = Slice(np.zeros((1, 1), np.int16), np.zeros((1, 1), bool), np.zeros((1, 1), np.uint8), (1, 1))
    cuts = [patches.cut(image) for image in slices or [empty]]
    contexts, labels, boxes = (np.concatenate(part) for part in zip(*cuts, strict=True))
    indices = np.repeat(np.arange(len(cuts)), [len(cut[1]) for cut in cuts])
    crops, corners, prints = [], [], []
    for image in slices:
        box = lung_box(image.lung, round(MARGIN_MM / image.spacing_mm[0]))
        crops.append(Slice(image.hu[box].copy(), image.lung[box].copy(), image.labels[box].copy(), image.spacing_mm))
        corners.append([box[0].start, box[1].start])
        prints.append(image_print(to_grey(image.hu[lung_box(image.lung, 0)])))
    if numbers is None:
        numbers = np.zeros(len(slices), int)
    return Annotated(
        names, notes, crops, contexts, labels, indices, boxes, np.reshape(corners, (-1, 2)), np.array(prints), numbers
    )
