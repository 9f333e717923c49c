"""Two-dimensional images and their masks: PNG, JPEG, TIFF, BMP and ultrasound DICOM."""

import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image
from pydicom.dataset import Dataset
from pydicom.pixels import apply_color_lut, pixel_array

from common.errors import InputError, reading
from common.loaders import dicom
from common.loaders.limits import require_within

FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".dcm")
# EXIF orientation: whether to mirror, then how many quarter turns anticlockwise.
_TURNS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}


@dataclass(frozen=True, eq=False)
class Picture:
    grey: np.ndarray  # uint8 (rows, columns), as a viewer shows it
    coloured: np.ndarray | None = None  # where the file was clearly not grey
    spacing_mm: tuple[float, float] | None = None  # between rows, between columns; only from calibration
    orientation: int = 1  # the EXIF turn that was applied
    modality: str | None = None

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.grey.shape[::-1] if self.orientation >= 5 else self.grey.shape

    def align(self, mask: np.ndarray, name: object) -> np.ndarray:
        """A mask drawn on the stored pixels, turned with the picture."""
        if mask.shape == self.stored_shape:
            return _turn(mask, self.orientation)
        if mask.shape != self.grey.shape:
            (rows, columns), (height, width) = mask.shape, self.grey.shape
            raise InputError(f"{name} is {columns}×{rows} but its image is {width}×{height}. Save it at that size.")
        return mask


def read_picture(path: Path, frame: int | None = None) -> Picture:
    """`frame` counts from 1, and is needed where the file has several."""
    if dicom.is_dicom(path):
        return _read_dicom(path, frame)
    pixels, orientation = _decode(path, frame)
    pixels = _turn(_on_black(pixels), orientation)
    return Picture(_grey(_eight_bits(pixels)), _coloured(_eight_bits(pixels)), orientation=orientation)


def read_stored(path: Path) -> np.ndarray:
    """Grey values at their stored depth."""
    pixels, orientation = _decode(path, None)
    return _turn(_grey(_on_black(pixels)), orientation)


def read_label_picture(path: Path) -> np.ndarray:
    """Whole-number labels: a palette's indices, or grey values."""
    pixels, orientation = _decode(path, None, indices=True)
    if _is_jpeg(path):
        raise InputError(f"{path} is a JPEG, which blurs label values. Save labels as PNG.")
    if pixels.ndim == 3:
        pixels = _on_black(pixels)
        if np.ptp(pixels, axis=-1).any():
            raise InputError(f"{path} holds colours, not label values. Save it as a grey or palette PNG.")
        pixels = pixels[..., 0]
    return _turn(pixels, orientation)


def read_mask(path: Path, picture: Picture | None = None) -> np.ndarray:
    """What is marked, in any colour, depth or transparency, on a black, white or clear ground."""
    if dicom.is_dicom(path):
        pixels, orientation = dicom.stored_frames(path).max(axis=0), 1
    else:
        pixels, orientation = _decode(path, None, indices=True)
    if pixels.ndim == 3 and pixels.shape[-1] == 4 and np.ptp(pixels[..., 3]):
        painted = _on_black(pixels)
        pixels = painted if painted.any() else pixels[..., 3]
    layers = np.atleast_3d(pixels)[..., :3].astype(np.float32)
    # The ground is black, unless another colour runs nearly all round the edge of something else.
    edge = np.concatenate([layers[0], layers[-1], layers[:, 0], layers[:, -1]])
    ground = np.median(edge, axis=0)
    if (np.abs(edge - ground).max(axis=-1) <= 0.05 * ground.max()).mean() < 0.75 or (layers == ground).all():
        ground[:] = 0
    contrast = np.abs(layers - ground).max(axis=-1)
    # Many levels mean JPEG ringing or a soft brush, whose true edge is at half height.
    soft = len(np.unique(contrast[contrast > 0])) > 8 or _is_jpeg(path)
    mask = _turn(contrast > (contrast.max() / 2 if soft else 0), orientation)
    if picture is None or (orientation != 1 and mask.shape == picture.grey.shape):
        return mask
    return picture.align(mask, path)


