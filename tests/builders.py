"""Files such as scanners and people write."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

AXIAL = (1, 0, 0, 0, 1, 0)
NAME, BIRTH = "Quixote^Dulcinea", "19470929"
BIN = Path(sys.executable).parent


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def dicom(path, kind, pixels=None, colours="MONOCHROME2", **tags):
    """A tag given as None is left out."""
    common = {
        "SOPClassUID": kind,
        "SOPInstanceUID": uid.generate_uid(),
        "PatientName": NAME,
        "PatientBirthDate": BIRTH,
        "PatientID": "hospital-4711",
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.2",
        "FrameOfReferenceUID": "1.2.3.9",
    }
    dataset = item(**{key: value for key, value in (common | tags).items() if value is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if pixels is not None:
        dataset.set_pixel_data(pixels, colours, 8 * pixels.itemsize)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return dataset


def ct_slice(path, z, hu=None, slope=1, intercept=-1024, **tags):
    """By default every pixel is -900 + z, so that order shows in the values."""
    hu = np.full((12, 16), -900 + z) if hu is None else hu
    defaults = {
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "SeriesNumber": 2,
        "ImagePositionPatient": [0, 0, z],
        "ImageOrientationPatient": list(AXIAL),
        "PixelSpacing": [0.7, 0.7],
        "SliceThickness": 1,
        "RescaleSlope": slope,
        "RescaleIntercept": intercept,
    }
    return dicom(path, uid.CTImageStorage, ((hu - intercept) / slope).astype(np.uint16), **defaults | tags)


def ct_series(folder, heights=(0, 1, 2, 3), **tags):
    for index, z in enumerate(heights):
        ct_slice(folder / f"IM{index}", z, **tags)
    return folder


def enhanced_ct(path, frames, **tags):
    """A multi-frame file from (z, HU, frame content tags) for each frame."""
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=list(AXIAL))],
        PixelMeasuresSequence=[item(PixelSpacing=[0.7, 0.7], SliceThickness=2)],
        PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1024)],
    )
    groups = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])], FrameContentSequence=[item(**content)])
        for z, _, content in frames
    ]
    pixels = np.array([np.full((12, 16), hu + 1024) for _, hu, _ in frames], np.uint16)
    tags |= {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": groups}
    dicom(path, uid.EnhancedCTImageStorage, pixels, **tags)
    return path


def latin1(folder, name):
    """A path whose name is not UTF-8, as an old Windows share gives."""
    return folder / os.fsdecode(name.encode("latin-1"))


def scan_as_dicom(folder, scan):
    for index, (hu, origin) in enumerate(zip(scan.hu, scan.grid.origins_mm.round(3).tolist(), strict=True)):
        spacing = [round(step, 5) for step in scan.grid.spacing_mm]
        ct_slice(folder / f"IM{index}", 0, hu, ImagePositionPatient=origin, PixelSpacing=spacing)
    return folder


def manifest_of(data):
    """A phantom set's manifest with absolute paths, to change and save elsewhere."""
    table = pd.read_csv(data / "manifest.csv", dtype=str)
    for column in {"image", "mask", "labels", "lungs"} & set(table):
        table[column] = str(data) + "/" + table[column]
    return table


def saved(table, folder, classes_from=None):
    folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(folder / "manifest.csv", index=False)
    if classes_from:
        (folder / "classes.csv").write_bytes((classes_from / "classes.csv").read_bytes())
    return folder


def sets(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())
