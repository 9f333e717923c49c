"""From data and recipes to their tasks."""

from collections.abc import Sequence
from pathlib import Path

from breastus.classifier.region_task import RegionTask
from breastus.classifier.tasks import FeaturesTask
from breastus.data.dataset import read_data_set
from breastus.locating.views import FINDER
from breastus.recipes import BreastRecipe
from common.evaluation import frozen
from common.networks.trained import BUILTIN, TrainedModel
from common.training.task import Task


def prepare(
    data: Path,
    recipes: Sequence[BreastRecipe],
    model: TrainedModel[BreastRecipe] | None = None,
    keep: Sequence[str] = (),
) -> list[Task[BreastRecipe]]:
    """To test a trained `model`; without one, the classes come from the data."""
    tasks: list[Task[BreastRecipe]] = []
    for recipe in recipes:
        kind = FeaturesTask if recipe.network == "features" else RegionTask
        samples, lesions = read_data_set(data, recipe, model, keep)
        if model and "nothing" in lesions.markings and FINDER not in model.companions:
            frozen.require_unseen(TrainedModel.open(BUILTIN, BreastRecipe), samples)  # whose finder it will use
        tasks.append(kind(recipe, samples, lesions))
    return tasks
