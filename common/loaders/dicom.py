"""Single DICOM files: headers, frames and pixels."""

import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, cast

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset

from common.errors import InputError, reading
from common.loaders.archives import File
from common.loaders.limits import require_volume_within

# pydicom's warnings quote header values, which may identify the patient.
warnings.filterwarnings("ignore", module="pydicom")


def reading_file(path: File, kind: str = "DICOM") -> AbstractContextManager[None]:
    """`reading`, also for a file in an archive, which has all that it asks of a path."""
    return reading(cast(Path, path), kind)


def is_dicom(path: File) -> bool:
    """By content, as exports often have no suffix. Some lack the preamble and start at group 2 or 8."""
    with reading_file(path, "image"), path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def read_dataset(path: File, *, pixels: bool = True) -> Dataset:
    with reading_file(path):
        if isinstance(path, Path):
            dataset = pydicom.dcmread(path, force=True, defer_size="16 KB", stop_before_pixels=not pixels)
        else:
            with path.open("rb") as member:
                dataset = pydicom.dcmread(member, force=True, stop_before_pixels=not pixels)
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit = dataset.original_encoding[0]
            dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        require_volume_within(path, frame_count(dataset), dataset.get("Rows") or 0, dataset.get("Columns") or 0)
    return dataset


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def frame_value(dataset: Dataset, frame: int, group: str, keyword: str) -> Any:
    """An attribute from the frame's functional group, the shared one, or the top level. None if absent."""
    for sequence, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        items = dataset.get(sequence)
        if items and (macro := items[index].get(group)) and keyword in macro[0]:
            return macro[0].get(keyword)
    return dataset.get(keyword)


def frame_vector(dataset: Dataset, frame: int, group: str, keyword: str) -> np.ndarray | None:
    value = frame_value(dataset, frame, group, keyword)
    return np.array(value, dtype=float) if value else None


def frame_plane(dataset: Dataset, frame: int) -> tuple[np.ndarray | None, ...]:
    """Position, orientation and pixel spacing (between rows, between columns)."""
    return (
        frame_vector(dataset, frame, "PlanePositionSequence", "ImagePositionPatient"),
        frame_vector(dataset, frame, "PlaneOrientationSequence", "ImageOrientationPatient"),
        frame_vector(dataset, frame, "PixelMeasuresSequence", "PixelSpacing"),
    )


def stored_frames(path: File) -> np.ndarray:
    """Stored values of a greyscale file, as (frame, row, column)."""
    dataset = read_dataset(path)
    with reading_file(path):
        syntax = dataset.file_meta.TransferSyntaxUID
        if syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8:
            # pydicom withholds these from GDCM, which decodes any JPEG by the stream's header.
            dataset.file_meta.TransferSyntaxUID = uid.JPEGLossless
        try:
            pixels = dataset.pixel_array
        except RuntimeError as error:  # no decoder has this syntax, or each one failed
            raise InputError(
                f"{path} is stored as {syntax.name}, which could not be decoded. Export it again, uncompressed."
            ) from error
        return pixels.reshape(frame_count(dataset), dataset.Rows, dataset.Columns)
