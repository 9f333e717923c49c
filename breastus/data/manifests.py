"""Opening a manifest of lesions, for training and for prediction alike."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath

import pandas as pd

from breastus.data import layouts
from breastus.lesions.boxes import BOX_COLUMNS, has_box, with_percent_named
from common.errors import InputError
from common.loaders.manifests import Manifest, Row, open_manifest, row_list
from common.loaders.paths import locate, readable
from common.loaders.pictures import SUFFIXES, read_picture
from common.loaders.volumes import is_volume

_OPTIONAL = ("pathology", "mask", "frame", "lesion", "cropped", *BOX_COLUMNS)
COLUMNS = ("image", "label", *_OPTIONAL)
ANSWER_COLUMNS = "finding x y width height prediction malignancy threshold suspicious unfamiliar flag".split()  # noqa: SIM905

_MASK_NAME = re.compile(r"(?!(has|is|with|no)_)(\w+_)?masks?(_?(path|file|name|url|id|image|img|png|\d+))*")
_MASK_WORD = re.compile(r"(?i)mask|seg(?!ment\b)|outline|contour|annot|label|ground.?truth|(?<![a-z])(gt|roi)(?![a-z])")
_BOX_WORD = r"(b?box|bounding_?box|roi|rect|rectangle|lesion|crop|tumou?r)"
_EDGE = r"(min|max|[012]|left|right|top|bottom|start|end|cent(er|re)|c|px|pixels?|pos|coord|top_?left|upper_?left)"
_COORDINATE_NAME = re.compile(
    rf"({_BOX_WORD}_?)?([xy]_?{_EDGE}|{_EDGE}_?[xy]|top|(min|max)_?(row|col)|(row|col)_?(min|max))"
    rf"|{_BOX_WORD}_?([xy]|[0-3])|[xy]_{_BOX_WORD}"
)
_SHAPE_NAME = re.compile(r"box|roi|rect|coord|poly|point|shape|region|annot|contour|outline|seg|rle|label")
_NUMBER = r"-?\d+(\.\d+)?"
_NUMBER_LIST = re.compile(rf"[\[({{\s]*{_NUMBER}([\s,;\[\]()]+{_NUMBER}){{3,}}[\])}}\s]*")


def open_lesion_manifest(data: Path, required: Collection[str]) -> Manifest:
    """A table or a data set's folder. A column that is not read but seems to mark the lesions is among its `problems`.

    Without that, such a table would give answers for whole pictures.
    """
    manifest = open_manifest(data, required, layouts.PUBLISHED)
    manifest.clear_missing(_OPTIONAL)
    manifest.rows = with_percent_named(manifest.rows)
    unused = manifest.unused(COLUMNS)
    records = manifest.rows.to_dict("index") if unused else {}
    maskless = {number: row for number, row in records.items() if not row.get("mask")}
    box_columns: dict[str, list[int]] = {}
    for column in unused:
        filled = [number for number, row in maskless.items() if row[column]]
        unmarked = [number for number in filled if not has_box(maskless[number])]
        if any(_names_mask(manifest, column, maskless[number]) for number in _spread(filled)):
            manifest.problems.append(
                f"{row_list(filled)}: the column {column} looks like the lesions' masks, but is not read. "
                "Rename it to mask, or delete it if it is something else."
            )
        elif any(_holds_coordinates(column, maskless[number][column]) for number in unmarked):
            box_columns[column] = unmarked
    if box_columns:
        numbers = sorted(set().union(*box_columns.values()))
        manifest.problems.append(
            f"{row_list(numbers)}: what looks like the lesion's box or outline is not read ({', '.join(box_columns)}). "
            "Give a mask, or the columns x, y, width, height or xmin, ymin, xmax, ymax. "
            "If the images are already cropped, delete it."
        )
    return manifest


def kept_columns(manifest: Manifest, keep: Sequence[str]) -> pd.DataFrame:
    """`Manifest.kept`, refusing a name that the answers have."""
    kept = manifest.kept(keep)
    for name in set(kept) & set(ANSWER_COLUMNS):
        raise InputError(f"--keep {name}: the outputs have a column of that name. Rename it in the manifest.")
    return kept


def sample_ids(manifest: Manifest) -> pd.Series:
    """The `id` column, or else the image's file name; with the row number where that is not unique."""
    rows = manifest.rows
    ids = rows["image"].map(lambda text: PureWindowsPath(readable(text)).stem)
    if "id" in rows:
        ids = rows["id"].where(rows["id"] != "", ids)
    return ids.where(~ids.duplicated(keep=False), ids + "#" + rows.index.astype(str))


def _spread(numbers: list[int]) -> list[int]:
    """About five rows from all over the table, for a test that opens files."""
    return numbers[:: max(1, len(numbers) // 5)]


def _names_mask(manifest: Manifest, column: str, row: Row) -> bool:
    """By the column's name, by the file's name, or by what the file shows."""
    text = row[column]
    if _MASK_NAME.fullmatch(column):
        return True
    is_picture = text.lower().endswith(SUFFIXES)
    if not (is_picture or text.lower().endswith((".json", ".xml")) or is_volume(Path(text))):
        return False
    if _MASK_WORD.search(column) or (_MASK_WORD.search(text) and not _MASK_WORD.search(row["image"])):
        return True
    path = locate(manifest.folder, text)
    try:
        return path is not None and is_picture and read_picture(path, 1).looks_like_mask
    except InputError:
        return False


def _holds_coordinates(column: str, text: str) -> bool:
    numbers = len(re.findall(_NUMBER, text))
    if _COORDINATE_NAME.fullmatch(column):
        return numbers > 0
    return numbers >= 4 and bool(_NUMBER_LIST.fullmatch(text) or _SHAPE_NAME.search(column))
