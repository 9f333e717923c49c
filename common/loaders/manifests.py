"""A data set's table: finding it, resolving its paths, and reading its rows without stopping at a bad one."""

import re
import unicodedata
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import pandas as pd

from common import console
from common.errors import InputError
from common.loaders.tables import read_table

T = TypeVar("T")
Row = dict[str, str]

_IDENTITY = re.compile(r"name|birth|born|geb|naiss|nasc|address|phone|mail|accession|(^|_)(dob|mrn|nom|ssn)(_|$)")
_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{8}"
MOST_SUBGROUPS = 20


@dataclass
class Manifest:
    """Rows of text by row number. `problems` stop training; `notes` go into every result."""

    path: Path
    rows: pd.DataFrame
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def name(self) -> str:
        return self.folder.resolve().name if self.path.stem.lower() == "manifest" else self.path.resolve().stem

    @property
    def synthetic(self) -> bool:
        return "synthetic" in self.rows and self.rows["synthetic"].str.lower().isin(["yes", "true", "1"]).any()

    def file(self, row: Row, column: str) -> Path:
        """The file that a cell names, whatever its slashes and letter case."""
        text = row.get(column, "")
        if not text:
            raise InputError(f"{column} is empty; it must name a file.")
        if (self.folder / text).exists():
            return self.folder / text
        written = PureWindowsPath(text.strip('"'))
        # A path from another computer is matched by its longest tail that exists here.
        for start in range(1, len(written.parts)) if written.drive else [0]:
            if found := find(self.folder, *written.parts[start:]):
                return found
        raise InputError(f"{column} {text} does not exist. Paths are relative to {self.folder}.")

    def read_each(self, read: Callable[[Row], T]) -> dict[int, T]:
        """`read` of every row that it accepts, by row number. The others become problems."""

        def attempt(row: Row) -> T | InputError:
            try:
                if row.get("patient") == "":
                    raise InputError("patient is empty; every row needs one, to keep patients apart.")
                return read(row)
            except InputError as error:
                return error

        found = {}
        pool = ThreadPoolExecutor(2)
        try:
            results = console.track(pool.map(attempt, self.rows.to_dict("records")), "Reading", len(self.rows))
            for result, number in zip(results, self.rows.index, strict=True):
                if isinstance(result, InputError):
                    self.problems.append(f"row {number}: {result}")
                else:
                    found[number] = result
        finally:
            pool.shutdown(cancel_futures=True)
        return found

    def subgroups(self, used: Collection[str]) -> pd.DataFrame:
        """The other columns, less any that could identify someone: names, dates, values few patients share."""
        most = min(MOST_SUBGROUPS, self.rows["patient"].nunique() // 2)
        reserved = {"id", "patient", "fold", "truth", "group", "row", "synthetic", "likely", *used}
        kept = [
            name
            for name, cells in self.rows.items()
            if name not in reserved
            and not name.startswith("p_")
            and not _IDENTITY.search(name)
            and not cells.str.match(_DATE).any()
            and 1 < cells.nunique() <= most
        ]
        return self.rows[kept]


def find(folder: Path, *parts: str) -> Path | None:
    """The one path under a folder with these parts, ignoring letter case and Unicode form."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    for part in parts:
        if (folder / part).exists():
            folder /= part
            continue
        alike = [path for path in folder.glob("*") if folded(path.name) == folded(part)]
        if len(alike) != 1:
            return None
        folder = alike[0]
    return folder


def find_table(folder: Path, stem: str) -> Path | None:
    tables = [path for suffix in (".csv", ".xlsx") if (path := find(folder, stem + suffix))]
    if len(tables) > 1:
        raise InputError(f"{folder} holds both {stem}.csv and {stem}.xlsx. Remove the one that is out of date.")
    return tables[0] if tables else None


def open_manifest(
    data: Path, required: Collection[str], layouts: Collection[Callable[[Path], Manifest | None]] = ()
) -> Manifest:
    """A table, a folder holding `manifest.csv`, or a folder that one of the published `layouts` knows."""
    if path := find_table(data, "manifest") if data.is_dir() else data:
        rows = read_table(path, required)
        # P01 and p01 are one patient: reading them as two would put that patient on both sides of a split.
        if "patient" in rows:
            rows["patient"] = rows["patient"].groupby(rows["patient"].str.casefold()).transform("first")
        return Manifest(path, rows)
    for layout in layouts:
        if manifest := layout(data):
            return manifest
    raise InputError(f"{data} holds no manifest.csv and is no known data set. Its columns: {', '.join(required)}.")


def listed(folder: Path, rows: list[Row], notes: Collection[str] = ()) -> Manifest | None:
    """The manifest of a layout that has no table of its own."""
    if not rows:
        return None
    return Manifest(folder, pd.DataFrame(rows, index=range(1, len(rows) + 1)).fillna(""), notes=list(notes))


def visible_files(folder: Path) -> list[Path]:
    """Every file under a folder, less the hidden ones that desktops leave."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
