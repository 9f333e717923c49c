"""A trained model's answers, for programs that go lesion by lesion."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from breastus.classifier import answers
from breastus.classifier.examiner import Examiner, Finding
from breastus.lesions.lesion import Lesion
from breastus.recipes import BreastRecipe
from common.arguments import Location
from common.errors import InputError
from common.networks.trained import TrainedModel


class Predictor:
    """Answers for one image at a time, loading the model once. A cross-validation's folds answer as an ensemble.

    Args:
        run: A `Run`, a run folder, a model file, or "builtin".
    """

    def __init__(self, run: Location) -> None:
        self.model = TrainedModel.open(run, BreastRecipe)
        self._examiner = Examiner(self.model)

    def __call__(self, *lesions: Lesion) -> dict[str, Any]:
        """The answer for one lesion.

        Args:
            lesions: One or more views of it, each from `read_lesion`. In a view with nothing marked, the finding
                that is likeliest to be malignant is taken.

        Returns:
            The columns of `predict`, without `id`.
        """
        return row(self.model, [answers.gravest(findings, self.model) for findings in self._examined(lesions)])

    def findings(self, lesion: Lesion) -> list[dict[str, Any]]:
        """The answer for each lesion that is found in an image.

        Args:
            lesion: From `read_lesion`, usually with nothing marked.

        Returns:
            The rows of `predict`, without `id`. Where nothing is found there is one, whose `flag` says so.
        """
        (findings,) = self._examined([lesion])
        return [row(self.model, [finding]) for finding in findings]

    def _examined(self, lesions: Sequence[Lesion]) -> list[list[Finding]]:
        if not lesions or not all(isinstance(lesion, Lesion) for lesion in lesions):
            raise InputError("a Predictor takes one or more results of read_lesion(image, mask=, box=).")
        return list(self._examiner.examine([lesion] for lesion in lesions))


def row(model: TrainedModel[BreastRecipe], views: Sequence[Finding]) -> dict[str, Any]:
    """The mean over the views in which the lesion was found. If any is flagged, there is no answer.

    Several views have no one box.
    """
    found = [view for view in views if view.number is not None or view.is_unfamiliar] or views
    flag = next((view.flag for view in found if view.flag), "")
    probabilities = np.mean([view.probabilities for view in found], axis=0)
    place = answers.place(found[0])
    if len(views) > 1:
        place = dict.fromkeys(answers.PLACE) | {"finding": place["finding"] and 1}
    answer = answers.answer(probabilities, flag, model.classes, model.positive_classes, model.threshold)
    return place | answer | {"synthetic": model.synthetic}
