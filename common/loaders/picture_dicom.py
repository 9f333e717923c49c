"""One frame of a two-dimensional DICOM image, with its calibration."""

import io
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.encaps import generate_fragments
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array

from common.errors import InputError
from common.loaders import dicom, video

_CENTIMETRES = 3  # a value of PhysicalUnitsXDirection
_TWO_DIMENSIONAL = 1  # a value of RegionSpatialFormat; the others are spectra and traces


def display_pixels(path: Path, dataset: Dataset, frame: int | None) -> np.ndarray:
    """Grey or RGB as uint8, blank outside the tissue regions. The header alone sets the brightness."""
    if "Rows" not in dataset and "Image" not in (kind := dataset.SOPClassUID.name):
        raise InputError(f"{path} is a DICOM file without an image ({kind}). Give the image's file.")
    frames = dicom.frame_count(dataset)
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.MPEGTransferSyntaxes:
        _, *fragments = generate_fragments(dataset.PixelData)  # the first is the offset table
        pixels = video.read_frame(path, io.BytesIO(b"".join(fragments)), frame, frames).pixels
        return _without_banner(pixels, dataset)
    try:
        pixels = pixel_array(dataset, index=video.frame_index(path, frames, frame))
    except RuntimeError as error:  # no decoder has this syntax, or each one failed
        raise InputError(
            f"{path} is stored as {syntax.name}, which could not be decoded. Export it again, uncompressed."
        ) from error
    return _without_banner(_eight_bits(pixels, dataset), dataset)


def spacing_mm(dataset: Dataset) -> tuple[float, float] | None:
    """Between rows and between columns, from a tissue region or else from PixelSpacing."""
    spacings: list[tuple[float, float]] = [
        (10 * abs(region.get("PhysicalDeltaY") or 0), 10 * abs(region.get("PhysicalDeltaX") or 0))
        for region in _tissue_regions(dataset)
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES
    ]
    spacings.append(_pair(dataset, "PixelSpacing"))
    return next((spacing for spacing in spacings if min(spacing) > 0), None)


def aspect(dataset: Dataset) -> float:
    """A pixel's height over its width."""
    height, width = spacing_mm(dataset) or _pair(dataset, "PixelAspectRatio")
    return height / width if min(height, width) > 0 else 1


def _pair(dataset: Dataset, keyword: str) -> tuple[float, float]:
    """An attribute's vertical and horizontal value, or zeros."""
    values = np.ravel(dataset.get(keyword) or ())
    return (float(values[0]), float(values[1])) if len(values) == 2 else (0, 0)


def _eight_bits(pixels: np.ndarray, dataset: Dataset) -> np.ndarray:
    colours = dataset.PhotometricInterpretation
    black, white = 0.0, 2.0 ** (dataset.BitsStored - dataset.PixelRepresentation) - 1
    if colours == "PALETTE COLOR":
        # Some scanners keep 8-bit colours in 16-bit entries.
        palette = apply_color_lut(np.arange(int(white) + 1).astype(pixels.dtype), dataset)[..., :3]
        pixels, white = palette[pixels], 255 if palette.max() <= 255 else 65535
    elif pixels.ndim == 2 and dataset.BitsStored > 8 and (window := _window(dataset)):
        pixels, (black, white) = apply_modality_lut(pixels, dataset), window
    if pixels.dtype != np.uint8 or (black, white) != (0, 255):
        pixels = np.rint((pixels - float(black)) * (255 / (white - black))).clip(0, 255).astype(np.uint8)
    return 255 - pixels if colours == "MONOCHROME1" else pixels


def _window(dataset: Dataset) -> tuple[float, float] | None:
    """The values shown as black and as white (DICOM PS3.3, C.11.2.1.2)."""
    if dataset.get("WindowCenter") is None or dataset.get("WindowWidth") is None:
        return None
    centre, width = float(np.ravel(dataset.WindowCenter)[0]), float(np.ravel(dataset.WindowWidth)[0])
    return (centre - width / 2, centre + width / 2 - 1) if width > 1 else None


def _tissue_regions(dataset: Dataset) -> list[Dataset]:
    regions = dataset.get("SequenceOfUltrasoundRegions", ())
    return [region for region in regions if region.get("RegionSpatialFormat") == _TWO_DIMENSIONAL]


def _without_banner(pixels: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Blank all but the tissue regions: scanners burn the patient's name into the margin."""
    inside = np.zeros(pixels.shape, bool)
    for region in _tissue_regions(dataset):
        if "RegionLocationMaxY1" in region:
            rows = slice(region.RegionLocationMinY0, region.RegionLocationMaxY1 + 1)
            inside[rows, region.RegionLocationMinX0 : region.RegionLocationMaxX1 + 1] = True
    return pixels * inside if inside.any() else pixels
