"""`compare --reader`, for a program and for the terminal."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from breastus.recipes import BreastRecipe
from common import console
from common.arguments import Location, as_path
from common.report import document
from common.report.blocks import as_numbers
from common.runs import Run

if TYPE_CHECKING:
    from breastus.validation.reader import Reading


@dataclass(frozen=True, eq=False)
class ReaderComparison:
    """Rates are from 0 to 1, with their 95% intervals in the columns "… low" and "… high". Counts are of images.

    Attributes:
        aucs: `Model AUC`, `Reader AUC`, their `Difference`, the paired jackknife's `p` and, where it holds, `DeLong p`.
        points: A row per rating: its images, and the reader's `Sensitivity` and `Specificity` from that rating up.
            Empty for scores with over 12 values.
        biopsies: A row per rule for a biopsy, with `Biopsies avoided` and `Cancers missed` against a biopsy for all.
            The model's rows need a run with a stored threshold.
        notes: How the column was read, and what was left out.
    """

    aucs: pd.DataFrame
    points: pd.DataFrame
    biopsies: pd.DataFrame
    notes: list[str]


def compare_reader(
    run: Location,
    column: str = "birads",
    *,
    scale: str | None = None,
    out: Location | None = None,
    overwrite: bool = False,
) -> ReaderComparison:
    """Compare a run's risk of malignancy with a reader's ratings of the same images.

    Args:
        run: A `Run` or run folder whose classes tell malignancy.
        column: A manifest column that the run kept: BI-RADS categories, or scores that rise with suspicion.
            Images without a rating, and those in category 0 or 6, are left out for reader and model alike.
        scale: "birads" or "score", where the column's name and values do not tell.
        out: An `.html` file for the tables and the ROC figure. An earlier comparison there is replaced.
        overwrite: Whether any other file there may be replaced.

    Returns:
        The tables, as numbers.
    """
    reading = _compared(run, column, scale, out, overwrite)
    aucs, points, biopsies = map(as_numbers, (reading.aucs, reading.points, reading.biopsies))
    return ReaderComparison(aucs, points, biopsies, reading.notes())


def show_reader(run: Location, column: str, scale: str | None, out: Location | None, overwrite: bool) -> None:
    from breastus.validation import page

    reading = _compared(run, column, scale, out, overwrite)
    for table in page.tables(reading):
        console.show(table.cells)
        print(f"{table.caption}\n")
    for note in reading.notes():
        print(f"Note: {note}")
    if reading.run.info["synthetic"]:
        print("This run is synthetic.")
    print(f"Page: {out}" if out else "--out FILE.html also draws the ROC curves.")


def _compared(run: Location, column: str, scale: str | None, out: Location | None, overwrite: bool) -> Reading:
    from breastus.validation import page  # these load matplotlib, which `breastus.api` should not wait for
    from breastus.validation.reader import Reading

    reading = Reading.of(Run.open(run, BreastRecipe.APPLICATION), str(column), scale)
    if out is not None:
        document.require_page(as_path(out, "out"), page.PURPOSE, overwrite)
        page.write_page(reading, as_path(out, "out"))
    return reading
