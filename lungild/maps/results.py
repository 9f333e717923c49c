"""From a scan's lungs and labels to the files of its folder."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common.files import file_name, write_bytes, write_json, write_text
from common.loaders.geometry import Scan
from common.loaders.volumes import write_volume
from lungild.maps import overlays, records, staging, viewer
from lungild.maps.emphysema import emphysema_mask
from lungild.maps.flags import flags_of, thickness_mm
from lungild.maps.mapped import Map
from lungild.maps.quantify import Lobes, quantify
from lungild.maps.records import Record
from lungild.maps.slicer import write_segmentation


@dataclass(frozen=True, eq=False)
class Labelled:
    """The arrays are uint8, on the scan's grid."""

    scan: Scan
    lungs: np.ndarray
    labels: np.ndarray
    classes: Sequence[str]
    lobes: Lobes | None = None
    probabilities: np.ndarray | None = None  # (lung voxel, class), from 0 to 255


def write_results(
    folder: Path, labelled: Labelled, record: Record, previous: Record | None, untouched: Collection[str] = ()
) -> None:
    """Replace the map `previous`. `record` says where this one comes from, and the files `untouched` stay."""
    scan = labelled.scan
    flags = flags_of(scan, labelled.lungs)
    quantities, densities = quantify(
        scan, labelled.lungs, labelled.labels, labelled.classes, labelled.lobes, zones="truncated" not in flags
    )
    cautions = []
    if scan.grid.gapped:
        cautions.append("The slices have gaps between them, so volumes are estimates.")
    if record.corrected:
        cautions.append("This map was corrected by hand.")
    if records.UNLABELLED in labelled.classes:
        cautions.append("Lung that was added by hand has no pattern, and counts as unlabelled.")
    result = Map(
        scan,
        labelled.lungs,
        labelled.labels,
        labelled.classes,
        cautions=[*record.model_cautions, *cautions, *flags.values()],
        name=folder.name,
        quantities=quantities,
        densities=densities,
        emphysema=emphysema_mask(scan, labelled.lungs),
    )
    disposable = records.disposable_files(folder, previous)
    disposable = {name: value for name, value in disposable.items() if name not in untouched}
    with staging.replacing(folder, records.RECORD, disposable) as stage:
        with ThreadPoolExecutor(1) as pool:  # compressing frees the interpreter for the pages
            volumes = pool.submit(_write_volumes, stage, labelled, result, untouched)
            _write_pages(stage, result)
            volumes.result()
        if "dicom_seg" in record.extras and records.SEG not in untouched:
            from lungild.maps.dicom_seg import write_seg

            write_seg(stage / records.SEG, result.labels, scan, result.classes, result.colours)
        findings = {
            "labels": dict(enumerate(labelled.classes, start=1)),
            "lobes": list(labelled.lobes.names) if labelled.lobes else [],
            "quantities": quantities.to_dict("records"),
            "densities": densities.to_dict("records"),
            "cautions": cautions,
            "flags": flags,
            "acquisition": _acquisition(scan),
            "files": dict(sorted((staging.digests(stage) | staging.digests(folder, list(untouched))).items())),
        }
        write_json(stage / records.RECORD, record.model_dump() | findings)


def _acquisition(scan: Scan) -> dict[str, str | float | None]:
    return {"thickness_mm": thickness_mm(scan), "kernel": scan.kernel, "maker": scan.maker, "contrast": scan.contrast}


def _write_volumes(stage: Path, labelled: Labelled, result: Map, untouched: Collection[str]) -> None:
    grid = labelled.scan.grid
    assert result.emphysema is not None
    volumes = {
        records.LABELS: labelled.labels,
        records.LUNGS: labelled.lungs,
        records.EMPHYSEMA: result.emphysema.view(np.uint8),
    }
    if labelled.lobes:
        volumes[records.LOBES] = labelled.lobes.values
    for name, volume in volumes.items():
        if name not in untouched:
            write_volume(stage / name, volume, grid, description=records.DESCRIPTION)
    if records.SLICER not in untouched:
        write_segmentation(stage / records.SLICER, labelled.labels, grid, result.classes, result.colours)
    if labelled.probabilities is not None:
        inside, volume = labelled.lungs > 0, np.zeros_like(labelled.labels)
        for index, name in enumerate(labelled.classes):
            volume[inside] = labelled.probabilities[:, index]
            write_volume(stage / f"probability-{index + 1}-{file_name(name)}.nii.gz", volume, grid, 1 / 255)


def _write_pages(stage: Path, result: Map) -> None:
    write_bytes(stage / records.PICTURE, overlays.picture(result))
    write_text(stage / records.VIEWER, viewer.page(result))
    for view, jpeg in overlays.thumbnails(result).items():
        write_bytes(stage / records.THUMBNAILS[view], jpeg)
