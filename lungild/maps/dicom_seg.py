"""A map as a DICOM segmentation. Alone among the outputs, it keeps the tags that tie it to its study."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import highdicom
import numpy as np
from PIL import ImageColor
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from common.errors import InputError
from common.files import atomic
from common.loaders import dicom
from common.loaders.archives import File
from common.loaders.geometry import Scan, as_stored
from common.report import style

# All that is taken from the scan's headers. A PACS files an object by patient id and study.
STUDY_TAGS = ("PatientID", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime")
REFERENCE_TAGS = (
    "IssuerOfPatientID",
    "StudyInstanceUID",
    "SeriesInstanceUID",
    "SOPClassUID",
    "SOPInstanceUID",
    "FrameOfReferenceUID",
    "Rows",
    "Columns",
    "LossyImageCompression",
)
GEOMETRY_TAGS = {
    "PlanePositionSequence": ("ImagePositionPatient",),
    "PlaneOrientationSequence": ("ImageOrientationPatient",),
    "PixelMeasuresSequence": ("PixelSpacing",),
}
PRIVATE_SCHEME = "99LUNGILD"
PATTERN_CODES = {
    "healthy": codes.SCT.Lung,
    "ground_glass": codes.DCM.GroundGlassOpacity,
    "micronodules": codes.DCM.Micronodule,
    "macronodules": codes.SCT.Nodule,
    "reticulation": codes.DCM.ReticularPattern,
    "honeycombing": codes.DCM.HoneycombPattern,
    "fibrosis": codes.SCT.Fibrosis,
    "cysts": codes.SCT.Cyst,
    "air_trapping": codes.SCT.AirTrapping,
}


def write_seg(
    path: Path, labels: np.ndarray, scan: Scan, classes: Sequence[str], colours: Sequence[str] | None = None
) -> None:
    """`labels` are on the scan's grid, with 1 for the first class. `colours` are `#rrggbb`, one for each class."""
    if not scan.dicom_files:
        raise InputError("a DICOM SEG needs a DICOM scan. Leave out --dicom-seg.")
    if len(set(scan.dicom_files)) > 1 and any(scan.dicom_frames):
        raise InputError("a DICOM SEG cannot refer to several multi-frame files. Leave out --dicom-seg.")
    stored, _ = as_stored(labels, scan.grid)
    order = int(scan.grid.turn[0, 1])
    frames = scan.dicom_frames[::order]
    files = list(dict.fromkeys(scan.dicom_files[::order]))
    thickness_mm = round(scan.grid.thickness_mm or float(np.nan_to_num(scan.grid.slabs_mm.min(), nan=1)), 4)
    sources = [_allowed_tags(file, frames if len(files) == 1 else [0], thickness_mm) for file in files]

    # highdicom needs a frame of reference. Where the scan has none, a stand-in is given and then taken out.
    stated = {source.get("FrameOfReferenceUID") for source in sources} - {None}
    frame_of_reference = next(iter(stated)) if len(stated) == 1 else highdicom.UID()
    for source in sources:
        source.FrameOfReferenceUID = frame_of_reference

    release = version("lungild-breastus")
    colours = colours or [style.colour(index) for index in range(len(classes))]
    segments = [
        _segment(number, name, colour, release)
        for number, (name, colour) in enumerate(zip(classes, colours, strict=True), start=1)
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
            specific_character_set="ISO_IR 192",  # UTF-8
            coding_schemes=[highdicom.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_SCHEME, "lungild classes")],
        )
    except (AttributeError, ValueError) as error:
        raise InputError("the scan's headers lack what a DICOM SEG needs. Leave out --dicom-seg.") from error
    if "NumberOfFrames" in sources[0]:  # highdicom was shown only the scan's frames, in the order of its slices
        for element in seg.iterall():
            if element.keyword == "ReferencedFrameNumber":
                element.value = frames[element.value - 1] + 1
    if frame_of_reference not in stated:
        del seg.FrameOfReferenceUID, seg.PositionReferenceIndicator
    with atomic(path) as partial:
        seg.save_as(partial)


def _segment(number: int, name: str, colour: str, release: str) -> highdicom.seg.SegmentDescription:
    label = name.replace("\\", "/").encode()[:64].decode(errors="ignore")  # a backslash would part it in two
    return highdicom.seg.SegmentDescription(
        number,
        label,
        codes.SCT.AnatomicalStructure if name == "healthy" else codes.SCT.MorphologicallyAbnormalStructure,
        PATTERN_CODES.get(name) or Code(label, PRIVATE_SCHEME, label.replace("_", " ")),
        "AUTOMATIC",
        highdicom.AlgorithmIdentificationSequence("lungild", codes.cid7162.ArtificialIntelligence, release),
        anatomic_regions=[codes.SCT.Lung],
        display_color=highdicom.color.CIELabColor.from_rgb(*ImageColor.getrgb(colour)[:3]),
    )


def _allowed_tags(file: File, frames: Sequence[int], thickness_mm: float) -> Dataset:
    """A source image's header, rebuilt from the listed tags, so that highdicom finds nothing else to copy."""
    header = dicom.read_dataset(file, pixels=False)
    source = _dataset({keyword: header.get(keyword) for keyword in REFERENCE_TAGS})
    source.file_meta = FileMetaDataset()
    source.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    for keyword in STUDY_TAGS:
        setattr(source, keyword, header.get(keyword) or "")
    source.PatientName = source.PatientBirthDate = ""  # required, but they may be empty
    source.Modality = "CT"

    def geometry(frame: int, group: str) -> Dataset:
        values = {keyword: dicom.frame_value(header, frame, group, keyword) for keyword in GEOMETRY_TAGS[group]}
        if group == "PixelMeasuresSequence":
            values["SliceThickness"] = thickness_mm  # which a scan may leave out, but a SEG may not
        return _dataset(values)

    if "PerFrameFunctionalGroupsSequence" in header:
        shared = {
            group: [geometry(frames[0], group)] for group in ("PlaneOrientationSequence", "PixelMeasuresSequence")
        }
        source.SharedFunctionalGroupsSequence = [_dataset(shared)]
        source.PerFrameFunctionalGroupsSequence = [
            _dataset({"PlanePositionSequence": [geometry(frame, "PlanePositionSequence")]}) for frame in frames
        ]
        source.NumberOfFrames = len(frames)
    else:
        for group in GEOMETRY_TAGS:
            source.update(geometry(0, group))
    return source


def _dataset(values: Mapping[str, object]) -> Dataset:
    dataset = Dataset()
    for keyword, value in values.items():
        if value:
            setattr(dataset, keyword, value)
    return dataset
