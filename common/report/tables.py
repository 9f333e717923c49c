"""The report's tables, as data frames of plain values and `Number`s."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from common.evaluation import metrics
from common.report.blocks import Number
from common.report.methods import design
from common.report.prose import MEASURES, p_value, points, stated
from common.runs import Run


def _figures(figures: dict, keys: Sequence[str]) -> dict[str, Number]:
    return {MEASURES.get(key, key.upper()): stated(figures[key], figures["intervals"][key]) for key in keys}


def summary(runs: Sequence[tuple[str, Run]]) -> pd.DataFrame:
    rows = []
    for name, run in runs:
        info = run.info
        data_name = f"{info['data']['name']}, synthetic" if info["synthetic"] else info["data"]["name"]
        row = {"Run": name, "Data": data_name, "Test": design(run)}
        row |= {"Recipe": info["recipe"]["name"], "Patients": _patients_tested(run)}
        if "per_class" in run.metrics:
            row |= _figures(run.metrics, ("f_avg", "accuracy", "auc"))
        else:
            dice = run.metrics["dice"]
            row |= {f"Dice, {label}": stated(dice[label], run.metrics["dice_intervals"][label]) for label in dice}
        rows.append(row)
    return pd.DataFrame(rows, dtype=object)


def _patients_tested(run: Run) -> int:
    return run.metrics.get("patients") or run.scored["patient"].nunique()


def study(rows: pd.DataFrame) -> pd.DataFrame:
    """A study's table with headings in words, and p-values, epochs and times to a sensible precision."""
    words = MEASURES | {"p_auc": "p of AUC"}
    shown = {}
    for column, cells in rows.items():
        key = column.removeprefix("paper_")
        if key.endswith(("_epoch", "_seconds")):
            cells = cells.map(_rounded, na_action="ignore")
        elif key == "p_auc":
            cells = cells.map(p_value)
        heading = words.get(key, key.replace("_", " ").capitalize())
        shown[heading if key == column else f"Paper: {heading}"] = cells
    return pd.DataFrame(shown)


def _rounded(value: float) -> Number:
    return Number(f"{value:.1f}" if value < 100 and value % 1 else f"{value:.0f}", value)


def per_class(run: Run) -> pd.DataFrame:
    rows = []
    for name, figures in run.metrics["per_class"].items():
        row = {"Class": f"{name} (too few patients)" if figures["too_few"] else name, "n": figures["samples"]}
        row |= _figures(figures, ("sensitivity", "specificity", "ppv", "npv", "f", "auc"))
        if name in run.metrics.get("dice", ()):
            row["Pixel Dice"] = stated(run.metrics["dice"][name], run.metrics["dice_intervals"][name])
        rows.append(row)
    return pd.DataFrame(rows).rename(columns={"Sensitivity": "Accuracy = sensitivity"})


def agreement(run: Run) -> pd.DataFrame:
    """The error of each class's percentage, in percentage points."""
    return pd.DataFrame(
        {
            "Class": name,
            "Patients": len(errors["patients"]),
            "Bias": points(errors["bias"], errors["bias_interval"]),
            "Lower limit of agreement": points(errors["limits_of_agreement"][0]),
            "Upper limit of agreement": points(errors["limits_of_agreement"][1]),
            "Mean absolute error": points(errors["mean_absolute_error"]),
        }
        for name, errors in run.metrics["agreement"].items()
    )


def percentages(run: Run) -> pd.DataFrame:
    """Each patient's labelled and predicted percentage of each class."""
    rows = [
        (patient, name, percent["true"], percent["predicted"], percent["predicted"] - percent["true"])
        for name, errors in run.metrics["agreement"].items()
        for patient, percent in errors["patients"].items()
    ]
    table = pd.DataFrame(rows, columns=["Patient", "Class", "Labelled percent", "Predicted percent", "Error"])
    return table.sort_values("Patient", kind="stable")


def patients(run: Run) -> pd.DataFrame:
    """Each patient's share of samples classified correctly, the worst first."""
    truth, probabilities, _ = metrics.unpack(run.scored, run.classes)
    scored = run.scored.assign(
        correct=probabilities.argmax(axis=1) == truth, probability=probabilities[np.arange(len(truth)), truth]
    )
    table = scored.groupby("patient").agg(
        Samples=("correct", "size"),
        Classes=("truth", lambda names: ", ".join(sorted(set(names)))),
        Accuracy=("correct", "mean"),
        probability=("probability", "mean"),
    )
    table = table.sort_values(["Accuracy", "probability"]).reset_index(names="Patient")
    return table.rename(columns={"probability": "Mean probability of the true class"})
