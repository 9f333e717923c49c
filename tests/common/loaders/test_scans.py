import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

from common.errors import InputError
from common.loaders.dicom import stored_frames
from common.loaders.scans import describe, read_scan
from common.loaders.volumes import write_volume
from tests.builders import AXIAL, BIRTH, NAME, ct_series, ct_slice, dicom, enhanced_ct, item, latin1

TILTED = [1, 0, 0, 0, 0.939693, -0.34202]


def reading(path, series=None):
    facts = describe(read_scan(path, series))
    return facts["positions_mm"], facts["median_hu"]


def expected(heights):
    return list(heights), [-900 + z for z in heights]


@pytest.mark.parametrize(
    ("heights", "tags"),
    [
        ((3, 0, 11, 1, 10, 2), {}),
        ((0, 1, 2, 3, 20), {}),
        ((0, 10, 20), {"ImageOrientationPatient": TILTED}),
        ((0, 1, 1, 2), {}),
        ((0, 1, 2), {"colours": "MONOCHROME1"}),
        ((5,), {}),
    ],
)
def test_slices_keep_their_true_positions(tmp_path, heights, tags):
    assert reading(ct_series(tmp_path, heights, **tags)) == expected(sorted(set(heights)))


def test_the_series_is_found_among_all_else(tmp_path):
    ct_series(tmp_path / "ST0/SE0")
    ct_slice(tmp_path / "ST0/SE0/IM9", 7, ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    ct_slice(tmp_path / "ST0/SE1/IM0", 8, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], SeriesInstanceUID="1.5")
    ct_slice(tmp_path / "ST0/SE2/IM0", 9, SeriesInstanceUID="1.6")
    dicom(tmp_path / "dose.dcm", uid.SecondaryCaptureImageStorage, np.zeros((4, 4), np.uint8), Modality="CT")
    dicom(tmp_path / "report.dcm", uid.XRayRadiationDoseSRStorage, Modality="SR")
    for litter in ("Thumbs.db", ".DS_Store", "ST0/SE0/._IM0", "README.txt"):
        (tmp_path / litter).write_bytes(b"litter")
    assert reading(tmp_path) == expected(range(4))


def test_several_series_are_listed_without_identity_and_one_can_be_chosen(tmp_path):
    ct_series(tmp_path / "a")
    ct_series(tmp_path / "b", (5, 6), SeriesInstanceUID="1.7", SeriesNumber=4, SeriesDescription=NAME)
    with pytest.raises(InputError, match=r"(?s)--series.*2: 4 slices.*4: 2 slices") as refusal:
        read_scan(tmp_path)
    assert NAME not in str(refusal.value)
    assert reading(tmp_path, "4") == expected((5, 6))


def test_acquisitions_are_separate_only_where_they_overlap(tmp_path):
    for z in range(3):
        ct_slice(tmp_path / f"steps/IM{z}", z, AcquisitionNumber=z + 1)
        for number in (1, 2):
            ct_slice(tmp_path / f"twice/IM{number}{z}", z, np.full((4, 4), number), AcquisitionNumber=number)
    assert reading(tmp_path / "steps") == expected(range(3))
    with pytest.raises(InputError, match="acquisition"):
        read_scan(tmp_path / "twice")
    assert reading(tmp_path / "twice", "2:2")[1] == [2, 2, 2]


def test_rescale_per_slice_and_padding(tmp_path):
    hu = np.full((12, 16), -900)
    ct_slice(tmp_path / "IM0", 0, hu, slope=2, intercept=-1000)
    hu[0] = 63536 - 1024
    ct_slice(tmp_path / "IM1", 1, hu)
    scan = read_scan(tmp_path)
    assert np.unique(scan.hu[:, 1:]).tolist() == [-900]
    assert (scan.hu[1, 0] == -1024).all()


def test_a_prone_patient_is_turned_upright(tmp_path):
    hu = np.arange(12 * 16).reshape(12, 16)
    for z in range(2):
        position = [15 * 0.7, 11 * 0.7, z]
        ct_slice(
            tmp_path / f"IM{z}",
            z,
            hu[::-1, ::-1],
            ImageOrientationPatient=[-1, 0, 0, 0, -1, 0],
            ImagePositionPatient=position,
        )
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.hu[0], hu)
    assert np.allclose(scan.grid.origins_mm, [[0, 0, 0], [0, 0, 1]])


