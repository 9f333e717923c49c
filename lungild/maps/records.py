"""A scan's folder: the names of its files, and the record that says what they are."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints, ValidationError

from common.errors import InputError
from common.files import read_json
from common.loaders.volumes import read_description
from lungild.maps import staging

RECORD = "map.json"
LABELS, LUNGS, SLICER = "labels.nii.gz", "lungs.nii.gz", "labels.seg.nrrd"
LOBES, EMPHYSEMA, SEG = "lobes.nii.gz", "emphysema.nii.gz", "seg.dcm"
PICTURE, VIEWER = "overlay.png", "viewer.html"
THUMBNAILS = {"coronal": "coronal.jpg", "axial": "axial.jpg"}
PROBABILITIES = "probability-*.nii.gz"
EDITABLE = (LABELS, LUNGS, SLICER)
OUTPUTS = (RECORD, *EDITABLE, LOBES, EMPHYSEMA, SEG, PICTURE, VIEWER, *THUMBNAILS.values(), PROBABILITIES)
DESCRIPTION = "lungild map"  # in the header of its NIfTI files
UNLABELLED = "unlabelled"  # the class of lung that was added by hand and given no pattern

FileName = Annotated[str, StringConstraints(pattern=r"^(changes/)?[^/\\.][^/\\]*$")]


class Source(BaseModel):
    """Tells a scan from others, and lets it be found again, without naming a folder."""

    content: str  # the digest of its files
    place: str  # the digest of its path
    route: list[str]  # a short digest of each part of its path
    settings: dict[str, str]  # its series, or a picture's spacing and window


class Record(BaseModel):
    """`map.json`. Release 0.2.0 wrote only the fields without a default."""

    key: str  # the digest of all that the model's labels depend on
    extras: list[str]
    model: str
    step: int
    labels: dict[int, str]
    synthetic: bool
    quantities: list[dict[str, Any]]
    densities: list[dict[str, Any]]
    source: Source | None = None
    lungs_from: str = ""  # the digest of the mask that was given, or of the segmenter's weights
    lobes: list[str] = []  # the names of the values in `lobes.nii.gz`, from 1
    model_cautions: list[str] = []
    cautions: list[str] = []  # about this scan
    flags: dict[str, str] = {}  # each with its reason
    acquisition: dict[str, str | float | None] = {}
    columns: dict[str, str] = {}  # the manifest's patient and kept columns
    row: int = 0  # in the manifest
    files: dict[FileName, str] = {}  # their digests
    corrected: list[str] = []  # the files that hold corrections by hand

    @property
    def classes(self) -> list[str]:
        return list(self.labels.values())


def read_record(folder: Path) -> Record | None:
    """None where it is missing, damaged or another program's."""
    try:
        record = Record.model_validate(read_json(folder / RECORD))
    except InputError, ValidationError:
        return None
    wanted = ((record.quantities, {"region", "class", "ml", "percent", "estimate"}), (record.densities, {"region"}))
    return record if all(rows and all(keys <= row.keys() for row in rows) for rows, keys in wanted) else None


def read_records(out: Path) -> dict[str, Record]:
    """By the scan's name."""
    records = {path.parent.name: read_record(path.parent) for path in sorted(out.glob(f"[!.]*/{RECORD}"))}
    return {name: record for name, record in records.items() if record}


def is_map(folder: Path) -> bool:
    if (folder / RECORD).exists():
        return read_record(folder) is not None
    return read_description(folder / LABELS) == DESCRIPTION


def lost_files(folder: Path, record: Record) -> list[str]:
    expected = list(record.files)
    if not record.source:
        expected = [LABELS, LUNGS, PICTURE, VIEWER]
        if "dicom_seg" in record.extras:
            expected.append(SEG)
        if "probabilities" in record.extras and len(list(folder.glob(PROBABILITIES))) < len(record.labels):
            expected.append(PROBABILITIES)
    return [name for name in expected if not (folder / name).is_file()]


def edited_files(folder: Path, record: Record) -> list[str]:
    """Those that changed since the record was written. 0.2.0 stored no digests, so there their times must tell."""
    present = staging.digests(folder, list(EDITABLE))
    if record.source:
        return [name for name in present if present[name] != record.files.get(name)]
    return [name for name in present if (folder / name).stat().st_mtime > (folder / RECORD).stat().st_mtime]


def disposable_files(folder: Path, record: Record | None) -> dict[str, str]:
    """The digests of the files that hold nobody's work."""
    if record is None:
        return {}
    if record.source:
        untouched = {name: value for name, value in record.files.items() if name not in record.corrected}
        return untouched | staging.digests(folder, [RECORD])
    names = [RECORD, PICTURE, VIEWER]
    if "dicom_seg" in record.extras:
        names.append(SEG)
    return staging.digests(folder, names + [path.name for path in folder.glob(PROBABILITIES)])