def _is_jpeg(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\xff\xd8"


def _turn(pixels: np.ndarray, orientation: int) -> np.ndarray:
    mirror, quarters = _TURNS.get(orientation, (False, 0))
    return np.ascontiguousarray(np.rot90(pixels[:, ::-1] if mirror else pixels, quarters))


def _frame_index(path: Path, frames: int, frame: int | None) -> int:
    if (frame is None and frames > 1) or (frame is not None and not 1 <= frame <= frames):
        raise InputError(f"{path} has {frames} frames. Name one from 1 to {frames}: --frame, or a frame column.")
    return (frame or 1) - 1


def _decode(path: Path, frame: int | None, *, indices: bool = False) -> tuple[np.ndarray, int]:
    """Grey, RGB or RGBA pixels as stored, and the EXIF orientation still to apply."""
    # Opened here, as Pillow scrambles a turned TIFF that it maps from a path.
    with reading(path, "picture"), path.open("rb") as file:
        try:
            image = Image.open(file, formats=FORMATS)
        except Image.DecompressionBombError:
            raise InputError(f"{path} has more pixels than the limit. Crop it.") from None
        require_within(path, "pixels in one image", image.width * image.height)
        # A camera's JPEG may carry a preview as a second frame.
        image.seek(_frame_index(path, 1 if image.format == "MPO" else getattr(image, "n_frames", 1), frame))
        deep_colour = image.mode in ("RGB", "RGBA") and re.search(";16[BLN]", str(image.tile)) and not image.tell()
        orientation: int = image.getexif().get(ExifTags.Base.Orientation) or 1
        if deep_colour:  # Pillow keeps only the high byte of these
            pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
            pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]]
        elif image.mode.startswith(("I", "F")) or image.mode == "L" or (indices and image.mode in ("P", "1")):
            pixels = np.asarray(image)
            pixels = pixels.astype(np.uint8 if pixels.dtype == bool else pixels.dtype.newbyteorder("="))
        else:
            pixels = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    if image.format == "TIFF":  # which comes already turned
        pixels = _turn(pixels, {6: 8, 8: 6}.get(orientation, orientation))
    return pixels, orientation


def _on_black(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2 or pixels.shape[-1] == 3:
        return pixels
    return np.rint(pixels[..., :3] * (pixels[..., 3:] / np.iinfo(pixels.dtype).max)).astype(pixels.dtype)


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Scaled from the least usual depth that holds the values, so that 12 bits in 16 keep their contrast."""
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels).clip(0)
    whites = [1] * (pixels.dtype.kind == "f") + [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
    white = next((white for white in whites if pixels.max() <= white), pixels.max())
    return np.rint(pixels * (255 / white)).astype(np.uint8)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2GRAY)


def _coloured(pixels: np.ndarray) -> np.ndarray | None:
    return None if pixels.ndim == 2 else np.ptp(pixels, axis=-1) > 40


def _read_dicom(path: Path, frame: int | None) -> Picture:
    dataset = dicom.read_dataset(path)
    with reading(path, "DICOM"):
        pixels = pixel_array(dataset, index=_frame_index(path, dicom.frame_count(dataset), frame))
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, dataset)[..., :3]
        if dataset.PhotometricInterpretation == "MONOCHROME1":
            pixels = (2**dataset.BitsStored - 1) - pixels.astype(np.int32)
        pixels = _eight_bits(pixels)
        tissue = [
            region
            for region in dataset.get("SequenceOfUltrasoundRegions", ())
            if region.get("RegionSpatialFormat") == 1  # two-dimensional, not a spectrum or a trace
        ]
        pixels = _without_banner(pixels, tissue)
        return Picture(_grey(pixels), _coloured(pixels), _spacing(dataset, tissue), 1, dataset.get("Modality"))


def _without_banner(pixels: np.ndarray, tissue: list[Dataset]) -> np.ndarray:
    """Blank all but the tissue regions: scanners burn the patient's name into the margin."""
    inside = np.zeros(pixels.shape, bool)
    for region in tissue:
        if "RegionLocationMaxY1" in region:
            rows = slice(region.RegionLocationMinY0, region.RegionLocationMaxY1 + 1)
            inside[rows, region.RegionLocationMinX0 : region.RegionLocationMaxX1 + 1] = True
    return pixels * inside if inside.any() else pixels


def _spacing(dataset: Dataset, tissue: list[Dataset]) -> tuple[float, float] | None:
    for region in tissue:
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == 3:  # centimetres
            return 10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX)
    spacing = dataset.get("PixelSpacing")
    return (float(spacing[0]), float(spacing[1])) if spacing else None
