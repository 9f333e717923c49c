"""A data set's table: finding it, resolving its paths, and reading its rows without stopping at a bad one."""

import unicodedata
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import pandas as pd

from common import console
from common.errors import InputError
from common.loaders import columns
from common.loaders.tables import read_table

T = TypeVar("T")
Row = dict[str, str]


@dataclass
class Manifest:
    """Rows of text by row number. `problems` stop training; `notes` go into every result."""

    path: Path
    rows: pd.DataFrame
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    published_columns: tuple[str, ...] = ()  # a published layout's columns that reach the outputs
    inputs: set[Path] = field(default_factory=set)  # every file, or folder of DICOM files, read so far

    def __post_init__(self) -> None:
        if self.path.is_file():
            self.inputs.add(self.path)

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
        """The file that a cell names, whatever its slashes and letter case. It is recorded in `inputs`."""
        path = self._located(row.get(column, ""), column)
        self.inputs.add(path)
        return path

    def _located(self, text: str, column: str) -> Path:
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

    def kept(self, keep: Sequence[str] = ()) -> pd.DataFrame:
        """The columns that reach the outputs, by row number: the standard ones, a published layout's, and `keep`.

        It leaves out `id` and `patient`, which the caller writes itself, and adds to `notes` if it withholds a column.
        """
        names, notes = columns.choose(self.rows, keep, self.published_columns)
        self.notes += [note for note in notes if note not in self.notes]
        return self.rows[names]

    def unused(self, used: Collection[str], keep: Sequence[str] = ()) -> list[str]:
        """The columns that are neither read nor kept."""
        known = {"id", "patient", "fold", "synthetic", *used, *self.kept(keep)}
        return [name for name in self.rows if name not in known]

    def table_beside(self, stem: str, required: Collection[str]) -> tuple[Path, pd.DataFrame] | None:
        """A further table in the data set's folder, such as `classes.csv`."""
        path = find_table(self.folder, stem)
        if path is None:
            return None
        self.inputs.add(path)
        return path, read_table(path, required)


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
