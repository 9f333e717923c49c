"""From data and recipes to their tasks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from common.errors import InputError
from common.networks.trained import TrainedModel
from common.training.task import Task
from lungild.data.dataset import read_tissue
from lungild.patterns.patch_task import PatchTask
from lungild.patterns.pixel_task import PixelTask
from lungild.patterns.tasks import HandcraftedTask, TissueTask
from lungild.recipes import BASELINES, LungRecipe


def prepare(
    data: Path, recipes: Sequence[LungRecipe], model: TrainedModel[LungRecipe] | None = None, keep: Sequence[str] = ()
) -> list[Task[LungRecipe]]:
    """The classes are the trained `model`'s; without one they come from the data."""
    if model:  # a frozen model on other data, however its own was split
        recipes = [replace(recipe, split="patient") for recipe in recipes]
    kinds = [_kind_of_task(recipe) for recipe in recipes]
    samples, tissue = read_tissue(data, model.classes if model else None, keep)
    return [kind(recipe, samples, tissue) for kind, recipe in zip(kinds, recipes, strict=True)]


def _kind_of_task(recipe: LungRecipe) -> type[TissueTask]:
    if recipe.network != "unet":
        return HandcraftedTask if recipe.network in BASELINES else PatchTask
    if recipe.split == "patch":
        raise InputError(
            "split=patch cannot be used with the U-Net, which would train on the test patches' pixels. "
            "Leave it out, or use the recipe fast or paper."
        )
    return PixelTask
