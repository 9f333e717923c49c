"""Shapes drawn on one picture, as masks."""

import base64
import io
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from common.errors import InputError, reading
from common.files import read_json

_FINE = 5  # polygons are drawn this much finer, so that a pixel is inside where its centre is


def fill_polygon(points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Pixels whose centres lie in or on a polygon of (x, y) points, where (0, 0) is the first pixel's centre."""
    mask = np.zeros(size, bool)
    left, top = low = np.clip(np.floor(points.min(axis=0)), 0, size[::-1]).astype(int)
    right, bottom = np.clip(np.ceil(points.max(axis=0)) + 1, 0, size[::-1]).astype(int)
    if right > left and bottom > top:
        fine = np.zeros(((bottom - top) * _FINE, (right - left) * _FINE), np.uint8)
        cv2.fillPoly(fine, [np.rint((points - low) * _FINE * 16).astype(np.int32)], 1, shift=4)
        mask[top:bottom, left:right] = fine[::_FINE, ::_FINE]
    return mask


def centres_inside(points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """`fill_polygon` without its allowance at the edge, for polygons that were not traced along these pixels."""
    start, end = points, np.roll(points, -1, axis=0)
    all_rows = np.arange(size[0])[:, None]
    rows, edges = np.nonzero((start[:, 1] <= all_rows) != (end[:, 1] <= all_rows))
    step = end[edges] - start[edges]
    x = start[edges, 0] + (rows - start[edges, 1]) * step[:, 0] / step[:, 1]
    crossings = np.zeros((size[0], size[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, np.ceil(x).clip(0, size[1]).astype(int)), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def read_labelme(path: Path, size: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Polygons, rectangles, circles and masks by label."""
    drawing = read_json(path)
    masks: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(size, bool))
    with reading(path, "LabelMe"):
        height, width = drawing.get("imageHeight", size[0]), drawing.get("imageWidth", size[1])
        if (height, width) != size:
            raise InputError(
                f"{path} was drawn on a {width}×{height} image, not {size[1]}×{size[0]}. "
                "Give the image that it was drawn on."
            )
        for shape in drawing["shapes"]:
            points = np.array(shape["points"], float) - 0.5  # LabelMe counts from the first pixel's corner
            kind = shape.get("shape_type") or "polygon"
            if kind == "mask":
                masks[shape["label"]] |= _pasted(shape["mask"], shape["points"][0], size)
                continue
            if kind == "rectangle":
                (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
                points = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
            elif kind == "circle":
                around = np.linspace(0, 2 * np.pi, 90)
                points = points[0] + np.linalg.norm(points[1] - points[0]) * np.c_[np.cos(around), np.sin(around)]
            elif kind in ("point", "points", "line", "linestrip"):
                continue  # calipers and markers enclose nothing
            elif kind != "polygon":
                raise InputError(f"{path} holds a shape of type {kind!r}. Use polygons, rectangles, circles or masks.")
            masks[shape["label"]] |= fill_polygon(points, size)
    return dict(masks)


def _pasted(encoded: str, corner: list[float], size: tuple[int, ...]) -> np.ndarray:
    """A LabelMe mask shape: a PNG in base 64, whose first pixel is the image's pixel at `corner` (x, y)."""
    with Image.open(io.BytesIO(base64.b64decode(encoded))) as picture:
        mask = Image.new("L", (size[1], size[0]))
        mask.paste(picture.convert("L"), (int(corner[0]), int(corner[1])))
    return np.asarray(mask) > 0
