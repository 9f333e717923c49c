"""From data and recipes to their tasks."""

from collections.abc import Sequence
from pathlib import Path

from breastus.classifier.region_task import RegionTask
from breastus.classifier.tasks import FeaturesTask
from breastus.data.dataset import read_lesions
from breastus.recipes import BreastRecipe
from common.training.task import Task


def prepare(
    data: Path, recipes: Sequence[BreastRecipe], classes: tuple[str, ...] | None = None, keep: Sequence[str] = ()
) -> list[Task[BreastRecipe]]:
    """`classes` are a trained model's; without them they come from the data."""
    tasks: list[Task[BreastRecipe]] = []
    for recipe in recipes:
        kind = FeaturesTask if recipe.network == "features" else RegionTask
        tasks.append(kind(recipe, *read_lesions(data, recipe, classes, keep)))
    return tasks
