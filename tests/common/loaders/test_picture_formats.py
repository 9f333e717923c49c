from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

from common.errors import InputError
from common.loaders.dicom import stored_frames
from common.loaders.pictures import read_picture
from tests.builders import dicom

RAMP = np.tile(np.arange(32, dtype=np.uint8) * 8, (24, 1))


def error(path, frame=None, expected=RAMP):
    return np.abs(read_picture(path, frame).grey.astype(int) - expected).max()


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.avif", "a.jp2", "a.pgm"])
def test_further_picture_formats(tmp_path, name):
    Image.fromarray(RAMP).save(tmp_path / name, quality=100)
    assert error(tmp_path / name) <= 2


def test_every_page_of_a_deep_colour_tiff_keeps_its_low_bits(tmp_path):
    page = np.dstack([RAMP.astype(np.uint16) * 16] * 3)
    cv2.imwritemulti(str(tmp_path / "a.tif"), [page[:, ::-1], page])
    assert error(tmp_path / "a.tif", 2) <= 1


def write_video(path, codec):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 10, (32, 24))
    for pixels in (RAMP // 4, RAMP, RAMP // 2):
        writer.write(np.dstack([pixels] * 3))
    writer.release()
    return path


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "MJPG"), ("a.mp4", "mp4v")])
def test_a_named_frame_of_a_video(tmp_path, name, codec):
    assert error(write_video(tmp_path / name, codec), 2) <= 12
    with pytest.raises(InputError, match="has 3 frames"):
        read_picture(tmp_path / name)


def test_a_named_frame_of_a_dicom_video(tmp_path):
    dataset = dicom(tmp_path / "a", uid.UltrasoundMultiFrameImageStorage, np.stack([RAMP] * 3) // 8)
    dataset.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    dataset.PixelData = encapsulate([write_video(tmp_path / "a.mp4", "mp4v").read_bytes()])
    dataset.save_as(tmp_path / "a")
    assert error(tmp_path / "a", 2) <= 12


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEG2000Lossless])
def test_compressed_dicom(tmp_path, syntax):
    pixels = np.tile(RAMP, (2, 2))
    dataset = dicom(tmp_path / "a", uid.UltrasoundImageStorage, pixels)
    dataset.compress(syntax)
    dataset.save_as(tmp_path / "a")
    assert error(tmp_path / "a", expected=pixels) == 0


def test_jpeg_ls_is_read_exactly():
    names = ("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm")
    compressed, plain = (stored_frames(Path(get_testdata_file(name, download=False))) for name in names)
    assert plain.any() and np.array_equal(compressed, plain)


@pytest.mark.parametrize("colours", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(("bits", "tags"), [(12, {}), (16, {}), (16, {"WindowCenter": 512, "WindowWidth": 1024})])
def test_a_dark_dicom_stays_dark(tmp_path, colours, bits, tags):
    dark, white = RAMP // 8, tags.get("WindowWidth", 2**bits) - 1
    stored = np.rint(dark * (white / 255)).astype(np.uint16)
    stored = white - stored if colours == "MONOCHROME1" else stored
    dataset = dicom(tmp_path / "a", uid.UltrasoundImageStorage, stored, colours, **tags)
    dataset.BitsStored, dataset.HighBit = bits, bits - 1
    dataset.save_as(tmp_path / "a")
    assert error(tmp_path / "a", expected=dark) == 0


@pytest.mark.parametrize("factor", [1, 257])
def test_a_dark_palette_dicom_stays_dark(tmp_path, factor):
    tags = {}
    for colour in ("Red", "Green", "Blue"):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = (np.arange(256, dtype="<u2") * factor).tobytes()
    dicom(tmp_path / "a", uid.UltrasoundImageStorage, RAMP // 32, "PALETTE COLOR", **tags)
    assert error(tmp_path / "a", expected=RAMP // 32) == 0


@pytest.mark.parametrize(
    ("start", "name"),
    [(b"%PDF-1.7", "PDF"), (b"\0\0\0\x18ftypheic", "HEIC"), (b"PK\x03\x04", "zip"), (b"hello", "no known")],
)
def test_a_whole_file_of_another_format_is_named(tmp_path, start, name):
    (tmp_path / "a.png").write_bytes(start + bytes(200))
    with pytest.raises(InputError, match=f"{name} .*Export the picture as PNG"):
        read_picture(tmp_path / "a.png")


def test_a_dicom_report_is_named(tmp_path):
    dicom(tmp_path / "a", uid.ComprehensiveSRStorage)
    with pytest.raises(InputError, match=r"without an image \(Comprehensive SR"):
        read_picture(tmp_path / "a")


def test_a_dicom_compression_without_a_decoder_is_named(tmp_path):
    dataset = dicom(tmp_path / "a", uid.UltrasoundImageStorage, RAMP)
    dataset.file_meta.TransferSyntaxUID, dataset.PixelData = uid.JPEG2000MC, encapsulate([bytes(64)])
    dataset.save_as(tmp_path / "a")
    with pytest.raises(InputError, match=r"stored as JPEG 2000 Part 2.*uncompressed"):
        read_picture(tmp_path / "a")
