import base64
import json

import cv2
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid
from skimage.measure import points_in_poly

from common.errors import InputError
from common.loaders.outlines import read_regions
from common.loaders.polygons import centres_inside, read_labelme
from common.loaders.scans import read_scan
from tests.builders import AXIAL, ct_series, dicom, item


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
    with pytest.raises(InputError, match="stores no position"):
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


def test_labelme_mask_shapes_also_over_the_edge(tmp_path):
    encoded = base64.b64encode(cv2.imencode(".png", np.tri(4, 5, dtype=np.uint8))[1]).decode()
    shape = {"label": "a", "shape_type": "mask", "points": [[13, 2], [17, 5]], "mask": encoded}
    (tmp_path / "a.json").write_text(json.dumps({"shapes": [shape]}))
    wanted = np.zeros((12, 16), bool)
    wanted[2:6, 13:] = np.tri(4, 3)
    assert np.array_equal(read_labelme(tmp_path / "a.json", (12, 16))["a"], wanted)


def test_centres_inside_agrees_with_a_point_by_point_test():
    rng = np.random.default_rng(0)
    centres = np.indices((12, 16))[::-1].reshape(2, -1).T
    for corners in range(3, 40):
        points = rng.uniform(-5, 20, (corners, 2))
        assert np.array_equal(centres_inside(points, (12, 16)).ravel(), points_in_poly(centres, points))


def rtstruct(path, contours):
    items = [item(ContourGeometricType="CLOSED_PLANAR", ContourData=np.round(c, 3).ravel().tolist()) for c in contours]
    dicom(
        path,
        uid.RTStructureSetStorage,
        Modality="RTSTRUCT",
        StructureSetROISequence=[item(ROINumber=1, ROIName="a")],
        ROIContourSequence=[item(ReferencedROINumber=1, ContourSequence=items)],
    )
    return path


@pytest.fixture(scope="module")
def thin_scan(tmp_path_factory):
    return read_scan(ct_series(tmp_path_factory.mktemp("thin"), range(24)))


@pytest.mark.parametrize(
    ("drawn", "filled"),
    [
        ((3, 6, 9, 12), range(2, 14)),
        ((4, 6, 8), range(3, 9)),
        ((2.5, 5, 7.5, 10), range(2, 12)),
        ((2, 5, 8, 16, 19, 22), [*range(1, 10), *range(15, 24)]),
        ((2, 12, 22), (2, 12, 22)),
        ((3, 6), (3, 6)),
        ((3, 4, 5, 7, 11), (3, 4, 5, 7, 11)),
    ],
)
def test_contours_from_a_thicker_series_fill_it_and_single_slices_stay_single(tmp_path, thin_scan, drawn, filled):
    path = rtstruct(tmp_path / "rs.dcm", [[(1, 1, z), (6, 1, z), (6, 6, z), (1, 6, z)] for z in drawn])
    assert np.flatnonzero(painted(path, thin_scan, {"a": 1}).any(axis=(1, 2))).tolist() == list(filled)


@pytest.mark.parametrize("degrees", [12, -35, 80])
def test_oblique_contours_give_the_cylinder_that_they_outline(tmp_path, thin_scan, degrees):
    centre, angle = np.array([5.2, 3.9, 11.3]), np.radians(degrees)
    across, axis = np.array([0, np.cos(angle), np.sin(angle)]), np.array([0, -np.sin(angle), np.cos(angle)])
    around = np.linspace(0, 2 * np.pi, 200, endpoint=False)[:, None]
    circle = 3 * (np.cos(around) * [1, 0, 0] + np.sin(around) * across)
    path = rtstruct(tmp_path / "rs.dcm", [centre + circle + step * axis for step in (-3, -1, 1, 3)])
    if degrees > 60:
        with pytest.raises(InputError, match="oblique"):
            painted(path, thin_scan, {"a": 1})
        return
    offsets = np.moveaxis(np.indices(thin_scan.hu.shape)[::-1], 0, -1) * (0.7, 0.7, 1) - centre
    depth_mm = np.minimum(3 - np.hypot(offsets[..., 0], offsets @ across), 4 - np.abs(offsets @ axis))
    marked = painted(path, thin_scan, {"a": 1})
    assert marked[depth_mm > 0.03].all() and not marked[depth_mm < -0.03].any()


@pytest.mark.parametrize("measures", [{"SliceThickness": 3, "SpacingBetweenSlices": -3}, {}])
def test_a_seg_whose_step_is_negative_or_missing(tmp_path, thin_scan, measures):
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=list(AXIAL))],
        PixelMeasuresSequence=[item(PixelSpacing=[0.7, 0.7], **measures)],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=1)],
    )
    frames = [item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])]) for z in (9, 6, 3)]
    dicom(
        tmp_path / "seg.dcm",
        uid.SegmentationStorage,
        np.ones((3, 12, 16), np.uint8),
        Modality="SEG",
        SegmentationType="BINARY",
        SegmentSequence=[item(SegmentNumber=1, SegmentLabel="a")],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )
    marked = painted(tmp_path / "seg.dcm", thin_scan, {"a": 1})
    assert np.flatnonzero(marked.all(axis=(1, 2))).tolist() == list(range(2, 11))


def save_nifti(path, array, qform_y=0, sform_y=0, dtype=None):
    image = nibabel.Nifti1Image(array.T, None, dtype=dtype)
    for set_form, y, code in ((image.set_qform, qform_y, "scanner"), (image.set_sform, sform_y, "aligned")):
        set_form(nibabel.affines.from_matvec(np.diag([-0.7, -0.7, 2]), [0, y, 0]), code)
    nibabel.save(image, path)
    return path


def test_scaled_labels_are_rounded_and_blended_ones_are_refused(tmp_path, scan, labels):
    for dtype in (np.int16, np.uint8):
        path = save_nifti(tmp_path / "scaled.nii", labels.astype(float), dtype=dtype)
        assert (nibabel.load(path).get_fdata() % 1).any()
        assert np.array_equal(painted(path, scan, {1: 1, 2: 2}), labels)
    with pytest.raises(InputError, match="blended"):
        painted(save_nifti(tmp_path / "blended.nii", labels * 0.75), scan, {})


def test_labels_follow_either_placement_of_a_scan_whose_qform_and_sform_differ(tmp_path, labels):
    scan = read_scan(save_nifti(tmp_path / "ct.nii", labels.astype(np.int16), 0, 2.1))
    assert np.allclose(scan.grid.origins_mm[0], sitk.ReadImage(tmp_path / "ct.nii").GetOrigin())
    for forms in ((0, 0), (2.1, 2.1), (0, 2.1)):
        assert np.array_equal(painted(save_nifti(tmp_path / "a.nii", labels, *forms), scan, {1: 1, 2: 2}), labels)
    with pytest.raises(InputError, match="qform and sform"):
        painted(save_nifti(tmp_path / "cropped.nii", labels[:2]), scan, {})


def test_labels_mostly_off_the_scan_are_refused_unless_the_scan_is_a_part_of_theirs(tmp_path, scan):
    tall = image_of(np.ones((20, 12, 16), np.uint8))
    sitk.WriteImage(tall, tmp_path / "whole.nrrd")
    assert painted(tmp_path / "whole.nrrd", scan, {1: 1}).all()
    tall.SetOrigin((0, 0, 4))
    sitk.WriteImage(tall, tmp_path / "shifted.nrrd")
    with pytest.raises(InputError, match="outside its scan"):
        painted(tmp_path / "shifted.nrrd", scan, {1: 1})
