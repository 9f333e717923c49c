import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from pydicom import uid

from breastus.lesions.reading import read_lesion
from common.errors import InputError
from common.loaders.pictures import read_label_picture, read_mask, read_picture
from tests.builders import dicom, item

RAMP = np.tile(np.arange(32, dtype=np.uint8) * 8, (24, 1))
MASK = RAMP >= 17 * 8


def region(kind=1, units=3, delta=0.01, **tags):
    directions = {"PhysicalUnitsXDirection": units, "PhysicalUnitsYDirection": units}
    return item(RegionSpatialFormat=kind, PhysicalDeltaX=delta, PhysicalDeltaY=delta, **directions, **tags)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif", "a.jpg"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_formats_and_colour_models(tmp_path, name, mode):
    Image.fromarray(RAMP).convert(mode).save(tmp_path / name, dpi=(300, 300))
    picture = read_picture(tmp_path / name)
    assert np.abs(picture.grey.astype(int) - RAMP).max() <= 2
    assert picture.spacing_mm is None


@pytest.mark.parametrize("factor", [1, 16, 257])
@pytest.mark.parametrize("channels", [1, 3])
def test_deep_pictures_keep_their_contrast(tmp_path, factor, channels):
    cv2.imwrite(tmp_path / "a.png", np.dstack([RAMP.astype(np.uint16) * factor] * channels))
    assert np.abs(read_picture(tmp_path / "a.png").grey.astype(int) - RAMP).max() <= 1


def test_dicom_colour_models(tmp_path):
    ybr = np.dstack([RAMP, np.full_like(RAMP, 128), np.full_like(RAMP, 128)])
    for pixels, colours in ((255 - RAMP, "MONOCHROME1"), (ybr, "YBR_FULL"), (np.dstack([RAMP] * 3), "RGB")):
        dicom(tmp_path / "a", uid.UltrasoundImageStorage, pixels, colours)
        assert np.array_equal(read_picture(tmp_path / "a").grey, RAMP)


def test_calibration_comes_from_the_tissue_region_and_the_banner_is_blanked(tmp_path):
    bounds = {"RegionLocationMinX0": 0, "RegionLocationMaxX1": 31, "RegionLocationMinY0": 5, "RegionLocationMaxY1": 23}
    regions = [region(3, 4, 0.004), region(**bounds)]
    dicom(tmp_path / "a", uid.UltrasoundImageStorage, RAMP, SequenceOfUltrasoundRegions=regions)
    picture = read_picture(tmp_path / "a")
    assert picture.spacing_mm == (0.1, 0.1)
    assert not picture.grey[:5].any() and np.array_equal(picture.grey[5:], RAMP[5:])


def test_a_frame_must_be_named(tmp_path):
    frames = np.stack([RAMP // 2, RAMP, RAMP // 4])
    dicom(tmp_path / "cine.dcm", uid.UltrasoundMultiFrameImageStorage, frames)
    cv2.imwritemulti(str(tmp_path / "pages.tif"), list(frames))
    for name in ("cine.dcm", "pages.tif"):
        assert np.array_equal(read_picture(tmp_path / name, 2).grey, RAMP)
        for frame in (None, 0, 4):
            with pytest.raises(InputError, match="3 frames"):
                read_picture(tmp_path / name, frame)


MASKS = {
    "ones.png": MASK.astype(np.uint16),
    "grey.jpg": MASK.astype(np.uint8) * 255,
    "alpha.png": np.dstack([MASK * 0] * 3 + [MASK * 255]).astype(np.uint8),
    "red.png": np.dstack([MASK * 128, MASK * 0, MASK * 0]).astype(np.uint8),
    "opaque.png": np.dstack([MASK * 255] * 3 + [MASK * 0 + 255]).astype(np.uint8),
    "bits.tif": MASK,
}


@pytest.mark.parametrize("name", MASKS)
def test_masks_as_people_save_them(tmp_path, name):
    Image.fromarray(MASKS[name]).save(tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name), MASK)


@pytest.mark.parametrize(("ground", "mark"), [(255, 0), (1, 2), (255, 255)])
def test_a_mask_on_another_ground(tmp_path, ground, mark):
    pixels = np.full((24, 32), ground, np.uint8)
    pixels[5:15, 8:20] = mark
    cv2.imwrite(tmp_path / "a.png", pixels)
    assert np.array_equal(read_mask(tmp_path / "a.png"), pixels == mark)


def test_a_palette_gives_its_index(tmp_path):
    image = Image.fromarray(MASK.astype(np.uint8) * 2)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    image.save(tmp_path / "a.png")
    assert np.array_equal(read_label_picture(tmp_path / "a.png"), MASK * 2)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_turned_picture_takes_its_mask_and_box_along(tmp_path, orientation, name):
    stored = np.zeros((24, 32), np.uint8)
    stored[2:8, 20:30] = 200
    image = Image.fromarray(stored)
    exif = image.getexif()
    exif[274] = orientation
    image.save(tmp_path / name, exif=exif)
    image.save(tmp_path / "reference.png", exif=exif)
    Image.fromarray(stored).save(tmp_path / "mask.png")
    shown = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "reference.png")))
    by_mask = read_lesion(tmp_path / name, tmp_path / "mask.png")
    assert np.array_equal(by_mask.picture.grey, shown)
    assert np.array_equal(by_mask.mask, shown > 0)
    assert read_lesion(tmp_path / name, box=(20, 2, 10, 6)).box == by_mask.box


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png"])
def test_a_half_copied_picture_is_refused(tmp_path, name):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (99, 99), np.uint8)).save(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:3000])
    with pytest.raises(InputError, match=f"{name} is incomplete"):
        read_picture(tmp_path / name)


def test_real_ultrasound(real_data):
    paths = sorted((real_data / "ultrasound-dicom").glob("*.dcm"))
    pictures = [read_picture(path, 1) for path in paths]
    assert [picture.grey.shape for picture in pictures] == [(480, 640), (350, 800), (240, 320), (240, 320)]
    assert all(picture.grey.std() > 10 and picture.modality == "US" for picture in pictures)
