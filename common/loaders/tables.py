"""CSV and xlsx tables as people save them. Every cell stays text."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from bs4 import UnicodeDammit

from common.errors import InputError, reading
from common.loaders.limits import LIMITS, require_within

HEADER_WITHIN_ROWS = 30
Rows = list[list[str]]


def canonical(name: str) -> str:
    """One spelling for a column or class name: `Ground-glass ` becomes `ground_glass`."""
    return re.sub(r"[\s_\-()\[\]]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def read_table(path: Path, required: Collection[str] = ()) -> pd.DataFrame:
    """Text cells under canonical column names, indexed by the row number that a spreadsheet shows.

    The header, separator and sheet are the first that give the most `required` columns.
    """
    with reading(path, "CSV or xlsx"):
        require_within(path, "bytes in a table", path.stat().st_size)
        readings = list(_sheets(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _splittings(path))

    def fitness(cells: list[str]) -> tuple[int, int]:
        names = [canonical(cell) for cell in cells if cell.strip()]
        return len(set(names) & set(required)), min(len(names), 2)

    headers = [(rows, at) for at in range(HEADER_WITHIN_ROWS) for rows in readings if at < len(rows)]
    if not any(any(rows[at]) for rows, at in headers):
        raise InputError(f"{path} is empty.")
    rows, at = max(headers, key=lambda header: fitness(header[0][header[1]]))
    require_within(path, "rows", len(rows))
    names = [canonical(cell) for cell in rows[at]]
    if twice := sorted({name for name in names if name and names.count(name) > 1}):
        raise InputError(f"{path} has two columns named {twice[0]!r}. Rename or delete one.")
    if missing := [name for name in required if name not in names]:
        raise InputError(f"{path} has no column named {' or '.join(missing)}. It needs {', '.join(required)}.")

    records = {}
    for number, row in enumerate(rows[at + 1 :], start=at + 2):
        cells = [_clean(cell) for cell in row]
        if not any(cells) or row == rows[at]:
            continue
        if row is rows[-1] and row[-1].endswith("\n"):
            raise InputError(f"{path}, row {number}: a quote is never closed. Close it or delete it.")
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, row {number}: more cells than the header has. Quote values that hold the separator."
            )
        records[number] = cells[: len(names)] + [""] * (len(names) - len(cells))
    if not records:
        raise InputError(f"{path} has a header and no rows.")
    table = pd.DataFrame(list(records.values()), index=list(records), columns=names, dtype=str)
    return table[[name for name in names if name]]


def number(text: str, column: str, *, may_be_thousands: bool = True) -> float:
    """A cell as a number, with a decimal point or comma."""
    plain = re.sub(r"\s", "", text).replace("−", "-").replace("–", "-")
    if may_be_thousands and re.fullmatch(r"[-+]?[1-9]\d?[.,]\d{3}", plain):
        raise InputError(
            f"{column} is {text!r}, which could be a decimal or a number in the thousands. Write it like 1024 or 1.02."
        )
    try:
        value = float(plain.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{column} is {repr(text) if text else 'empty'}; it must be a number.")
    return value


def whole_number(text: str, column: str) -> int:
    value = number(text, column)
    if not value.is_integer():
        raise InputError(f"{column} is {text!r}; it must be a whole number.")
    return int(value)


def _clean(cell: str) -> str:
    """Remove invisible characters and surplus spaces, which would make two patients of one."""
    return " ".join(re.sub("[\0\ufeff\u200b\u200e\u200f]", "", unicodedata.normalize("NFC", cell)).split())


def _splittings(path: Path) -> Iterator[Rows]:
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    for separator in ",;\t|":
        if separator == "," or separator in text:
            reader = csv.reader(io.StringIO(text + "\n", newline=None), delimiter=separator, skipinitialspace=True)
            yield list(islice(reader, LIMITS["rows"] + 1))


def _sheets(path: Path) -> Iterator[Rows]:
    from openpyxl import load_workbook

    for sheet in load_workbook(path, data_only=True).worksheets:
        rows = [[_shown(cell) for cell in row] for row in islice(sheet.iter_rows(), LIMITS["rows"] + 1)]
        for merged in sheet.merged_cells.ranges:  # a patient's cell merged down over their images
            for row in rows[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        yield rows


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it, so that 7 formatted as 000 stays the id 007."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)
