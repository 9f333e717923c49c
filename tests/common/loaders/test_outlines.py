import json

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

from common.errors import InputError
from common.loaders.outlines import read_regions
from common.loaders.scans import read_scan
from lungild.maps.dicom_seg import write_seg
from tests.builders import ct_series, dicom, item


@pytest.fixture
def scan(tmp_path):
    return read_scan(ct_series(tmp_path / "ct", (0, 2, 4)))


@pytest.fixture
def labels():
    labels = np.zeros((3, 12, 16), np.uint8)
    labels[0, 2:5, 3:9], labels[1:, 6:11, 10:12] = 1, 2
    return labels


def image_of(array):
    image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
    image.SetSpacing((0.7, 0.7, 2))
    return image


def painted(path, scan, values):
    return sum(mask * values[name] for name, mask in read_regions(path, scan))


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "RAI", "SLP"])
def test_a_cropped_volume_in_any_orientation(tmp_path, scan, labels, orientation):
    sitk.WriteImage(sitk.DICOMOrient(image_of(labels)[2:14, 1:, :], orientation), tmp_path / "labels.nii.gz")
    assert np.array_equal(painted(tmp_path / "labels.nii.gz", scan, {1: 1, 2: 2}), labels)


def test_volumes_that_cannot_be_placed_are_refused(tmp_path, scan, labels):
    sitk.WriteImage(sitk.GetImageFromArray(labels), tmp_path / "bare.nii.gz")
    with pytest.raises(InputError, match="no geometry"):
        list(read_regions(tmp_path / "bare.nii.gz", scan))
    elsewhere = image_of(labels)
    elsewhere.SetOrigin((500, 0, 0))
    sitk.WriteImage(elsewhere, tmp_path / "elsewhere.nii.gz")
    with pytest.raises(InputError, match="outside its scan"):
        list(read_regions(tmp_path / "elsewhere.nii.gz", scan))


def test_a_bare_array_follows_its_volume_file(tmp_path, labels):
    stored = sitk.DICOMOrient(image_of(labels), "RAI")
    sitk.WriteImage(stored, tmp_path / "scan.nii.gz")
    sitk.WriteImage(sitk.GetImageFromArray(sitk.GetArrayFromImage(stored)), tmp_path / "bare.nii.gz")
    assert np.array_equal(painted(tmp_path / "bare.nii.gz", read_scan(tmp_path / "scan.nii.gz"), {1: 1, 2: 2}), labels)


def test_slicer_segments_in_layers(tmp_path, scan, labels):
    image = image_of(np.stack([labels == 1, labels == 2], axis=-1).astype(np.uint8))
    for index, name in enumerate(["Ground glass", "Fibrosis"]):
        for key, value in {"Name": name, "Layer": index, "LabelValue": 1}.items():
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    sitk.WriteImage(image, tmp_path / "a.seg.nrrd")
    assert np.array_equal(painted(tmp_path / "a.seg.nrrd", scan, {"Ground glass": 1, "Fibrosis": 2}), labels)


def test_dicom_seg_round_trip(tmp_path, scan, labels):
    write_seg(tmp_path / "seg.dcm", labels, scan, ["a", "b"])
    assert np.array_equal(painted(tmp_path / "seg.dcm", scan, {"a": 1, "b": 2}), labels)
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    assert (seg.StudyInstanceUID, seg.PatientID, seg.PatientName, seg.PatientBirthDate) == (
        "1.2.3",
        "hospital-4711",
        "",
        "",
    )


def test_rtstruct_holes_repeats_and_other_scans(tmp_path, scan):
    def square(low, high):
        points = [(low, low), (high, low), (high, high), (low, high)]
        data = [round(value, 3) for x, y in points for value in (0.7 * x, 0.7 * y, 2.01)]
        return item(ContourGeometricType="CLOSED_PLANAR", ContourData=data)

    tags = {
        "Modality": "RTSTRUCT",
        "StructureSetROISequence": [item(ROINumber=5, ROIName="ring")],
        "ROIContourSequence": [
            item(ReferencedROINumber=5, ContourSequence=[square(0.5, 9.5), square(3.5, 5.5), square(0.5, 9.5)])
        ],
    }
    dicom(tmp_path / "rs.dcm", uid.RTStructureSetStorage, **tags)
    ring = np.zeros((3, 12, 16))
    ring[1, 1:10, 1:10], ring[1, 4:6, 4:6] = 1, 0
    assert np.array_equal(painted(tmp_path / "rs.dcm", scan, {"ring": 1}), ring)
    dicom(tmp_path / "rs.dcm", uid.RTStructureSetStorage, FrameOfReferenceUID="1.9", **tags)
    with pytest.raises(InputError, match="another scan"):
        list(read_regions(tmp_path / "rs.dcm", scan))


def test_labelme(tmp_path):
    scan = read_scan(ct_series(tmp_path / "ct", [0]))
    shapes = [
        {"label": "a", "shape_type": "rectangle", "points": [[9, 5], [3, 2]]},
        {"label": "b", "points": [[10, 6], [12, 6], [12, 11], [10, 11]]},
    ]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes, "imageHeight": 12, "imageWidth": 16}))
    wanted = np.zeros((1, 12, 16))
    wanted[0, 2:5, 3:9], wanted[0, 6:11, 10:12] = 1, 2
    assert np.array_equal(painted(tmp_path / "a.json", scan, {"a": 1, "b": 2}), wanted)
