"""A map as a DICOM segmentation. Alone among the outputs, it keeps the tags that tie it to its study."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import highdicom
import numpy as np
from pydicom.sr.codedict import codes

from common.errors import InputError
from common.files import atomic
from common.loaders import dicom
from common.loaders.geometry import Scan, as_stored

# DICOM requires these but lets them be empty, and anonymisers often drop them.
_MAY_BE_EMPTY = (
    "PatientID",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)


def write_seg(path: Path, labels: np.ndarray, scan: Scan, classes: Sequence[str]) -> None:
    if not scan.dicom_files:
        raise InputError("a DICOM SEG needs a DICOM scan. Leave out --dicom-seg.")
    stored, grid = as_stored(labels, scan.grid)
    files = scan.dicom_files[:: int(scan.grid.turn[0, 1])]
    sources = [dicom.read_dataset(file, pixels=False) for file in dict.fromkeys(files)]
    for source in sources:
        # A PACS files it by patient id and study UID, so it needs neither name nor birth date.
        source.PatientName = source.PatientBirthDate = ""
        for keyword in _MAY_BE_EMPTY:
            source.setdefault(keyword, "")
        source.setdefault(
            "FrameOfReferenceUID", highdicom.UID() if source is sources[0] else sources[0].FrameOfReferenceUID
        )
    if len(sources) < len(files):  # one multi-frame file, whose frames come in any order
        own = sources[0]
        heights = [dicom.frame_plane(own, frame)[0] @ grid.normal for frame in range(dicom.frame_count(own))]
        stored = stored[np.abs(np.subtract.outer(heights, grid.heights_mm)).argmin(axis=1)]

    release = version("lungild-breastus")
    algorithm = highdicom.AlgorithmIdentificationSequence("lungild", codes.cid7162.ArtificialIntelligence, release)
    segments = [
        highdicom.seg.SegmentDescription(number, name[:64], codes.SCT.Tissue, codes.SCT.Lung, "AUTOMATIC", algorithm)
        for number, name in enumerate(classes, start=1)
    ]
    try:
        seg = highdicom.seg.Segmentation(
            sources,
            stored,
            "BINARY",
            segments,
            series_instance_uid=highdicom.UID(),
            series_number=900,
            sop_instance_uid=highdicom.UID(),
            instance_number=1,
            manufacturer="lungild",
            manufacturer_model_name="lungild",
            software_versions=release,
            device_serial_number="0",
            series_description="Lung patterns, for research",
        )
    except (AttributeError, ValueError) as error:
        raise InputError("the scan's headers lack what a DICOM SEG needs. Leave out --dicom-seg.") from error
    for keyword in (
        "OtherPatientNames",
        "PatientBirthName",
        "PatientBirthTime",
        "PatientMotherBirthName",
        "PatientAddress",
    ):
        seg.pop(keyword, None)
    with atomic(path) as partial:
        seg.save_as(partial)
