"""The report's tables, as data frames of plain values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from common.evaluation import metrics
from common.report.prose import MEASURES, stated
from common.runs import Run

SUBGROUP_RESAMPLES = 500
PUBLISHED = {
    "lungild": "F_avg 0.855 and accuracy 0.856, on 7 patterns, with patients shared between training and test",
    "breastus": "accuracy 0.858, sensitivity 0.930, specificity 0.931 and AUC 0.976, on 578 images",
}


def _figures(figures: dict, keys: Sequence[str]) -> dict[str, str]:
    return {MEASURES.get(key, key.upper()): stated(figures[key], figures["intervals"][key]) for key in keys}


def summary(runs: Sequence[tuple[str, Run]]) -> pd.DataFrame:
    rows = []
    for name, run in runs:
        info = run.info
        design = {"cv": f"{info['folds']} folds", "train": "hold-out", "evaluate": "other data"}[info["command"]]
        if info["recipe"].get("split") == "patch":
            design += ", patients shared"
        row = {"Run": name, "Data": info["data"]["name"] + ", synthetic" * info["synthetic"], "Test": design}
        row |= {"Recipe": info["recipe"]["name"], "Patients": run.metrics["patients"]}
        rows.append(row | _figures(run.metrics, ("f_avg", "accuracy", "auc")))
    return pd.DataFrame(rows)


def study(rows: pd.DataFrame) -> pd.DataFrame:
    """A study's table with headings in words, and epochs and times to a sensible precision."""
    words = MEASURES | {"p_auc": "p of AUC"}
    shown = {}
    for column, cells in rows.items():
        key = column.removeprefix("paper_")
        if key.endswith(("_epoch", "_seconds")):
            cells = cells.map(lambda value: f"{value:.{int(value < 100 and value % 1 > 0)}f}", na_action="ignore")
        shown["Paper: " * (key != column) + words.get(key, key.replace("_", " ").capitalize())] = cells
    return pd.DataFrame(shown)


def data(run: Run) -> pd.DataFrame:
    tested = run.metrics["per_class"]
    rows = [
        (name, own["samples"], own["patients"], tested[name]["samples"], tested[name]["patients"])
        for name, own in run.info["data"]["per_class"].items()
    ]
    return pd.DataFrame(rows, columns=["Class", "Samples", "Patients", "Samples tested", "Patients tested"])


def per_class(run: Run) -> pd.DataFrame:
    rows = []
    for name, own in run.metrics["per_class"].items():
        row = {"Class": name + " (too few patients)" * own["too_few"], "n": own["samples"]}
        row |= _figures(own, ("sensitivity", "specificity", "ppv", "npv", "f", "auc"))
        if "dice" in run.metrics:
            row["Pixel Dice"] = stated(run.metrics["dice"][name], run.metrics["dice_intervals"][name])
        rows.append(row)
    return pd.DataFrame(rows).rename(columns={"Sensitivity": "Accuracy = sensitivity"})


def subgroups(run: Run) -> pd.DataFrame:
    rows = []
    for column in ["fold"] * (run.info["folds"] > 1) + run.info["data"]["subgroups"]:
        for value, own in run.predictions.groupby(column):
            figures = metrics.summarise(own, run.classes, run.info["positive_classes"], SUBGROUP_RESAMPLES)
            row = {"Subgroup": column, "Value": value, "Samples": len(own), "Patients": figures["patients"]}
            rows.append(row | _figures(figures, ("f_avg", "accuracy", "auc")))
    return pd.DataFrame(rows)


def patients(run: Run) -> pd.DataFrame:
    """Each patient's share of samples classified correctly, the worst first."""
    truth, probabilities, _ = metrics.unpack(run.predictions, run.classes)
    scored = run.predictions.assign(
        correct=probabilities.argmax(axis=1) == truth, own=probabilities[np.arange(len(truth)), truth]
    )
    table = scored.groupby("patient").agg(
        Samples=("correct", "size"),
        Classes=("truth", lambda names: ", ".join(sorted(set(names)))),
        Accuracy=("correct", "mean"),
        own=("own", "mean"),
    )
    table = table.sort_values(["Accuracy", "own"]).reset_index(names="Patient")
    return table.rename(columns={"own": "Mean probability of the true class"})
