"""From data and recipes to their tasks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from breastus.classifier.region_task import RegionTask
from breastus.classifier.tasks import FeaturesTask
from breastus.data.dataset import read_lesions
from breastus.recipes import BreastRecipe
from common.networks.trained import TrainedModel
from common.training.task import Task


def prepare(
    data: Path,
    recipes: Sequence[BreastRecipe],
    model: TrainedModel[BreastRecipe] | None = None,
    keep: Sequence[str] = (),
) -> list[Task[BreastRecipe]]:
    """The classes are the trained `model`'s; without one they come from the data."""
    tasks: list[Task[BreastRecipe]] = []
    for recipe in recipes:
        kind = FeaturesTask if recipe.network == "features" else RegionTask
        samples, lesions = read_lesions(data, recipe, model.classes if model else None, keep)
        if model and model.positive_classes:  # its threshold is for these, whatever this data says of them
            lesions = replace(lesions, malignant_classes=list(model.positive_classes))
        tasks.append(kind(recipe, samples, lesions))
    return tasks
