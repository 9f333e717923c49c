"""Reading an image with its mask, box or point."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path

import cv2
import numpy as np

from breastus import labels
from breastus.lesions.boxes import Box, box_of_row, require_original_size
from breastus.lesions.contours import contours_by_size, filled
from breastus.lesions.lesion import Lesion, Point, box_around
from breastus.recipes import BreastRecipe
from common.arguments import as_path
from common.errors import InputError, unknown
from common.loaders.manifests import Manifest, Row
from common.loaders.outlines import read_labelme
from common.loaders.pictures import Picture, read_mask, read_picture
from common.loaders.tables import whole_number
from common.networks.trained import TrainedModel

SMALLEST_PX = 4
SPECK = 0.025  # a further area of a mask is a slip of the hand if its sides are under this share of the image's
MOST_LESIONS = 50
_YES, _NO = ("yes", "y", "true", "1", "1.0"), ("no", "n", "false", "0", "0.0", "")
Numbers = Sequence[float] | np.ndarray


class EmptyMaskError(InputError):
    pass


def read_lesion(
    image: str | Path,
    mask: str | Path | None = None,
    box: Numbers | None = None,
    frame: int | None = None,
    *,
    point: Numbers | None = None,
    cropped: bool = False,
) -> Lesion:
    """Read an ultrasound image, and which lesion is meant. With nothing marked, a `Predictor` finds the lesions.

    Args:
        image: A picture, video or DICOM file.
        mask: A picture, LabelMe or volume file of the image's size. Its largest area is the lesion.
        box: x, y, width and height in pixels, from 0 at the top left. A mask takes precedence.
        frame: The frame of a cine loop, from 1. Needed where the file has several.
        point: x and y of a pixel in the lesion. A mask or box takes precedence.
        cropped: With nothing marked, the image is already the region around one lesion.

    Returns:
        The lesion: its grey picture (rows, columns) as uint8, its box, and its mask as bool if one was given.
    """
    return read_lesions(image, mask, box, frame, point=point, cropped=cropped)[0]


def read_lesions(
    image: str | Path,
    mask: str | Path | None = None,
    box: Numbers | None = None,
    frame: int | None = None,
    *,
    point: Numbers | None = None,
    cropped: bool = False,
) -> list[Lesion]:
    """As `read_lesion`, with a lesion for each separate area of a mask, the largest first."""
    if frame is not None and not isinstance(frame, Integral):
        raise InputError(f"frame is {frame!r}; it must be a whole number, from 1.")
    image_path = as_path(image, "image")
    picture = read_picture(image_path, frame and int(frame))
    if mask is not None:
        mask_path = as_path(mask, "mask")
        if mask_path.exists() and mask_path.samefile(image_path):
            raise InputError(f"{image} is given as its own mask. Give the mask's file.")
        lesions = [Lesion(picture, box_around(area), area) for area in _areas(mask_path, picture)]
    elif box is not None:
        lesions = [Lesion(picture, _shown_box(as_box(box), picture))]
    elif point is not None:
        lesions = [Lesion(picture, point=_shown_point(as_point(point), picture))]
    else:
        lesions = [Lesion(picture, cropped=cropped)]
    if min(lesions[0].bounds(1)[2:]) < SMALLEST_PX:
        raise InputError(f"the lesion in {image} is under {SMALLEST_PX} pixels across. Boxes are in pixels.")
    return lesions


def lesions_of_row(manifest: Manifest, row: Row, cropped: bool = False) -> list[Lesion]:
    """`cropped` is for rows whose own `cropped` cell is empty. A `normal` image may have an empty mask."""
    box = None if row.get("mask") else box_of_row(row)
    mask = manifest.file(row, "mask") if row.get("mask") else None
    frame = whole_number(row["frame"], "frame") if row.get("frame") else None
    image, is_normal = manifest.file(row, "image"), labels.is_normal(row.get("label", ""))
    cropped = is_cropped(row) if row.get("cropped") else cropped
    try:
        lesions = read_lesions(image, mask, box, frame, cropped=cropped)
    except EmptyMaskError:
        if not is_normal:
            raise
        return read_lesions(image, frame=frame, cropped=cropped)
    if box is not None:
        require_original_size(row, lesions[0].picture)
    return lesions


def takes_crops(model: TrainedModel[BreastRecipe]) -> bool:
    """Whether it was trained on ready crops, and so takes an image with nothing marked as one."""
    return bool(model.abouts[0].get("cropped"))


def is_cropped(row: Row) -> bool:
    text = row.get("cropped", "").strip().lower().replace(",", ".")
    if text not in (*_YES, *_NO):
        raise unknown("value of cropped", row["cropped"], ("yes", "no"))
    return text in _YES


def as_box(value: object) -> Box:
    """Four numbers in any sequence or array."""
    try:
        x, y, width, height = np.asarray(value, float).reshape(4).tolist()
    except TypeError, ValueError:
        raise InputError(f"a box must be four numbers, x, y, width and height, not {value!r:.60}.") from None
    return x, y, width, height


def as_point(value: object) -> Point:
    try:
        x, y = np.asarray(value, float).reshape(2).tolist()
    except TypeError, ValueError:
        raise InputError(f"a point must be two numbers, x and y, not {value!r:.60}.") from None
    return x, y


def _areas(path: Path, picture: Picture) -> list[np.ndarray]:
    """The marked areas, filled and the largest first: people save outlines as well as areas, and leave specks."""
    if path.suffix.lower() == ".json":
        marked = sum(read_labelme(path, picture.grey.shape).values(), np.zeros(picture.grey.shape)) > 0
    else:
        marked = read_mask(path, picture)
    contours = contours_by_size(marked)
    if not contours:
        raise EmptyMaskError(f"the mask {path} is empty. Mark the lesion, or give a box.")
    largest, *others = contours
    least_area = max(SMALLEST_PX**2, SPECK**2 * marked.size)
    others = [
        contour
        for contour in others
        if cv2.contourArea(contour) >= least_area and min(cv2.boundingRect(contour)[2:]) >= SMALLEST_PX
    ]
    if len(others) >= MOST_LESIONS:
        raise InputError(f"the mask {path} has {len(others) + 1} separate areas. At most {MOST_LESIONS} are read.")
    return [filled(contour, marked.shape) for contour in (largest, *others)]


def _shown_box(box: Box, picture: Picture) -> Box:
    x, y, width, height = box
    if not np.isfinite(box).all() or min(width, height) < SMALLEST_PX:
        raise InputError(
            f"the box {x:g},{y:g},{width:g},{height:g} needs a width and height of {SMALLEST_PX} pixels or more."
        )
    return _as_shown(box, picture, f"the box {x:g},{y:g},{width:g},{height:g}", "x, y, width, height")


def _shown_point(point: Point, picture: Picture) -> Point:
    x, y = point
    left, top, *_ = _as_shown((np.floor(x), np.floor(y), 1, 1), picture, f"the point {x:g},{y:g}", "x, y")
    return left, top


def _as_shown(box: Box, picture: Picture, name: str, form: str) -> Box:
    """Turned with the picture. It is taken to be in the stored pixels, unless it fits only the turned ones."""
    x, y, width, height = box
    for rows, columns in (picture.stored_shape, picture.grey.shape):
        if 0 <= x < columns and 0 <= y < rows and x + width <= columns + 1 and y + height <= rows + 1:
            inside = np.zeros((rows, columns), np.uint8)
            inside[round(y) : round(y + height), round(x) : round(x + width)] = 1
            return box_around(picture.align(inside, name))
    raise InputError(f"{name} lies off the {columns}×{rows} image. It is {form} in pixels from the top left.")
