from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from breastus.lesions.reading import read_lesion, read_lesions
from breastus.recipes import FAST
from common.errors import InputError
from tests.breastus.data.sonograms import BOX, MASK, speckle, write
from tests.builders import dicom


@pytest.mark.parametrize("box", [list(BOX), np.array(BOX), np.array([BOX], np.float32), np.array(BOX, np.uint8)])
def test_a_box_may_be_any_four_numbers(tmp_path, box):
    assert read_lesion(write(tmp_path / "a.png", speckle()), box=box, frame=np.int64(1)).box == BOX


@pytest.mark.parametrize(
    "wrong",
    [{"image": MASK}, {"image": None}, {"mask": MASK}, {"mask": BOX}, {"frame": "1"}, {"frame": 0}]
    + [{"point": point} for point in ("12", (1, 2, 3), (64, 5), (-1, 5), (np.nan, 5))]
    + [{"box": box} for box in ("1234", (1, 2, 3), [BOX, BOX], {"x": 1}, 5, (1, 2, None, 9))],
)
def test_other_arguments_are_refused(tmp_path, wrong):
    with pytest.raises(InputError):
        read_lesion(**{"image": write(tmp_path / "a.png", speckle())} | wrong)


@pytest.mark.parametrize("name", ["m.nrrd", "m.nii.gz", "m.mha"])
def test_a_mask_may_be_a_volume_of_one_slice(tmp_path, name):
    sitk.WriteImage(sitk.GetImageFromArray(MASK[None] // 255), tmp_path / name)
    assert read_lesion(write(tmp_path / "a.png", speckle()), tmp_path / name).box == BOX


def test_a_volume_mask_whose_way_up_is_unclear_is_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Image(MASK.T[..., None], np.eye(4)), tmp_path / "m.nii")
    with pytest.raises(InputError, match="turned or mirrored"):
        read_lesion(write(tmp_path / "a.png", speckle()), tmp_path / "m.nii")


def test_a_cine_loops_mask_is_that_of_the_named_frame(tmp_path):
    dicom(tmp_path / "cine", uid.UltrasoundMultiFrameImageStorage, np.stack([speckle(0), speckle(1)]))
    masks = np.stack([np.roll(MASK, 9, axis=1), MASK])
    dicom(tmp_path / "m.dcm", uid.UltrasoundMultiFrameImageStorage, masks)
    sitk.WriteImage(sitk.GetImageFromArray(masks), tmp_path / "m.nrrd")
    for name in ("m.dcm", "m.nrrd"):
        assert read_lesion(tmp_path / "cine", tmp_path / name, frame=2).box == BOX
    with pytest.raises(InputError, match="has 2 frames, and its image 1"):
        read_lesion(write(tmp_path / "a.png", speckle()), tmp_path / "m.nrrd")


def test_a_mask_gives_each_lesion_the_largest_first_and_no_specks(tmp_path):
    mask = MASK.copy()
    mask[2:10, 2:12] = mask[40:42, 60:62] = 255
    lesions = read_lesions(write(tmp_path / "a.png", speckle()), write(tmp_path / "m.png", mask))
    assert [lesion.box for lesion in lesions] == [BOX, (2, 2, 10, 8)]


def test_beyond_the_skin_a_region_is_black_and_not_streaked(tmp_path):
    lesion = read_lesion(write(tmp_path / "a.png", speckle() + 20), box=(20, 0, 24, 8))
    assert not lesion.region(FAST)[:30].any() and lesion.region(FAST)[60:].all()
    assert lesion.region(replace(FAST, fill="edge")).all()


def test_tall_pixels_give_the_region_of_square_ones(tmp_path):
    y, x = np.mgrid[:120, :120]
    disc = np.where(np.hypot(x - 59.5, y - 59.5) < 20, 200, 0).astype(np.uint8)
    dicom(tmp_path / "square", uid.UltrasoundImageStorage, disc)
    dicom(tmp_path / "tall", uid.UltrasoundImageStorage, disc[::2].copy(), PixelAspectRatio=[2, 1])
    square = read_lesion(tmp_path / "square", box=(40, 40, 40, 20)).region(FAST) > 100
    tall = read_lesion(tmp_path / "tall", box=(40, 20, 40, 10)).region(FAST) > 100
    assert (square == tall).mean() > 0.97
