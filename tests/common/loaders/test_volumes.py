import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from common.errors import InputError
from common.loaders.geometry import Grid
from common.loaders.scans import read_scan
from common.loaders.volumes import read_description, voxel_files, write_volume
from tests.builders import latin1

HU = np.random.default_rng(0).integers(-1000, 200, (3, 5, 6), np.int16)
AFFINE = np.diag([-0.6, -0.7, 2, 1])


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_description_is_read_back_and_other_files_have_none(tmp_path, name):
    path = tmp_path / name
    assert read_description(path) == ""
    write_volume(path, np.ones((1, 4, 4), np.uint8), Grid.flat((4, 4), 1), description="made by a test")
    assert read_description(path) == "made by a test"
    for other in (b"", path.read_bytes()[:30], b"x" * 1000):
        path.write_bytes(other)
        assert read_description(path) == ""


@pytest.mark.parametrize("kind", [nibabel.Nifti1Pair, nibabel.Nifti2Pair, nibabel.AnalyzeImage])
def test_two_files_by_either_name(tmp_path, kind):
    analyze = kind is nibabel.AnalyzeImage
    kind(HU[:, ::-1].T if analyze else HU.T, AFFINE).to_filename(tmp_path / "a.hdr")
    for name in ("a.hdr", "a.img"):
        scan = read_scan(tmp_path / name)
        assert np.array_equal(scan.hu, HU) and np.allclose(scan.grid.spacing_mm, (0.7, 0.6))
        assert scan.orientation_stated != analyze
        assert set(voxel_files(tmp_path / name)) == set(tmp_path.iterdir())


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_that_gained_or_lost_its_compression(tmp_path, kind):
    whole = kind(HU.T, AFFINE).to_bytes()
    for name, content in (("a.nii", gzip.compress(whole)), ("a.nii.gz", whole)):
        (tmp_path / name).write_bytes(content)
        assert np.array_equal(read_scan(tmp_path / name).hu, HU)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_cut_anywhere_is_refused_by_name(tmp_path, name):
    nibabel.Nifti1Image(HU.T, AFFINE).to_filename(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    for length in range(len(whole) - 1, -1, -7):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"{name} is incomplete"):
            read_scan(tmp_path / name)


def test_a_collapsed_axis_is_no_geometry(tmp_path):
    nibabel.Nifti1Image(HU.T, np.diag([0.7, 0.7, 1e30, 1])).to_filename(tmp_path / "a.nii")
    with pytest.raises(InputError, match="spacing"):
        read_scan(tmp_path / "a.nii")


def test_a_colour_volume_is_refused(tmp_path):
    colours = np.zeros((4, 4, 4), [(name, "u1") for name in "RGB"])
    nibabel.Nifti1Image(colours, AFFINE).to_filename(tmp_path / "a.nii")
    with pytest.raises(InputError, match="colours"):
        read_scan(tmp_path / "a.nii")


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_latin1_names(tmp_path, suffix):
    image = sitk.GetImageFromArray(HU)
    image.SetSpacing((0.6, 0.7, 2))
    (tmp_path / "a").mkdir()
    sitk.WriteImage(image, tmp_path / f"a/a{suffix}")
    folder = (tmp_path / "a").rename(latin1(tmp_path, "Müller"))
    scan = read_scan((folder / f"a{suffix}").rename(latin1(folder, f"côté{suffix}")))
    assert np.array_equal(scan.hu, HU) and scan.orientation_stated


def nrrd(path, fields, voxels=True):
    header = f"NRRD0004\ntype: short\ndimension: 3\nsizes: 6 5 3\nendian: little\nencoding: raw\n{fields}\n\n"
    path.write_bytes(header.encode() + (HU.tobytes() if voxels else b""))
    return path


def test_nrrd_units_and_orientation(tmp_path):
    space = "space: LPS\nspace directions: (0.06,0,0) (0,0.07,0) (0,0,0.2)\nspace origin: (1,2,3)\nspace units: "
    grid = read_scan(nrrd(tmp_path / "a.nrrd", space + '"cm" "cm" "cm"')).grid
    assert np.allclose([*grid.spacing_mm, *grid.origins_mm[1]], [0.7, 0.6, 10, 20, 32])
    scan = read_scan(nrrd(tmp_path / "a.nrrd", 'spacings: 600 700 2000\nunits: "microns" "microns" "microns"'))
    assert np.allclose(scan.grid.spacing_mm, (0.7, 0.6)) and not scan.orientation_stated
    with pytest.raises(InputError, match="pixel"):
        read_scan(nrrd(tmp_path / "a.nrrd", space + '"pixel" "pixel" "pixel"'))


def test_a_header_whose_voxels_are_missing_names_them(tmp_path):
    with pytest.raises(InputError, match=r"gone\.raw, which is missing"):
        read_scan(nrrd(tmp_path / "a.nhdr", "spacings: 1 1 1\ndata file: gone.raw", voxels=False))
