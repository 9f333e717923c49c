"""A mapped scan's voxels, compressed for the viewer. The masks are always exact, and so is the CT of a small scan."""

import io
import zlib
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from lungild.maps.mapped import Map
from lungild.maps.planes import slices_with_lung, spread

MOST_EXACT_VOXELS = 8_000_000  # about 50 slices; with any noise they fit the budget
# Base64 makes 24 MB of these bytes. A larger scan gets more, in proportion, so that no slice is left out.
BUDGET_BYTES, BUDGET_VOXELS = 18_000_000, 300 * 512 * 512
# The JPEGs hold 256 levels, 8 HU apart.
LOWEST_HU, STEP_HU = -1024, 8
HIGHEST_HU = LOWEST_HU + 255 * STEP_HU
# From the finest. Noise takes most of the bytes, so soft tissue is smoothed before the lungs lose more.
QUANTISERS = (3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 32, 48, 96, 255)
SMOOTHED_FROM_QUANTISER = 5
SMOOTHED_ABOVE_HU = -250  # aerated lung stays sharp even where the mask has missed it
SAMPLE_SLICES = 10


@dataclass(frozen=True)
class Packed:
    """A slice in each item, from the head down."""

    ct: list[bytes]  # JPEG; or if exact, deflated int16 HU: the low bytes, then the high bytes
    masks: list[bytes]  # deflated: a byte of label per pixel, then a bit of lung, then a bit of emphysema
    error_hu: int | None  # 95% of the sampled lung pixels are this near their true value; None if exact
    smoothed: bool = False  # whether soft tissue and bone outside the lungs are smoothed


def pack(result: Map, box: tuple[slice, slice]) -> Packed:
    hu = result.scan.hu[:, box[0], box[1]]
    masks = [_masks(result, index, box) for index in reversed(range(len(hu)))]
    if hu.size <= MOST_EXACT_VOXELS:
        return Packed([_exact(image) for image in hu[::-1]], masks, None)

    room = BUDGET_BYTES * max(1, result.scan.hu.size / BUDGET_VOXELS) - sum(map(len, masks))
    sample = spread(np.arange(len(hu)), SAMPLE_SLICES)
    for quantiser in QUANTISERS:
        expected_bytes = len(hu) * np.mean([len(_jpeg(result, index, box, quantiser)) for index in sample])
        if expected_bytes < 0.97 * room or quantiser == QUANTISERS[-1]:
            ct = [_jpeg(result, index, box, quantiser) for index in range(len(hu))]
            if sum(map(len, ct)) <= room:
                break
    return Packed(ct[::-1], masks, _error_hu(result, box, ct), quantiser >= SMOOTHED_FROM_QUANTISER)


def _masks(result: Map, index: int, box: tuple[slice, slice]) -> bytes:
    labels = result.labels[index][box].astype(np.uint8)
    emphysema = np.zeros_like(labels) if result.emphysema is None else result.emphysema[index][box]
    bits = [np.packbits(mask.ravel(), bitorder="little") for mask in (result.lungs[index][box], emphysema)]
    return _deflated(b"".join(part.tobytes() for part in (labels, *bits)))


def _exact(hu: np.ndarray) -> bytes:
    return _deflated(hu.astype("<i2").reshape(-1, 1).view(np.uint8).T.tobytes())


def _deflated(content: bytes) -> bytes:
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(content) + compressor.flush()


def _jpeg(result: Map, index: int, box: tuple[slice, slice], quantiser: int) -> bytes:
    """One quantiser for all frequencies gives the least error in HU; the usual tables would blur fine texture."""
    hu = result.scan.hu[index][box].clip(LOWEST_HU, HIGHEST_HU)
    levels = cv2.convertScaleAbs(hu, alpha=1 / STEP_HU, beta=-LOWEST_HU / STEP_HU)
    if quantiser >= SMOOTHED_FROM_QUANTISER:
        smooth = cv2.GaussianBlur(levels, (5, 5), 0)
        sharp = (result.lungs[index][box] > 0) | (smooth < (SMOOTHED_ABOVE_HU - LOWEST_HU) // STEP_HU)
        levels = cv2.copyTo(levels, sharp.view(np.uint8), smooth)
    file = io.BytesIO()
    Image.fromarray(levels).save(file, "JPEG", qtables=[[quantiser] * 64], optimize=True)
    return file.getvalue()


def _error_hu(result: Map, box: tuple[slice, slice], jpegs: list[bytes]) -> int:
    errors = []
    for index in spread(slices_with_lung(result), SAMPLE_SLICES):
        shown = np.asarray(Image.open(io.BytesIO(jpegs[index])), int) * STEP_HU + LOWEST_HU
        error = np.abs(shown - result.scan.hu[index][box])
        lung = result.lungs[index][box] > 0
        errors.append(error[lung] if lung.any() else error.ravel())
    return int(np.percentile(np.concatenate(errors), 95, method="higher"))
