"""The report's table of figures by fold and by the manifest's columns."""

import numpy as np
import pandas as pd

from common.evaluation import intervals, metrics
from common.report.prose import MEASURES, stated
from common.runs import Run

MOST_VALUES = 12
BANDS = 4
NAMED_COLUMNS = ("fold", "device", "site", "group")  # a number in one of these is a name, and is never banded
NOT_GIVEN = "not given"


def table(run: Run) -> pd.DataFrame:
    """A measure is left empty where it has no interval, or where the subgroup lacks a class that it averages."""
    columns = list(run.info["data"]["subgroups"])
    if run.info["folds"] > 1:
        columns.insert(0, "fold")
    rows = []
    for column in columns:
        groups = grouped(run.predictions[column], run.predictions["patient"])
        for value, predictions in run.predictions.groupby(groups, observed=True):
            rows.append({"Subgroup": column, "Value": value} | _row(run, predictions))
    return pd.DataFrame(rows)


def grouped(cells: pd.Series, patients: pd.Series) -> pd.Series:
    """Each sample's subgroup, as ordered categories. Many numbers are banded, and many names pooled.

    All are missing where a column has many values and none has enough patients, as with an identifier.
    """
    cells = cells.str.strip()
    numbers = pd.to_numeric(cells.str.replace(",", ".").str.removesuffix("Y"), errors="coerce")  # DICOM's 045Y
    numbers = numbers.where(np.isfinite(numbers))
    if numbers.nunique() > MOST_VALUES and cells.name not in NAMED_COLUMNS:
        by_band = numbers.groupby(pd.qcut(numbers, BANDS, duplicates="drop"), observed=True)
        bands = by_band.transform("min").map("{:g}".format) + " to " + by_band.transform("max").map("{:g}".format)
        cells = cells.where(numbers.isna(), bands)

    given = cells != ""
    sizes = patients[given].groupby(cells[given]).nunique()
    names = list(numbers[given].groupby(cells[given]).min().sort_values(kind="stable").index)
    if len(names) > MOST_VALUES:
        kept = sizes[sizes >= intervals.FEWEST_PATIENTS].nlargest(MOST_VALUES - 1).index
        if kept.empty:
            return pd.Series(pd.Categorical([None] * len(cells)), cells.index)
        pooled = f"{len(names) - len(kept)} other values"
        cells = cells.where(cells.isin(kept) | ~given, pooled)
        names = [*(name for name in names if name in kept), pooled]
    return cells.where(given, NOT_GIVEN).astype(pd.CategoricalDtype(list(dict.fromkeys([*names, NOT_GIVEN]))))


def _row(run: Run, predictions: pd.DataFrame) -> dict[str, object]:
    truth, probabilities, patient = metrics.unpack(predictions, run.classes)
    judged = np.array([not run.metrics["per_class"][name]["too_few"] for name in run.classes])
    positive = np.isin(run.classes, run.info["positive_classes"])
    overall, _ = metrics.estimates(truth, probabilities, patient, judged, positive)
    if not np.isin(np.flatnonzero(judged), truth).all():
        del overall["f_avg_judged"]
        if not positive.any():
            del overall["auc"]

    row: dict[str, object] = {"Samples": len(truth), "Patients": int(patient.max() + 1)}
    if positive.any():
        row["Patients with cancer"] = len(set(patient[positive[truth]]))
    has_rare_class = not judged[run.predictions["truth"].drop_duplicates().map(run.classes.index)].all()
    f_avg = MEASURES["f_avg_judged" if has_rare_class else "f_avg"]
    for key, heading in (("f_avg_judged", f_avg), ("accuracy", MEASURES["accuracy"]), ("auc", MEASURES["auc"])):
        estimate = overall.get(key)
        row[heading] = stated(estimate.value, estimate.interval) if estimate and estimate.estimable else stated(None)
    return row
