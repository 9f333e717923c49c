"""Two-dimensional images and their masks, from picture files, videos and DICOM."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from common.errors import InputError, reading
from common.loaders import dicom, picture_dicom, picture_files
from common.loaders.picture_files import decode, turn
from common.loaders.video import Frame
from common.loaders.volumes import is_volume, read_volume

SUFFIXES = tuple(".png .jpg .jpeg .jfif .tif .tiff .bmp .gif .webp .avif .jp2 .pgm .ppm .dcm .dicom".split())  # noqa: SIM905
MOST_MASK_LEVELS = 8  # more mean JPEG ringing, a soft brush, or no mask at all


@dataclass(frozen=True, eq=False)
class Picture:
    grey: np.ndarray  # uint8 (rows, columns), as a viewer shows it
    coloured: np.ndarray | None = None  # where the file was clearly not grey
    spacing_mm: tuple[float, float] | None = None  # between rows, between columns; only from calibration
    orientation: int = 1  # the EXIF turn that was applied
    modality: str | None = None
    aspect: float = 1  # a pixel's height over its width
    frame: int = 1  # which of the file's `frames` this is, from 1
    frames: int = 1

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.grey.shape[::-1] if self.orientation >= 5 else self.grey.shape

    @property
    def looks_like_mask(self) -> bool:
        """Whether it has two tones and next to nothing between them, as no scan does."""
        grey = self.grey[::2, ::2].copy()  # contiguous, which is quicker to search
        darkest, brightest = int(grey.min()), int(grey.max())
        near = (brightest - darkest) // 16
        bright = int(np.count_nonzero(grey >= brightest - near))
        between = int(np.count_nonzero(grey > darkest + near)) - bright
        return darkest < brightest and between <= min(0.02 * grey.size, bright)

    def align(self, mask: np.ndarray, name: object) -> np.ndarray:
        """A mask drawn on the stored pixels, turned with the picture."""
        if mask.shape == self.stored_shape:
            return turn(mask, self.orientation)
        if mask.shape != self.grey.shape:
            (rows, columns), (height, width) = mask.shape, self.grey.shape
            raise InputError(f"{name} is {columns}×{rows} but its image is {width}×{height}. Save it at that size.")
        return mask


def read_picture(path: Path, frame: int | None = None) -> Picture:
    """`frame` counts from 1, and is needed where the file has several."""
    if dicom.is_dicom(path):
        dataset = dicom.read_dataset(path)
        with reading(path, "DICOM"):
            pixels = picture_dicom.display_pixels(path, dataset, frame)
            decoded = Frame(pixels, dicom.frame_count(dataset), aspect=picture_dicom.aspect(dataset))
            spacing_mm, modality = picture_dicom.spacing_mm(dataset), dataset.get("Modality")
    else:
        decoded, spacing_mm, modality = decode(path, frame), None, None
        pixels = _eight_bits(turn(_on_black(decoded.pixels), decoded.orientation))
    return Picture(
        _grey(pixels),
        _coloured(pixels),
        spacing_mm,
        decoded.orientation,
        modality,
        decoded.aspect,
        frame or 1,
        decoded.frames,
    )


def read_stored(path: Path) -> np.ndarray:
    """Grey values at their stored depth."""
    decoded = decode(path)
    return turn(_grey(_on_black(decoded.pixels)), decoded.orientation)


def read_label_picture(path: Path) -> np.ndarray:
    """Whole-number labels: a palette's indices, or grey values."""
    decoded = decode(path, indices=True)
    if decoded.lossy:
        raise InputError(f"{path} is a JPEG or a similar format, which blurs label values. Save labels as PNG.")
    pixels = decoded.pixels
    if pixels.ndim == 3:
        pixels = _on_black(pixels)
        if np.ptp(pixels, axis=-1).any():
            raise InputError(f"{path} holds colours, not label values. Save it as a grey or palette PNG.")
        pixels = pixels[..., 0]
    return turn(pixels, decoded.orientation)


