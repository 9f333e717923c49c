"""Opening a manifest of CT scans, for training and for mapping alike."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from common.loaders.manifests import Manifest, Row, open_manifest, row_list
from common.loaders.paths import locate
from common.loaders.pictures import SUFFIXES
from common.loaders.volumes import is_volume
from lungild.data.annotated import PICTURE_COLUMNS

COLUMNS = ("image", "labels", "lungs", "series", "slice", "patch", "label", *PICTURE_COLUMNS)
_MASK_WORD = re.compile(r"(?i)lung|lobe|mask|seg|(?<![a-z])roi")
_MASK_PATH = re.compile(r"(?i)(lung|lobe)s?[ _-]?(mask|seg)|(^|[\\/_-])(lungs|lobes|masks?)([\\/._-]|$)")


def open_scan_manifest(
    data: Path, required: Collection[str], layouts: Collection[Callable[[Path], Manifest | None]] = ()
) -> Manifest:
    """A table or a data set's folder. A column that is not read but seems to name lung masks is among its `problems`.

    Without that, lungs that were found would silently stand in for the user's.
    """
    manifest = open_manifest(data, required, layouts)
    manifest.clear_missing(("lungs", "series", *PICTURE_COLUMNS))
    if "series" in manifest.rows:  # pandas writes 3 as 3.0 in a column with empty cells
        manifest.rows["series"] = manifest.rows["series"].str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
    records = manifest.rows.to_dict("index")
    for column in manifest.unused(COLUMNS):
        numbers = [n for n, row in records.items() if not row.get("lungs") and _names_mask(manifest, column, row)]
        if numbers:
            manifest.problems.append(
                f"{row_list(numbers)}: the column {column} looks like lung masks, but is not read. "
                "Rename it to lungs, or delete it if it is something else."
            )
    return manifest


def _names_mask(manifest: Manifest, column: str, row: Row) -> bool:
    """Whether a cell names a file or folder, and its column or its path speaks of lungs or masks."""
    text = row[column]
    path_says_so = _MASK_PATH.search(text) and not _MASK_PATH.search(row.get("image", ""))
    if not text or not (_MASK_WORD.search(column) or path_says_so):
        return False
    if text.lower().endswith((*SUFFIXES, ".json")) or is_volume(Path(text)):
        return True
    return bool(re.search(r"[\\/]", text)) and locate(manifest.folder, text) is not None
