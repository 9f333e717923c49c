"""From an image with a mask, a box or neither to the region that the network sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import cv2
import numpy as np

from breastus.lesions import shape
from breastus.lesions.boxes import Box, box_of_row, require_original_size
from breastus.recipes import BreastRecipe
from common.arguments import as_path
from common.errors import InputError
from common.loaders.manifests import Manifest, Row
from common.loaders.outlines import read_labelme
from common.loaders.pictures import Picture, read_mask, read_picture
from common.loaders.tables import whole_number

SLACK = 1.3  # a region is stored with this much around it, for augmentation to move into
SMALLEST_PX = 4


@dataclass(frozen=True, eq=False)
class Lesion:
    picture: Picture
    box: Box | None  # as the picture is shown; None if the picture is already the region
    mask: np.ndarray | None

    @property
    def aspect(self) -> float:
        """A pixel's height over its width."""
        return self.picture.aspect

    def bounds(self, margin: float) -> Box:
        height, width = self.picture.grey.shape
        inset = (1 - 1 / margin) / 2
        return self.box or (width * inset, height * inset, width / margin, height / margin)

    def region(self, recipe: BreastRecipe, layer: np.ndarray | None = None) -> np.ndarray:
        """The picture, or another layer of it, around the lesion: the network's input with `SLACK`."""
        side = stored_px(recipe)
        x, y, width, height = self.bounds(recipe.margin)
        extent = np.array([width, height])
        if recipe.square:
            extent = max(width, height * self.aspect) / np.array([1, self.aspect])
        extent = np.rint(extent * recipe.margin * side / recipe.input_px).astype(int)
        left, top = np.floor(np.array([x + width / 2, y + height / 2]) - extent / 2 + 0.5).astype(int)
        layer = self.picture.grey if layer is None else layer.astype(np.uint8)
        rows = layer.take(np.arange(top, top + extent[1]), axis=0, mode="clip")
        crop = rows.take(np.arange(left, left + extent[0]), axis=1, mode="clip")
        return cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA if extent.min() > side else cv2.INTER_LINEAR)

    def measures(self) -> np.ndarray:
        """`shape.MEASURES`, or NaN without an outline. A filled box is no outline."""
        if self.mask is None or self.box is None or self.mask.sum() > 0.98 * self.box[2] * self.box[3]:
            return np.full(len(shape.MEASURES), np.nan, np.float32)
        return shape.measure(cv2.resize(self.mask.astype(np.uint8), None, fx=1, fy=self.aspect))


def stored_px(recipe: BreastRecipe) -> int:
    return recipe.input_px + 2 * round(recipe.input_px * (SLACK - 1) / 2)


def centre(regions: np.ndarray, size: int) -> np.ndarray:
    """Stored regions (..., side, side) without their slack."""
    edge = (regions.shape[-1] - size) // 2
    return regions[..., edge : edge + size, edge : edge + size]


def read_lesion(
    image: str | Path,
    mask: str | Path | None = None,
    box: Sequence[float] | np.ndarray | None = None,
    frame: int | None = None,
) -> Lesion:
    """Read an ultrasound image, and where its lesion is.

    Args:
        image: A picture, video or DICOM file.
        mask: A picture, LabelMe or volume file of the image's size. Its largest area is the lesion.
        box: x, y, width and height in pixels, from 0 at the top left. A mask takes precedence.
            With neither, the image is the region of interest.
        frame: The frame of a cine loop, from 1. Needed where the file has several.

    Returns:
        The lesion: its grey picture (rows, columns) as uint8, its box, and its mask as bool if one was given.
    """
    if frame is not None and not isinstance(frame, Integral):
        raise InputError(f"frame is {frame!r}; it must be a whole number, from 1.")
    image_path = as_path(image, "image")
    picture = read_picture(image_path, frame and int(frame))
    if mask is not None:
        mask_path = as_path(mask, "mask")
        if mask_path.exists() and mask_path.samefile(image_path):
            raise InputError(f"{image} is given as its own mask. Give the mask's file.")
        outline = _outline(mask_path, picture)
        lesion = Lesion(picture, cv2.boundingRect(outline.astype(np.uint8)), outline)
    else:
        lesion = Lesion(picture, None if box is None else _shown_box(as_box(box), picture), None)
    if min(lesion.bounds(1)[2:]) < SMALLEST_PX:
        raise InputError(f"the lesion in {image} is under {SMALLEST_PX} pixels across. Boxes are in pixels.")
    return lesion


def lesion_of_row(manifest: Manifest, row: Row) -> Lesion:
    box = None if row.get("mask") else box_of_row(row)
    mask = manifest.file(row, "mask") if row.get("mask") else None
    frame = whole_number(row["frame"], "frame") if row.get("frame") else None
    lesion = read_lesion(manifest.file(row, "image"), mask, box, frame)
    if box is not None:
        require_original_size(row, lesion.picture)
    return lesion


def as_box(value: object) -> Box:
    """Four numbers in any sequence or array."""
    try:
        x, y, width, height = np.asarray(value, float).reshape(4).tolist()
    except (TypeError, ValueError):
        raise InputError(f"a box must be four numbers, x, y, width and height, not {value!r:.60}.") from None
    return x, y, width, height


def _outline(path: Path, picture: Picture) -> np.ndarray:
    """The largest marked area, filled: people save outlines as well as areas, and leave specks."""
    if path.suffix.lower() == ".json":
        marked = sum(read_labelme(path, picture.grey.shape).values(), np.zeros(picture.grey.shape)) > 0
    else:
        marked = read_mask(path, picture)
    contours, _ = cv2.findContours(marked.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        raise InputError(f"the mask {path} is empty. Mark the lesion, or give a box.")
    filled = np.zeros(marked.shape, np.uint8)
    return cv2.drawContours(filled, [max(contours, key=cv2.contourArea)], -1, 1, cv2.FILLED).view(bool)


def _shown_box(box: Box, picture: Picture) -> Box:
    x, y, width, height = box
    if not np.isfinite(box).all() or min(width, height) < SMALLEST_PX:
        raise InputError(
            f"the box {x:g},{y:g},{width:g},{height:g} needs a width and height of {SMALLEST_PX} pixels or more."
        )
    for rows, columns in (picture.stored_shape, picture.grey.shape):
        if min(x, y) >= 0 and x + width <= columns + 1 and y + height <= rows + 1:
            inside = np.zeros((rows, columns), np.uint8)
            inside[round(y) : round(y + height), round(x) : round(x + width)] = 1
            return cv2.boundingRect(picture.align(inside, "the box"))
    raise InputError(
        f"the box {x:g},{y:g},{width:g},{height:g} lies off the {columns}×{rows} image. "
        "It is x, y, width, height in pixels from the top left."
    )
