"""The folder of a synthetic data set."""

from collections.abc import Iterable
from pathlib import Path

from common import outputs
from common.arguments import Location, as_path
from common.files import read_csv


def claim(out: Location, file_columns: Iterable[str], overwrite: bool) -> Path:
    """`out` as a path, if it is empty or holds phantoms whose manifest has these columns."""

    def is_ours(folder: Path) -> bool:
        rows = read_csv(folder / "manifest.csv")
        return {"patient", "synthetic", *file_columns} <= set(rows) and bool(
            rows["patient"].str.fullmatch(r"seed\d+-phantom\d+").all()
        )

    folder = as_path(out, "out")
    outputs.require_folder(folder, "set of these phantoms", is_ours, replaces=(), overwrite=overwrite)
    return folder
