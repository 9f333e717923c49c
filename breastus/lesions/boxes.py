"""A lesion's box from a manifest's columns, as annotation tools write them."""

import numpy as np
import pandas as pd

from common.errors import InputError
from common.loaders.manifests import Row
from common.loaders.pictures import Picture
from common.loaders.tables import number

Box = tuple[float, float, float, float]  # x, y, width, height; the first pixel is (0, 0)
_PIXELS = ("x", "y", "width", "height")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SPACED_CORNERS = ("x_min", "y_min", "x_max", "y_max")
_PERCENT = ("x_percent", "y_percent", "width_percent", "height_percent")
_ORIGINAL_SIZE = ("original_width", "original_height")
BOX_COLUMNS = (*_PIXELS, *_CORNERS, *_SPACED_CORNERS, *_PERCENT, *_ORIGINAL_SIZE, "rotation")


def overlap(first: Box, second: Box) -> float:
    """Two boxes' intersection over their union."""
    a, b = np.array(first, float), np.array(second, float)
    shared = (np.minimum(a[:2] + a[2:], b[:2] + b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return float(shared / (a[2:].prod() + b[2:].prod() - shared))


def has_box(row: Row) -> bool:
    return _filled_columns(row) is not None


def box_of_row(row: Row) -> Box | None:
    """In pixels."""
    columns = _filled_columns(row)
    if columns is None:
        return None
    x, y, width, height = _numbers(row, columns)
    if columns in (_CORNERS, _SPACED_CORNERS):
        return x, y, width - x, height - y
    if columns == _PERCENT:
        if row.get("rotation") and number(row["rotation"], "rotation") % 360:
            raise InputError(f"the box is rotated by {row['rotation']}°. Draw it upright, or give a mask.")
        across, down = (size / 100 for size in _numbers(row, _ORIGINAL_SIZE))
        return x * across, y * down, width * across, height * down
    return x, y, width, height


def require_original_size(row: Row, picture: Picture) -> None:
    """Refuse a box that was drawn on a picture of another size."""
    if all(row.get(name) for name in _ORIGINAL_SIZE):
        (width, height), (rows, columns) = _numbers(row, _ORIGINAL_SIZE), picture.stored_shape
        if (width, height) != (columns, rows):
            raise InputError(
                f"original_width and original_height say {width:g}×{height:g}, but the image is {columns}×{rows}. "
                "Give the box in the image's pixels, without those columns."
            )


def with_percent_named(rows: pd.DataFrame) -> pd.DataFrame:
    """Rename x, y, width and height to `x_percent` and so on, where they are Label Studio's percentages.

    That tool writes them beside `original_width` and `original_height`, with decimals and within 100.
    """
    if not {*_PIXELS, *_ORIGINAL_SIZE} <= set(rows) or set(_PERCENT) & set(rows):
        return rows
    cells = rows[list(_PIXELS)].apply(lambda column: column.str.replace(",", "."))
    boxes = cells.apply(pd.to_numeric, errors="coerce").dropna()
    if boxes.empty or (boxes > 100.5).any(axis=None):
        return rows
    if (boxes % 1 == 0).all(axis=None):
        raise InputError(
            "x, y, width and height may be pixels, or percent of original_width and original_height. For pixels, "
            "delete those two columns; for percent, rename the four to x_percent, y_percent and so on."
        )
    return rows.rename(columns=dict(zip(_PIXELS, _PERCENT, strict=True)))


def _filled_columns(row: Row) -> tuple[str, ...] | None:
    """Tables often give the image's own width and height, so only a first corner says that a box is meant."""
    for columns in (_PIXELS, _CORNERS, _SPACED_CORNERS, _PERCENT):
        if row.get(columns[0]) or row.get(columns[1]):
            return columns
    return None


def _numbers(row: Row, columns: tuple[str, ...]) -> list[float]:
    return [number(row.get(name, ""), name, may_be_thousands=columns != _PERCENT) for name in columns]
