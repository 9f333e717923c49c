import highdicom
import numpy as np
import pydicom
import pytest

from common.loaders.outlines import read_regions
from common.loaders.scans import read_scan
from lungild.maps.dicom_seg import write_seg
from tests.builders import BIRTH, ct_series, enhanced_ct, item

SECRET_TAGS = """PatientName ReferringPhysicianName PhysiciansOfRecord NameOfPhysiciansReadingStudy ResponsiblePerson
    PatientMotherBirthName OtherPatientNames PatientComments AdditionalPatientHistory Occupation StudyDescription
    AdmittingDiagnosesDescription InstitutionName InstitutionAddress StationName OperatorsName DeviceSerialNumber
    ClinicalTrialSubjectID PositionReferenceIndicator Manufacturer"""
SECRETS = dict.fromkeys(SECRET_TAGS.split(), "Secret") | {"OtherPatientIDsSequence": [item(PatientID="Secret")]}


@pytest.fixture
def labels():
    labels = np.zeros((3, 12, 16), np.uint8)
    labels[0, 2:5, 3:9], labels[1:, 6:11, 10:12] = 1, 2
    return labels


def read_back(path, scan):
    return sum(mask * number for number, (_, mask) in enumerate(read_regions(path, scan), start=1))


@pytest.mark.parametrize("source", ["slices", "prone", "frames", "stacks"])
def test_it_lies_on_its_scan_and_holds_only_what_files_it(tmp_path, labels, source):
    if source == "frames":
        enhanced_ct(tmp_path / "ct/IM0", [(z, -900, {}) for z in (2, 4, 0)], **SECRETS)
    elif source == "stacks":
        frames = [(z, -900, {"StackID": stack}) for stack in "12" for z in (2, 4, 0)]
        enhanced_ct(tmp_path / "ct/IM0", frames, **SECRETS)
    else:
        orientation = [1, 0, 0, 0, -1 if source == "prone" else 1, 0]
        ct_series(tmp_path / "ct", (0, 2, 4), ImageOrientationPatient=orientation, **SECRETS)
    scan = read_scan(tmp_path / "ct", "0:2" if source == "stacks" else None)
    write_seg(tmp_path / "seg.dcm", labels, scan, ["a", "b"])
    assert np.array_equal(read_back(tmp_path / "seg.dcm", scan), labels)
    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    assert (seg.StudyInstanceUID, seg.PatientID, seg.FrameOfReferenceUID) == ("1.2.3", "hospital-4711", "1.2.3.9")
    assert not any(secret in (tmp_path / "seg.dcm").read_bytes() for secret in (b"Secret", BIRTH.encode()))
    if source == "stacks":
        for frame in seg.PerFrameFunctionalGroupsSequence:
            number = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber
            assert frame.PlanePositionSequence[0].ImagePositionPatient[2] == {4: 2, 5: 4, 6: 0}[number]


def test_names_codes_and_colours(tmp_path, labels):
    scan = read_scan(ct_series(tmp_path / "ct", (0, 2, 4), SpecificCharacterSet="ISO_IR 100", PatientID="Ö-1"))
    classes = ["ground_glass", "蜂窝", "healthy", "reticulation_ground_glass"]
    write_seg(tmp_path / "seg.dcm", labels, scan, classes, ["#ff0000", "#0080ff", "#000000", "#ffffff"])
    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    segments = [seg.get_segment_description(number) for number in seg.segment_numbers]
    assert seg.PatientID == "Ö-1" and [segment.segment_label for segment in segments] == classes
    kinds = [segment.segmented_property_type for segment in segments]
    assert [(kind.scheme_designator, kind.value) for kind in kinds] == [
        ("DCM", "112120"),
        ("99LUNGILD", "蜂窝"),
        ("SCT", "39607008"),
        ("99LUNGILD", "reticulation_ground_glass"),
    ]
    colour = highdicom.color.CIELabColor.from_dicom_value(segments[1].RecommendedDisplayCIELabValue)
    assert colour.to_rgb() == (0, 128, 255)


def test_a_bare_header_serves_and_no_frame_of_reference_is_invented(tmp_path, labels):
    scan = read_scan(ct_series(tmp_path / "ct", (0, 2, 4), FrameOfReferenceUID=None, SliceThickness=None))
    write_seg(tmp_path / "seg.dcm", labels, scan, ["a", "b"])
    assert "FrameOfReferenceUID" not in {element.keyword for element in pydicom.dcmread(tmp_path / "seg.dcm").iterall()}
    assert np.array_equal(read_back(tmp_path / "seg.dcm", scan), labels)
