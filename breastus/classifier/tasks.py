"""What all lesion tasks share: their scoring, with the operating point for malignancy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import pandas as pd

from breastus.classifier import answers, further_figures
from breastus.data.dataset import Lesions
from breastus.labels import NORMAL
from breastus.lesions.lesion import centre
from breastus.recipes import BreastRecipe
from common.data.splits import Split
from common.evaluation import calibration, classification
from common.evaluation.scoring import Outcome, Scores
from common.training.task import BaselineTask, Task

PICTURE_PX = 128


@dataclass(frozen=True, eq=False)
class LesionTask(Task[BreastRecipe]):
    """An outcome's details may hold `findings`: a record for each sample examined, from `RegionTask.test`."""

    lesions: Lesions

    @property
    def positive_classes(self) -> list[str]:
        return self.lesions.malignant_classes

    def score(self, splits: Sequence[Split], outcomes: Sequence[Outcome]) -> Scores:
        findings = {
            record["sample"]: record | {"fold": split.fold}
            for split, outcome in zip(splits, outcomes, strict=True)
            for record in outcome.details.get("findings", ())
        }
        scores = classification.score(self, splits, outcomes, lambda index: self._picture(index, findings.get(index)))
        thresholds: dict[str, float | None] = {}
        if self.positive_classes and "threshold" in outcomes[0].details:
            point, thresholds = self._operating_point(scores.predictions, splits, outcomes[0].details["threshold"])
            if point["threshold"] is not None:
                figures = scores.figures | {"operating_point": point}
                scores = replace(scores, figures=figures, threshold=point["threshold"])
        if not findings:
            return scores
        table = self._table([findings[index] for index in sorted(findings)], outcomes[0].details["model"], thresholds)
        in_classes = self.samples.labels[table.index] >= 0
        in_predictions = in_classes | (self.lesions.sides[table.index] == NORMAL)
        figures = {
            "further": further_figures.of(table, self.lesions, in_classes, self.positive_classes, findings),
            "withheld": table["flag"][in_classes & (table["flag"] != "")].value_counts().to_dict(),
        }
        return replace(
            scores,
            predictions=table[in_predictions],
            other_predictions=None if in_predictions.all() else table[~in_predictions],
            figures=scores.figures | figures,
        )

    def _table(
        self, findings: list[dict[str, Any]], model: dict[str, Any], thresholds: dict[str, float | None]
    ) -> pd.DataFrame:
        """The columns of every run, then the others that `predict` gives. It is indexed by sample."""
        samples, rows = self.samples, []
        for found in findings:
            probabilities = classification.as_written(np.array(found["probabilities"], float))
            threshold = thresholds.get(found["fold"])
            answer = answers.answer(
                probabilities, found["flag"], model["classes"], model["positive_classes"], threshold
            )
            merged = classification.as_written(probabilities @ np.array(model["merging"]))
            in_classes = {f"p_{name}": p for name, p in zip(samples.classes, merged, strict=True)}
            rows.append({"fold": found["fold"]} | in_classes | found["place"] | answer)
        index = [found["sample"] for found in findings]
        table = pd.DataFrame(rows, index).astype(dict.fromkeys(answers.PLACE, "Int64")).join(samples.table)
        table["truth"] = table["truth"].where(table["truth"] != "", self.lesions.sides[index])
        first = ["id", "patient", "fold", "truth", *(f"p_{name}" for name in samples.classes), *samples.subgroups]
        table = table[[*first, *(name for name in rows[0] if name not in first)]]
        return table.assign(synthetic=model["synthetic"] or samples.synthetic)

    def _operating_point(
        self, table: pd.DataFrame, splits: Sequence[Split], fixed: float | None
    ) -> tuple[dict[str, Any], dict[str, float | None]]:
        """Set from the pooled folds if there are several. Otherwise it is the one that the model came with.

        Also the threshold at which each fold is judged.
        """
        table = table.dropna(subset=[f"p_{name}" for name in self.positive_classes])
        cancer, patient = table["truth"].isin(self.positive_classes).to_numpy(), table["patient"].to_numpy()
        likelihood = table[[f"p_{name}" for name in self.positive_classes]].to_numpy().sum(axis=1)
        wanted, fold = self.recipe.sensitivity, table["fold"].to_numpy()
        if len(splits) > 1:
            point = calibration.operating_point(cancer, likelihood, patient, fold, wanted)
            of_others = calibration.fold_thresholds(cancer, likelihood, patient, fold, wanted)
            thresholds = {name: value for name, value in zip(fold, of_others, strict=True) if np.isfinite(value)}
            return point | {"set_on": "out-of-fold predictions"}, thresholds
        if fixed is None:
            return {"threshold": None}, {}
        point = calibration.reached(cancer, likelihood >= fixed, patient) | {"threshold": fixed}
        point |= {"set_on": "the model", "positives": None, "too_few": False}
        validation = self.samples.table.iloc[splits[0].validation]
        if not validation.empty:
            cancers = validation["patient"][validation["truth"].isin(self.positive_classes)].nunique()
            too_few = calibration.too_few(cancers, wanted)
            point |= {"set_on": "validation patients", "positives": cancers, "too_few": too_few}
        return point, {splits[0].fold: fixed}

    def _picture(self, index: int, found: dict[str, Any] | None) -> np.ndarray:
        (lesion,) = self.lesions.read_again([index])
        if found and not lesion.cropped:
            lesion = replace(lesion, box=tuple(found["place"][name] for name in answers.PLACE[1:]))
        region = centre(lesion.without_banner().region(self.recipe), self.recipe.input_px)
        return cv2.resize(region, (PICTURE_PX, PICTURE_PX))


class FeaturesTask(LesionTask, BaselineTask[BreastRecipe]):
    def classify(self, split: Split, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        from breastus.classifier.baselines import discriminant_analysis

        return discriminant_analysis(self.samples, self.lesions, split)
