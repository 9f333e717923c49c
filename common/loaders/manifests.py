"""A data set's table: finding it, resolving its paths, and reading its rows without stopping at a bad one."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath

import pandas as pd

from common import console
from common.errors import InputError, abridged
from common.loaders import columns
from common.loaders.paths import find_table, is_foreign, locate, readable
from common.loaders.tables import read_table

Row = dict[str, str]
_MISSING = ("na", "n/a", "#n/a", "nan", "null", "<na>")  # an empty cell, as R, pandas and databases export it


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

    @cached_property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def name(self) -> str:
        named_by_folder = self.path.stem.lower() == "manifest"
        return readable(self.folder.resolve().name if named_by_folder else self.path.resolve().stem)

    @property
    def synthetic(self) -> bool:
        return "synthetic" in self.rows and self.rows["synthetic"].str.lower().isin(["yes", "true", "1"]).any()

    def file(self, row: Row, column: str) -> Path:
        """The file that a cell names, whatever its slashes and letter case. It is recorded in `inputs`."""
        text = row.get(column, "")
        if not text:
            raise InputError(f"{column} is empty; it must name a file.")
        path = locate(self.folder, text)
        if path is None:
            raise InputError(f"{column} {text} does not exist. Paths are relative to {self.folder}.")
        if is_foreign(text) and (rival := self._rival(row, column, path)):
            raise InputError(
                f"{column} {text} does not exist, or cannot be told from {rival}: both would be {path}. "
                f"Copy the folders as they were, or write paths relative to {self.folder}."
            )
        self.inputs.add(path)
        return path

    def _rival(self, row: Row, column: str, path: Path) -> str | None:
        """Another file's path that also leads to `path` here: in the same column, or elsewhere in the row."""
        written = PureWindowsPath(row[column].strip('"'))
        others = list(self._foreign_paths.get((column, written.name.casefold()), ()))
        if column != "image":
            others += [text for name, text in row.items() if name == "image" or is_foreign(text)]
        differing = (text for text in others if PureWindowsPath(text.strip('"')) != written)
        return next((text for text in differing if locate(self.folder, text) == path), None)

    @cached_property
    def _foreign_paths(self) -> dict[tuple[str, str], list[str]]:
        """By column and file name."""
        found: dict[tuple[str, str], list[str]] = {}
        for column in self.rows:
            for text in filter(is_foreign, self.rows[column].unique()):
                found.setdefault((column, PureWindowsPath(text.strip('"')).name.casefold()), []).append(text)
        return found

    def read_each[T](self, read: Callable[[Row], T]) -> dict[int, T]:
        """`read` of every row that it accepts, by row number. The others become problems."""

        def attempt(row: Row) -> T | InputError:
            try:
                if row.get("patient") == "":
                    raise InputError(
                        "patient is empty; every row needs one, so that no patient is in both training and test."
                    )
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

    def clear_missing(self, optional: Collection[str]) -> None:
        """Empty the cells that say NA or the like, in the `optional` columns that are there."""
        for name in set(optional) & set(self.rows):
            self.rows[name] = self.rows[name].mask(self.rows[name].str.lower().isin(_MISSING), "")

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


def open_manifest(
    data: Path, required: Collection[str], layouts: Collection[Callable[[Path], Manifest | None]] = ()
) -> Manifest:
    """A table, a folder holding `manifest.csv`, or a folder that one of the published `layouts` knows."""
    path = find_table(data, "manifest") if data.is_dir() else data
    if path is not None:
        rows = read_table(path, required)
        # P01 and p01 are one patient: reading them as two would put that patient on both sides of a split.
        if "patient" in rows:
            rows["patient"] = rows["patient"].groupby(rows["patient"].str.casefold()).transform("first")
        manifest = Manifest(path, rows)
        manifest.clear_missing(["fold"])
        return manifest
    for layout in layouts:
        if published := layout(data):
            return published
    raise InputError(
        f"{data} holds no manifest.csv and is not a known data set. "
        f"Add a manifest.csv with the columns {', '.join(required)}."
    )


def listed(folder: Path, rows: list[Row], notes: Collection[str] = ()) -> Manifest | None:
    """The manifest of a layout that has no table of its own."""
    if not rows:
        return None
    rows = [{column: readable(text) for column, text in row.items()} for row in rows]
    return Manifest(folder, pd.DataFrame(rows, index=range(1, len(rows) + 1)).fillna(""), notes=list(notes))


def row_list(numbers: Collection[int], most: int = 10) -> str:
    """Row numbers for a message: "row 2", "rows 2, 3" or "rows 2, 3 and 40 more"."""
    shown = abridged(list(numbers), most)
    return f"row {shown}" if len(numbers) == 1 else f"rows {shown}"


def visible_files(folder: Path) -> list[Path]:
    """Every file under a folder, less the hidden ones that desktops leave."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
