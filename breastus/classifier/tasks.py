"""What all lesion tasks share: their scoring, with the operating point for malignancy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import pandas as pd

from breastus.data.dataset import Lesions
from breastus.lesions.regions import centre
from breastus.recipes import BreastRecipe
from common.data.splits import Split
from common.evaluation import calibration, classification, metrics
from common.evaluation.scoring import Outcome, Scores
from common.training.task import BaselineTask, Task

PICTURE_PX = 128


@dataclass(frozen=True, eq=False)
class LesionTask(Task[BreastRecipe]):
    lesions: Lesions

    @property
    def positive_classes(self) -> list[str]:
        return self.lesions.malignant_classes

    def score(self, splits: Sequence[Split], outcomes: Sequence[Outcome]) -> Scores:
        scores = classification.score(self, splits, outcomes, self._picture)
        for name in outcomes[0].details.get("less_input", ()):
            probabilities = [np.array(outcome.details["less_input"][name]) for outcome in outcomes]
            table = classification.predictions(self, splits, probabilities)
            summary = metrics.summarise(table, self.samples.classes, self.positive_classes)
            figures = {key: summary[key] for key in ("auc", "accuracy", "ece", "intervals")}
            scores.figures.setdefault("less_input", {})[name] = figures
        if self.positive_classes and "threshold" in outcomes[0].details:
            point = self._operating_point(scores.predictions, splits, outcomes[0].details["threshold"])
            if point["threshold"] is not None:
                return replace(
                    scores, figures=scores.figures | {"operating_point": point}, threshold=point["threshold"]
                )
        return scores

    def _operating_point(self, table: pd.DataFrame, splits: Sequence[Split], fixed: float | None) -> dict[str, Any]:
        """Set from the pooled folds if there are several. Otherwise it is the one that the model came with."""
        cancer, patient = table["truth"].isin(self.positive_classes).to_numpy(), table["patient"].to_numpy()
        likelihood = table[[f"p_{name}" for name in self.positive_classes]].to_numpy().sum(axis=1)
        wanted = self.recipe.sensitivity
        if len(splits) > 1:
            point = calibration.operating_point(cancer, likelihood, patient, table["fold"].to_numpy(), wanted)
            return point | {"set_on": "out-of-fold predictions"}
        if fixed is None:
            return {"threshold": None}
        point = calibration.reached(cancer, likelihood >= fixed, patient) | {"threshold": fixed}
        validation = self.samples.table.iloc[splits[0].validation]
        if validation.empty:
            return point | {"set_on": "the model", "positives": None, "too_few": False}
        cancers = validation["patient"][validation["truth"].isin(self.positive_classes)].nunique()
        too_few = calibration.too_few(cancers, wanted)
        return point | {"set_on": "validation patients", "positives": cancers, "too_few": too_few}

    def _picture(self, index: int) -> np.ndarray:
        return cv2.resize(centre(self.lesions.regions[index], self.recipe.input_px), (PICTURE_PX, PICTURE_PX))


class FeaturesTask(LesionTask, BaselineTask[BreastRecipe]):
    def classify(self, split: Split, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        from breastus.classifier.baselines import discriminant_analysis

        return discriminant_analysis(self.samples, self.lesions, split)
