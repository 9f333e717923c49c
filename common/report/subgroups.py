"""The report's table of figures by fold and by the manifest's columns."""

import numpy as np
import pandas as pd

from common.evaluation import intervals, metrics
from common.evaluation.risk import Risks
from common.report.blocks import Number
from common.report.prose import MEASURES, stated
from common.runs import Run

MOST_VALUES = 12
BANDS = 4
NAMED_COLUMNS = ("fold", "device", "site", "group")  # a number in one of these is a name, and is never banded
NOT_GIVEN = "not given"
WITHHELD = stated(None, ())


def table(run: Run) -> pd.DataFrame:
    """A measure is left empty where it has no interval, or where the subgroup lacks a class that it averages."""
    columns = list(run.info["data"]["subgroups"])
    if run.info["folds"] > 1:
        columns.insert(0, "fold")
    risks = Risks.of(run) if run.info["positive_classes"] else None
    rows = []
    for column in columns:
        groups = grouped(run.scored[column], run.scored["patient"])
        for value, predictions in run.scored.groupby(groups, observed=True):
            row = {"Subgroup": column, "Value": value} | _row(run, predictions)
            if risks and risks.has_threshold.any():
                row |= _at_operating_point(risks.where((groups == value).to_numpy()))
            rows.append(row)
    return pd.DataFrame(rows)


def numbers_in(cells: pd.Series) -> pd.Series:
    """NaN where a cell holds no number. DICOM writes an age as 045Y."""
    numbers = pd.to_numeric(cells.str.strip().str.replace(",", ".").str.removesuffix("Y"), errors="coerce")
    return numbers.where(np.isfinite(numbers))


def is_measurement(numbers: pd.Series) -> bool:
    return numbers.nunique() > MOST_VALUES and numbers.name not in NAMED_COLUMNS


def grouped(cells: pd.Series, patients: pd.Series) -> pd.Series:
    """Each sample's subgroup, as ordered categories. Many numbers are banded, and many names pooled.

    All are missing where a column has many values and none has enough patients, as with an identifier.
    """
    cells, numbers = cells.str.strip(), numbers_in(cells)
    cells = cells.groupby(cells.str.casefold()).transform("first")  # F and f are one
    if is_measurement(numbers):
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

    row: dict[str, object] = {run.sample_noun.capitalize(): len(truth), "Patients": int(patient.max() + 1)}
    if positive.any():
        row[f"{run.sample_noun.capitalize()} with {run.recipe.FINDING.case}"] = int(positive[truth].sum())
        row[f"Patients with {run.recipe.FINDING.case}"] = len(set(patient[positive[truth]]))
    has_rare_class = not judged[run.scored["truth"].drop_duplicates().map(run.classes.index)].all()
    f_avg = MEASURES["f_avg_judged" if has_rare_class else "f_avg"]
    for key, heading in (("f_avg_judged", f_avg), ("accuracy", MEASURES["accuracy"]), ("auc", MEASURES["auc"])):
        estimate = overall.get(key)
        row[heading] = stated(estimate.value, estimate.interval) if estimate and estimate.estimable else WITHHELD
    return row


def _at_operating_point(risks: Risks) -> dict[str, Number]:
    rates, row = risks.rates_at_operating_point(), {}
    for key in ("sensitivity", "specificity"):
        interval = rates["intervals"][key]
        row[MEASURES[key]] = stated(rates[key], interval) if np.isfinite(interval).all() else WITHHELD
    return row
