"""Scoring a classifier, whose outcomes hold `probabilities` (test sample, class), NaN where it gave no answer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from common.data.splits import Split
from common.errors import InputError
from common.evaluation import metrics
from common.evaluation.scoring import Outcome, Scorer, Scores
from common.files import FLOAT_FORMAT

MISTAKES = 12


def score(
    scorer: Scorer[Any],
    splits: Sequence[Split],
    outcomes: Sequence[Outcome],
    picture: Callable[[int], np.ndarray],
    place: Callable[[int], str] | None = None,
) -> Scores:
    """For the report's worst mistakes, `picture` gives a sample as uint8, always of one size.

    `place` says where it lies in the data. Without that, its manifest row does.
    """
    samples = scorer.samples
    table = predictions(scorer, splits, [outcome.arrays["probabilities"] for outcome in outcomes])
    answered = table.dropna(subset=[f"p_{name}" for name in samples.classes])
    if answered.empty:
        raise InputError(f"the model gives no answer for any of {samples.name}. `predict` says why.")
    worst = _worst_mistakes(answered, samples.classes)
    places = [place(index) if place else f"row {samples.table['row'].iloc[index]}" for index in worst]
    pictures = {
        "mistakes": np.array([picture(index) for index in worst], np.uint8),
        "ids": samples.table["id"].to_numpy(str)[worst],
        "places": np.array(places, str),
        "kernels": outcomes[0].arrays.get("kernels", np.empty((0, 1, 1))),
    }
    figures = metrics.summarise(answered, samples.classes, scorer.positive_classes)
    return Scores(table, figures | {"unanswered": len(table) - len(answered)}, pictures)


def predictions(scorer: Scorer[Any], splits: Sequence[Split], probabilities: Sequence[np.ndarray]) -> pd.DataFrame:
    """The rows of `predictions.csv`, indexed by sample, from each split's probabilities."""
    samples = scorer.samples
    tested = samples.table.iloc[np.concatenate([split.test for split in splits])]
    tested = tested.assign(fold=[split.fold for split in splits for _ in split.test])
    scores = pd.DataFrame(
        as_written(np.concatenate(probabilities)), tested.index, [f"p_{name}" for name in samples.classes]
    )
    return pd.concat(
        [tested[["id", "patient", "fold", "truth"]], scores, tested[samples.subgroups]], axis=1
    ).sort_index()


def as_written(probabilities: np.ndarray) -> np.ndarray:
    """Rounded as in the file, so that anyone who recomputes a figure gets the same."""
    return np.strings.mod(FLOAT_FORMAT, probabilities.astype(float)).astype(float)


def _worst_mistakes(table: pd.DataFrame, classes: Sequence[str]) -> np.ndarray:
    """The most confident wrong answers: at most two a patient, and taking the classes in turn."""
    truth, probabilities, _ = metrics.unpack(table, classes)
    wrong = table[["patient", "truth"]].assign(confidence=probabilities.max(axis=1))
    wrong = wrong[probabilities.argmax(axis=1) != truth]
    wrong = wrong.sort_values("confidence", ascending=False).groupby("patient").head(2)
    return wrong.groupby("truth").cumcount().sort_values(kind="stable").index[:MISTAKES].to_numpy(int)
