"""Figures beyond those of the classes: on other histology, on outlines, and on images with nothing marked."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from breastus.data.dataset import Lesions
from breastus.labels import NORMAL
from common.evaluation import intervals, roc


def of(
    table: pd.DataFrame,
    lesions: Lesions,
    in_classes: np.ndarray,
    malignant_classes: Collection[str],
    findings: Mapping[int, dict[str, Any]],
) -> dict[str, dict[str, Any]]:
    """`further` in `metrics.json`, from a row per sample. A figure for which the data has no case is left out."""
    patient = table["patient"].to_numpy()
    sides, is_unmarked = lesions.sides[table.index], lesions.markings[table.index] == "nothing"
    is_cancer = np.where(in_classes, table["truth"].isin(malignant_classes), sides == "malignant")
    is_normal, is_answered = sides == NORMAL, (table["flag"] == "").to_numpy()
    has_finding = table["finding"].notna().to_numpy()
    figures = {}

    def add(key: str, name: str, estimate: intervals.Estimate) -> None:
        figures[key] = {"name": name, "value": estimate.value, "interval": estimate.interval}

    def add_mean(key: str, name: str, values: np.ndarray, among: np.ndarray) -> None:
        if among.any():
            index = pd.factorize(patient[among])[0]
            estimate = intervals.proportion(np.bincount(index, values[among]), np.bincount(index))
            add(key, f"{name}, of {among.sum():,}", estimate)

    def add_auc(key: str, name: str, among: np.ndarray) -> None:
        likelihood = table["malignancy"].fillna(0).to_numpy()
        add(key, name, roc.auc(is_cancer[among], likelihood[among], pd.factorize(patient[among])[0]))

    dice = np.array([findings[index]["dice"] for index in table.index], float)
    add_mean("dice", "Mean Dice of its outlines against the masks", dice, np.isfinite(dice))
    add_mean("cancers_with_finding", "Unmarked cancers with a finding", has_finding, is_cancer & is_unmarked)
    add_mean("normal_with_finding", "Normal images with a finding", has_finding, is_normal & is_unmarked)
    if not malignant_classes:
        return figures
    if (~in_classes & ~is_normal).any():
        add_auc("auc_with_other_histology", "Malignancy AUC, with other histology", ~is_normal & is_answered)
    if not is_answered[~is_normal].all():
        add_auc("auc_with_unanswered", "Malignancy AUC of all lesions, with no answer counted as benign", ~is_normal)
    if table["threshold"].notna().all():
        suspicious = table["suspicious"].eq(True).to_numpy()
        add_mean("normal_suspicious", "Normal images called suspicious", suspicious, is_normal)
        if not is_answered[is_cancer].all():
            add_mean(
                "sensitivity_with_unanswered", "Sensitivity with no answer counted as a miss", suspicious, is_cancer
            )
    return figures
