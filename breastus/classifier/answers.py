"""A finding as a row of a table. `predict` and a run's `predictions.csv` share these columns."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from breastus.classifier.examiner import Finding, is_objection
from breastus.recipes import BreastRecipe
from common.networks.trained import TrainedModel

PLACE = ("finding", "x", "y", "width", "height")


def place(finding: Finding) -> dict[str, Any]:
    """Its number and box. A ready crop's box is the whole image."""
    if finding.number is None:
        return dict.fromkeys(PLACE)
    return dict(zip(PLACE, (finding.number, *map(round, finding.classified.bounds(1))), strict=True))


def answer(
    probabilities: np.ndarray,
    flag: str,
    classes: Sequence[str],
    malignant_classes: Collection[str],
    threshold: float | None,
) -> dict[str, Any]:
    """The threshold decides between benign and malignant, and `prediction` is the likeliest class on that side."""
    is_malignant = np.array([name in malignant_classes for name in classes])
    likelihood = float(probabilities[is_malignant].sum())
    suspicious = None if flag or threshold is None or not malignant_classes else bool(likelihood >= threshold)
    possible = probabilities if suspicious is None else np.where(is_malignant == suspicious, probabilities, -1)
    columns: dict[str, Any] = {"prediction": None if flag else classes[int(possible.argmax())]}
    columns |= {f"p_{name}": float(p) for name, p in zip(classes, probabilities, strict=True)}
    if malignant_classes:
        columns |= {"malignancy": likelihood, "threshold": threshold, "suspicious": suspicious}
    return columns | {"unfamiliar": is_objection(flag), "flag": flag}


def gravest(findings: Sequence[Finding], model: TrainedModel[BreastRecipe]) -> Finding:
    """The one that stands for its image: the likeliest to be malignant, of those with an answer."""
    is_malignant = np.isin(model.classes, model.positive_classes)
    return max(findings, key=lambda finding: -1 if finding.flag else finding.probabilities[is_malignant].sum())
