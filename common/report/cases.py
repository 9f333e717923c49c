"""Who was studied: the flow of cases from the data's rows to the test, and the tested patients' characteristics."""

import numpy as np
import pandas as pd

from common.report import subgroups
from common.report.blocks import Number, Part, Table
from common.runs import Run

SETS = {"train": "Training", "validation": "Validation", "test": "Test"}


def flow(run: Run) -> Part:
    recorded = run.info.get("flow")
    paragraphs = [] if recorded else ["This run did not record how many rows it read and left out."]
    tables = [
        Table("flow", steps(run), "A patient drops out only if all their rows do." if recorded else ""),
        Table("data", classes(run)),
    ]
    if run.info["command"] != "evaluate":
        tables.append(Table("sets", sets(run)))
    return Part("Flow of cases", paragraphs, tables)


def steps(run: Run) -> pd.DataFrame:
    """A count that does not apply, or that the run did not record, is empty."""
    recorded, data, noun = run.info.get("flow"), run.info["data"], run.sample_noun
    rows: list[tuple[str, int | None, int | None, int | None]] = []
    if recorded:
        why = recorded["why_left_out"]
        left_out = f"Left out: {why}" if why else f"Without {noun} of the classes"
        rows.append(("Read", recorded["rows"], None, recorded["patients"]))
        rows.append((left_out, recorded["rows_left_out"], None, recorded["patients_left_out"]))
    if coarse := data["coarsely_labelled"]:
        rows.append(("In no one class: the label fits several", None, coarse, None))
    if without_finding := (recorded or {}).get("without_finding"):
        rows.append(("In no class: labelled as showing nothing", None, without_finding, None))
    rows.append(("In the classes", None, data["samples"], data["patients"]))
    if unanswered := run.metrics.get("unanswered"):
        rows.append(("Given no answer", None, unanswered, None))
    rows.append(("Tested", None, run.metrics["samples"], run.metrics["patients"]))
    table = pd.DataFrame(rows, columns=["Step", "Rows", noun.capitalize(), "Patients"], dtype=object)
    return table.dropna(axis=1, how="all").map(lambda cell: "" if cell is None else cell)


def classes(run: Run) -> pd.DataFrame:
    tested, noun = run.metrics["per_class"], run.sample_noun.capitalize()
    rows = [
        (name, counts["samples"], counts["patients"], tested[name]["samples"], tested[name]["patients"])
        for name, counts in run.info["data"]["per_class"].items()
    ]
    return pd.DataFrame(rows, columns=["Class", noun, "Patients", f"{noun} tested", "Patients tested"])


def sets(run: Run) -> pd.DataFrame:
    """The size of each fold's sets."""
    names = {"train": "Calibration", "test": "Test"} if run.info["command"] == "calibrate" else SETS
    rows = []
    for index, split in enumerate(run.info["splits"]):
        row = {"Fold": split["fold"]}
        for part, name in names.items():
            if run.info.get("flow"):
                row[f"{name} {run.sample_noun}"] = run.info["flow"]["samples"][index][part]
            row[f"{name} patients"] = len(split[part])
        rows.append(row)
    return pd.DataFrame(rows)


def cohort(run: Run) -> Part:
    title = "The tested patients"
    table = characteristics(run)
    if len(table) == 1:
        return Part(title, ["The data gave no characteristics, such as the manifest columns age, sex, site or device."])
    caption = f"Numbers of patients. Each counts in every row and column in which they have {run.sample_noun}."
    return Part(title, tables=[Table("cohort", table, caption, naming_columns=2)])


def characteristics(run: Run) -> pd.DataFrame:
    """A measurement such as age gives its median and quartiles; any other kept column, patients by value."""
    predictions = run.scored
    patient, positive = predictions["patient"], predictions["truth"].isin(run.info["positive_classes"])
    sides = {"All": pd.Series(True, predictions.index)}
    if run.info["positive_classes"]:
        case = run.recipe.FINDING.case
        sides |= {f"With {case}": positive, f"Without {case}": ~positive}

    def counted(chosen: pd.Series) -> list[Number]:
        return [_share(patient[chosen & side].nunique(), patient[side].nunique()) for side in sides.values()]

    rows: list[list[object]] = [["Patients", "", *(patient[side].nunique() for side in sides.values())]]
    for column in run.info["data"]["subgroups"]:
        numbers = subgroups.numbers_in(predictions[column])
        if subgroups.is_measurement(numbers) or (column == "age" and numbers.notna().any()):
            medians = [_median(numbers[side].groupby(patient).mean().dropna()) for side in sides.values()]
            rows.append([column, "median (quartiles)", *medians])
            if numbers.isna().any():
                rows.append([column, "no number given", *counted(numbers.isna())])
        else:
            groups = subgroups.grouped(predictions[column], patient).cat.remove_unused_categories()
            rows += [[column, value, *counted(groups == value)] for value in groups.cat.categories]
    return pd.DataFrame(rows, columns=["Characteristic", "Value", *sides])


def _share(count: int, total: int) -> Number:
    return Number(f"{count} ({count / total:.0%})" if total else "0", count)


def _median(values: pd.Series) -> Number:
    if values.empty:
        return Number("–", np.nan)
    low, median, high = values.quantile([0.25, 0.5, 0.75])
    return Number(f"{median:.4g} ({low:.4g} to {high:.4g})", median, (low, high))
