"""What a page is made of. A table shows figures as text, and its download holds them as numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from common.console import figure
from common.files import to_csv
from common.report import style


@dataclass(frozen=True, eq=False)
class Number:
    """A cell that reads as `text`. Whatever is withheld is NaN."""

    text: str
    value: float
    limits: tuple[float, float] | None = None  # None for a kind of figure that never has them

    def __str__(self) -> str:
        return self.text


def as_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each `Number` as its value, and its limits in the further columns "… low" and "… high"."""
    columns = {}
    for heading, cells in table.items():
        columns[heading] = [cell.value if isinstance(cell, Number) else cell for cell in cells]
        limits = [cell.limits if isinstance(cell, Number) else None for cell in cells]
        if any(limits):
            lows, highs = zip(*(pair or (np.nan, np.nan) for pair in limits), strict=True)
            columns |= {f"{heading} low": list(lows), f"{heading} high": list(highs)}
    return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False)
class Table:
    name: str  # of its download
    cells: pd.DataFrame
    caption: str = ""
    shown_rows: int | None = None  # the download has all
    naming_columns: int = 1  # the first ones, which together name a row

    @property
    def headings(self) -> list[str]:
        return [self.cells.columns[0], *self.cells.columns[self.naming_columns :]]

    @property
    def rows(self) -> list[tuple[str, list[tuple[str, str]]]]:
        """Each row's name, and its other cells as their text and the brackets that follow it."""
        rows = []
        for row in self.cells.astype(object)[: self.shown_rows].itertuples(index=False):
            name = ": ".join(figure(cell) for cell in row[: self.naming_columns] if cell != "")
            rows.append((name, [_split(cell) for cell in row[self.naming_columns :]]))
        return rows

    def url(self, synthetic: bool) -> str:
        numbers = as_numbers(self.cells)
        return style.data_url(
            "text/csv;charset=utf-8", to_csv(numbers.assign(Data="synthetic") if synthetic else numbers)
        )


def _split(cell: object) -> tuple[str, str]:
    if isinstance(cell, Number) and cell.limits and " (" in cell.text:
        text, _, rest = cell.text.partition(" (")
        return text, f"({rest}"
    return figure(cell), ""


@dataclass(frozen=True)
class Plot:
    name: str  # of its download
    svg: str
    caption: str
    points: Table | None = None  # what it draws, as a further download

    @property
    def url(self) -> str:
        return style.data_url("image/svg+xml", self.svg)


@dataclass(frozen=True, eq=False)
class Part:
    """Shown in this order, under one heading."""

    title: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()
    pictures: Sequence[tuple[np.ndarray, str]] = ()  # each with its caption
    is_gallery: bool = False  # whether those are small ones of one size


@dataclass(frozen=True, eq=False)
class Chapter:
    title: str
    name: str  # with which its downloads' names start
    parts: Sequence[Part]
    synthetic: bool = False
    cautions: Sequence[str] = ()
    footnote: str = ""


def file_name(*words: str) -> str:
    """For a download: users' names become letters, digits and hyphens."""
    return re.sub(r"\W+", "-", "-".join(words)).strip("-")