def test_enhanced_frames_are_sorted_and_rescaled_one_by_one(tmp_path):
    heights = (10, 0, 15, 5)
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=list(AXIAL))],
        PixelMeasuresSequence=[item(PixelSpacing=[0.6, 0.7])],
    )
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1000 + z)],
        )
        for z in heights
    ]
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": frames}
    dicom(tmp_path / "IM0", uid.EnhancedCTImageStorage, np.full((4, 6, 6), 100, np.uint16), **groups)
    assert reading(tmp_path) == expected(sorted(heights))
    assert read_scan(tmp_path).grid.spacing_mm == (0.6, 0.7)


@pytest.mark.parametrize("keyword", ["StackID", "FrameAcquisitionNumber", "TemporalPositionIndex"])
def test_interleaved_stacks_are_kept_apart(tmp_path, keyword):
    number = str if keyword == "StackID" else int
    path = enhanced_ct(tmp_path / "IM0", [(z, -900 + z, {keyword: number(1 + z % 2)}) for z in range(6)])
    with pytest.raises(InputError, match=r"(?s)--series.*0:1: 3 slices.*0:2: 3 slices"):
        read_scan(path)
    assert reading(path, "0:2") == expected((1, 3, 5))
    enhanced_ct(path, [(z, -900 + z, {keyword: number(1 + z // 3)}) for z in range(6)])
    assert reading(path) == expected(range(6))


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEG2000Lossless, uid.HTJ2KLossless])
def test_compressed_slices(tmp_path, syntax):
    for z in range(2):
        dataset = ct_slice(tmp_path / f"IM{z}", z, np.full((32, 32), -900 + z))
        # No encoder of HTJ2K is at hand, but its decoder is the only one tried, and reads both kinds.
        dataset.compress(uid.JPEG2000Lossless if syntax == uid.HTJ2KLossless else syntax)
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(tmp_path / f"IM{z}")
    assert reading(tmp_path) == expected(range(2))


def test_jpeg_of_12_bits():
    frames = stored_frames(Path(get_testdata_file("JPGExtended.dcm", download=False)))
    assert frames.shape == (1, 1024, 256) and frames.max() > 255


def test_a_compression_that_cannot_be_read_is_named(tmp_path):
    dataset = ct_slice(tmp_path / "IM0", 0)
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([b"1234"]), uid.JPEG2000MC
    dataset.save_as(tmp_path / "IM0")
    with pytest.raises(InputError, match=r"JPEG 2000 Part 2.*uncompressed"):
        read_scan(tmp_path)


def test_a_zipped_export_with_a_latin1_name(tmp_path):
    ct_series(latin1(tmp_path, "Müller") / "DICOM")
    (latin1(tmp_path, "Müller") / "DICOM/._IM0").write_bytes(b"litter")
    assert reading(latin1(tmp_path, "Müller")) == expected(range(4))
    (tmp_path / "out").mkdir()
    archive = Path(shutil.make_archive(latin1(tmp_path / "out", "é"), "zip", latin1(tmp_path, "Müller")))
    assert reading(archive) == expected(range(4))
    with pytest.raises(InputError, match=r"\.zip\. Give that file"):
        read_scan(archive.parent)
    whole = archive.read_bytes()
    entry = whole.rindex(b"PK\x01\x02", 0, whole.rindex(b"DICOM/IM1"))
    archive.write_bytes(whole[: entry + 8] + b"\x01" + whole[entry + 9 :])  # its flag for encryption
    with pytest.raises(InputError, match="password"):
        read_scan(archive)
    archive.write_bytes(whole[:500])
    with pytest.raises(InputError, match="incomplete"):
        read_scan(archive)


@pytest.mark.parametrize(
    ("name", "words"),
    [("a.7z", "7-Zip"), ("a.tar.gz", "tar archive"), ("a.npy", "NumPy"), ("a.img", "header"), ("a.hdr", "other half")],
)
def test_other_formats_are_named(tmp_path, name, words):
    (tmp_path / name).write_bytes(b"whole")
    with pytest.raises(InputError, match=words):
        read_scan(tmp_path / name)


@pytest.mark.parametrize(("agent", "contrast"), [(None, ""), ("", ""), ("NONE", "no"), (f"Iohexol, {NAME}", "yes")])
def test_the_acquisition_is_described_without_free_text(tmp_path, agent, contrast):
    scan = read_scan(
        ct_series(tmp_path, ConvolutionKernel=["I70f", "2"], Manufacturer="ACME", ContrastBolusAgent=agent)
    )
    assert (scan.kernel, scan.maker, scan.contrast, scan.orientation_stated) == ("I70f 2", "ACME", contrast, True)


def test_a_slice_cut_anywhere_is_refused_by_name(tmp_path):
    whole = (ct_series(tmp_path) / "IM1").read_bytes()
    for length in range(0, len(whole), 23):
        (tmp_path / "IM1").write_bytes(whole[:length])
        with pytest.raises(InputError, match="IM1"):
            read_scan(tmp_path)


def test_missing_spacing_and_absurd_sizes_are_refused(tmp_path):
    with pytest.raises(InputError, match="spacing"):
        read_scan(ct_series(tmp_path / "a", PixelSpacing=None))
    huge = ct_slice(tmp_path / "b/IM0", 0)
    huge.Rows = huge.Columns = 60000
    huge.save_as(tmp_path / "b/IM0")
    with pytest.raises(InputError, match="limit"):
        read_scan(tmp_path / "b")


@pytest.fixture
def volume():
    image = sitk.GetImageFromArray(np.random.default_rng(0).integers(-1000, 200, (9, 40, 50), np.int16))
    image.SetSpacing((0.6, 0.7, 2))
    image.SetOrigin((-10, 20, 30))
    return image


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_volumes_in_any_orientation_and_half_copied_ones(tmp_path, volume, suffix):
    path = tmp_path / f"scan{suffix}"
    for orientation in ("LPS", "RAS", "ASR"):
        sitk.WriteImage(sitk.DICOMOrient(volume, orientation), path)
        scan = read_scan(path)
        assert np.array_equal(scan.hu, sitk.GetArrayFromImage(volume))
        assert np.allclose([*scan.grid.origins_mm[1], *scan.grid.spacing_mm], [-10, 20, 32, 0.7, 0.6])
    path.write_bytes(path.read_bytes()[:15000])
    with pytest.raises(InputError, match=path.name):
        read_scan(path)


def test_nifti_with_a_slight_shear_reads_and_one_without_geometry_does_not(tmp_path):
    affine = np.eye(4)
    affine[0, 1] = 1e-3
    nibabel.save(nibabel.Nifti1Image(np.zeros((4, 4, 4), np.int16), affine), tmp_path / "sheared.nii")
    assert read_scan(tmp_path / "sheared.nii").hu.shape == (4, 4, 4)
    nibabel.save(nibabel.Nifti1Image(np.zeros((4, 4, 4), np.int16), None), tmp_path / "bare.nii")
    with pytest.raises(InputError, match="spacing"):
        read_scan(tmp_path / "bare.nii")


@pytest.mark.parametrize(("heights", "orientation"), [((0, 1, 2, 3, 20), AXIAL), ((0, 10, 20), TILTED)])
def test_results_lie_right_for_itk_and_hold_no_identity(tmp_path, heights, orientation):
    scan = read_scan(ct_series(tmp_path / "ct", heights, ImageOrientationPatient=list(orientation)))
    labels = np.zeros(scan.hu.shape, np.uint8)
    labels[:, 4:8, 2:5] = np.arange(1, len(heights) + 1)[:, None, None]
    write_volume(tmp_path / "labels.nii", labels, scan.grid)
    written = sitk.ReadImage(tmp_path / "labels.nii")
    for index, origin in enumerate(scan.grid.origins_mm):
        point = origin + 5.5 * scan.grid.row_step_mm + 3 * scan.grid.column_step_mm
        assert written[written.TransformPhysicalPointToIndex(point)] == index + 1
    assert not any(secret.encode() in (tmp_path / "labels.nii").read_bytes() for secret in (NAME, BIRTH))


@pytest.mark.parametrize(("name", "slices"), [("ricord-hrct", 30), ("siemens-8mm", 30), ("lung1-002", 111)])
def test_real_scans(real_data, command, name, slices):
    status, output, _ = command("lungild", "info", real_data / "ct" / name, "--json")
    facts = json.loads(output)
    assert (status, len(facts["positions_mm"]), facts["gapped"]) == (0, slices, name == "ricord-hrct")
    assert -1024 <= min(facts["median_hu"]) < max(facts["median_hu"]) < 0
    first = pydicom.dcmread(read_scan(real_data / "ct" / name).dicom_files[0])
    assert facts["positions_mm"][0] == pytest.approx(first.ImagePositionPatient[2])
