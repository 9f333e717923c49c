"""Decoding picture and video files to their stored pixels."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from common.errors import InputError, reading
from common.loaders import video
from common.loaders.limits import require_within
from common.loaders.video import Frame, frame_index
from common.loaders.volumes import is_volume

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "JPEG2000", "PPM")
_LOSSY = ("JPEG", "MPO", "WEBP", "AVIF")
# How files of `FORMATS` start: one of these that Pillow cannot open is broken.
_READABLE_STARTS = (b"\x89PNG", b"\xff\xd8", b"BM", b"GIF8", b"RIFF", b"\x00\x00\x00\x0cjP")
_OTHER_STARTS = {
    b"%PDF": "a PDF document",
    b"PK\x03\x04": "a zip archive or an Office document",
    b"8BPS": "a Photoshop document",
    b"\xff\x0a": "a JPEG XL picture",
    b"\x00\x00\x00\x0cJXL": "a JPEG XL picture",
    b"\x93NUMPY": "a NumPy array",
    b"MATLAB": "a MATLAB file",
    b"KRETZFILE": "a Kretz volume",
    b"<": "an XML, SVG or HTML document",
    b"II*\x00": "a TIFF of an unusual kind, or an incomplete one",
    b"MM\x00*": "a TIFF of an unusual kind, or an incomplete one",
}
_PNG_BIT_DEPTH_AT = 24  # in the IHDR chunk, which the standard puts first
# EXIF orientation: whether to mirror, then how many quarter turns anticlockwise.
_TURNS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}


def decode(path: Path, frame: int | None = None, *, indices: bool = False) -> Frame:
    """`frame` counts from 1. With `indices`, a palette picture gives its indices and not its colours."""
    # Opened here, as Pillow scrambles a turned TIFF that it maps from a path.
    with reading(path, "picture"), path.open("rb") as file:
        start = file.read(32)
        file.seek(0)
        if video.is_video(start):
            return video.read_frame(path, file, frame)
        image = _open(path, file, start)
        frames = _frame_count(image)
        image.seek(frame_index(path, frames, frame))
        orientation: int = image.getexif().get(ExifTags.Base.Orientation) or 1
        if _is_deep_colour(image, start):  # Pillow keeps only the high byte of these
            pages = (image.tell(), image.tell() + 1)
            _, (pixels,) = cv2.imdecodemulti(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED, None, pages)
            pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]]
        elif image.mode.startswith(("I", "F")) or image.mode == "L" or (indices and image.mode in ("P", "1")):
            pixels = np.asarray(image)
            pixels = pixels.astype(np.uint8 if pixels.dtype == bool else pixels.dtype.newbyteorder("="))
        else:
            pixels = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    if image.format == "TIFF":  # which comes already turned
        pixels = turn(pixels, {6: 8, 8: 6}.get(orientation, orientation))
    return Frame(pixels, frames, orientation, lossy=image.format in _LOSSY)


def frame_count(path: Path) -> int:
    """Of a picture file."""
    with reading(path, "picture"), path.open("rb") as file:
        return _frame_count(_open(path, file, file.read(32)))


def turn(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Stored pixels as a viewer shows them, given their EXIF orientation."""
    mirror, quarters = _TURNS.get(orientation, (False, 0))
    return np.ascontiguousarray(np.rot90(pixels[:, ::-1] if mirror else pixels, quarters))


def _open(path: Path, file: io.BufferedIOBase, start: bytes) -> Image.Image:
    try:
        image = Image.open(file, formats=FORMATS)  # type: ignore[arg-type]
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more pixels than the limit. Crop it.") from None
    except UnidentifiedImageError:
        if not start or start.startswith(_READABLE_STARTS):
            raise
        raise InputError(f"{path} is {_other_format(path, start)}. Export the picture as PNG or DICOM.") from None
    require_within(path, "pixels in one image", image.width * image.height)
    return image


def _other_format(path: Path, start: bytes) -> str:
    if is_volume(path):
        return "a volume file, which does not say which way up a picture is"
    if start[4:8] == b"ftyp":
        return "a video" if video.is_video(start) else "a HEIC picture"
    named = (name for signature, name in _OTHER_STARTS.items() if start.startswith(signature))
    return next(named, "in no known picture format")


def _frame_count(image: Image.Image) -> int:
    """A camera's JPEG may carry a preview as a second frame, which does not count."""
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _is_deep_colour(image: Image.Image, start: bytes) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return 16 in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ())
    return image.format == "PNG" and start[_PNG_BIT_DEPTH_AT] == 16