def read_mask(path: Path, picture: Picture | None = None) -> np.ndarray:
    """What is marked, in any colour, depth or transparency, on a black, white or clear ground."""
    decoded = _mask_frame(path, picture)
    contrast = _contrast(decoded.pixels)
    threshold = 0
    if decoded.lossy or _levels(contrast) > MOST_MASK_LEVELS:
        threshold = contrast.max() / 2  # where a blurred edge truly lies
        full = contrast > 0.9 * contrast.max()
        shaded = (contrast > 0.06 * contrast.max()) & ~full
        if shaded.mean() > max(0.1, 4 * full.mean()):
            raise InputError(
                f"{path} is a shaded picture, not a mask. Are image and mask swapped? "
                "A mask marks its area in one colour on a plain ground."
            )
    mask = turn(contrast > threshold, decoded.orientation)
    if picture is None or (decoded.orientation != 1 and mask.shape == picture.grey.shape):
        return mask
    return picture.align(mask, path)


def _mask_frame(path: Path, picture: Picture | None) -> Frame:
    """A mask file's only frame, or the one that goes with the picture's frame of a cine loop."""
    frame, frames = (picture.frame, picture.frames) if picture else (1, 1)

    def chosen(count: int) -> int:
        if count not in (1, frames):
            raise InputError(f"the mask {path} has {count} frames, and its image {frames}. Save the one frame as PNG.")
        return 1 if count == 1 else frame

    if is_volume(path):
        stack = _volume_frames(path)
    elif dicom.is_dicom(path):
        stack = dicom.stored_frames(path)
        if frames == 1:  # a segmentation has a frame for each segment
            stack = stack.max(axis=0, keepdims=True)
    elif frames > 1:
        return decode(path, chosen(picture_files.frame_count(path)), indices=True)
    else:
        decoded = decode(path, 1, indices=True)
        chosen(decoded.frames)  # refuses a mask with several
        return decoded
    return Frame(stack[chosen(len(stack)) - 1])


def _volume_frames(path: Path) -> np.ndarray:
    """(frame, row, column) of a mask that 3D Slicer or ITK-SNAP saved for a picture."""
    volume = read_volume(path)
    if grid := volume.grid:
        steps = np.array([grid.row_step_mm, grid.column_step_mm]) / np.array(grid.spacing_mm)[:, None]
        if not np.allclose(steps, [[0, 1, 0], [1, 0, 0]], atol=0.01):
            raise InputError(
                f"the mask {path} is stored turned or mirrored, and a picture has no axes to match it by. "
                "Save it as PNG."
            )
    return volume.layers.max(axis=0)


def _levels(contrast: np.ndarray) -> int:
    marked = contrast[contrast > 0]
    return 1 if (marked == marked[:1]).all() else len(np.unique(marked))


def _contrast(pixels: np.ndarray) -> np.ndarray:
    """How far each pixel of a mask is from the ground's colour."""
    if pixels.ndim == 3 and pixels.shape[-1] == 4 and np.ptp(pixels[..., 3]):
        painted = _on_black(pixels)
        pixels = painted if painted.any() else pixels[..., 3]
    if (
        pixels.ndim == 2
        and pixels.dtype == np.uint8
        and not (pixels[0].any() or pixels[-1].any() or pixels[:, 0].any())
    ):
        return pixels  # the commonest kind, whose ground is plainly black
    layers = np.atleast_3d(pixels)[..., :3].astype(np.float32)
    # The ground is black, unless another colour runs nearly all round the edge of something else.
    edge = np.concatenate([layers[0], layers[-1], layers[:, 0], layers[:, -1]])
    ground = np.median(edge, axis=0)
    share_of_edge = (np.abs(edge - ground).max(axis=-1) <= 0.05 * ground.max()).mean()
    if share_of_edge < 0.75 or (layers == ground).all():
        ground[:] = 0
    return np.abs(layers - ground).max(axis=-1)


def _on_black(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2 or pixels.shape[-1] == 3:
        return pixels
    return np.rint(pixels[..., :3] * (pixels[..., 3:] / np.iinfo(pixels.dtype).max)).astype(pixels.dtype)


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Scaled from the least usual depth that holds the values, so that 12 bits in 16 keep their contrast."""
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels).clip(0)
    whites = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
    if pixels.dtype.kind == "f":
        whites.insert(0, 1)
    white = next((white for white in whites if pixels.max() <= white), pixels.max())
    return np.rint(pixels * (255 / white)).astype(np.uint8)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2GRAY)


def _coloured(pixels: np.ndarray) -> np.ndarray | None:
    if pixels.ndim == 2:
        return None
    red, green, blue = np.moveaxis(pixels, -1, 0)
    return np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue) > 40
