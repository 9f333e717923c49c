"""How a task is scored: what each fold hands in, and what the folds come to together."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from common.data.samples import Samples
from common.data.splits import Split
from common.files import read_arrays, to_json, write_arrays
from common.recipes import Recipe

PARTS = ("train", "validation", "test")


@dataclass(frozen=True, eq=False)
class Outcome:
    """A model's answers on one split's test set."""

    arrays: dict[str, np.ndarray]
    details: dict[str, Any] = field(default_factory=dict)  # plain values, such as the history and what was chosen

    def write(self, path: Path) -> None:
        write_arrays(path, self.arrays | {"details": to_json(self.details)})

    @classmethod
    def read(cls, path: Path) -> Outcome:
        arrays = read_arrays(path)
        details = json.loads(str(arrays.pop("details")))
        return cls(arrays, details)


@dataclass(frozen=True, eq=False)
class Scores:
    predictions: pd.DataFrame  # a row per test sample, for `predictions.csv`
    figures: dict[str, Any]  # for `metrics.json`
    pictures: dict[str, np.ndarray] = field(default_factory=dict)  # for `pictures.npz`
    threshold: float | None = None  # the operating point that the run's models answer with
    other_predictions: pd.DataFrame | None = None  # of samples whose label fits several classes


@dataclass(frozen=True, eq=False)
class Scorer[R: Recipe](ABC):
    """The half of a task that a run folder needs: a recipe, its samples, and how answers become figures."""

    recipe: R
    samples: Samples

    @abstractmethod
    def score(self, splits: Sequence[Split], outcomes: Sequence[Outcome]) -> Scores:
        """Pooled over the splits, each with its outcome."""

    @property
    def notes(self) -> list[str]:
        """What every result must say."""
        return list(self.samples.notes)

    @property
    def positive_classes(self) -> list[str]:
        """Classes that together make the finding for sensitivity and specificity, if there is one."""
        return []

    def patients(self, split: Split) -> dict[str, list[str]]:
        """Who is in each of a split's `PARTS`."""
        return {part: sorted(set(self.samples.table["patient"].iloc[getattr(split, part)])) for part in PARTS}

    def test_only(self) -> Split:
        """The split in which a frozen model is tested on everything."""
        nothing, known = np.empty(0, int), self.samples.labels >= 0
        return Split("1", nothing, nothing, np.flatnonzero(known), classless=np.flatnonzero(~known))
