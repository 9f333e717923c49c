"""Starting from a trained model: its recipe on a short schedule, and its networks with new heads."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from common import recipes
from common.errors import InputError
from common.networks.trained import TrainedModel
from common.recipes import Recipe

if TYPE_CHECKING:
    from keras import Model

# Of the settings that every recipe has, these are part of a trained network. The others are its schedule.
_OF_NETWORK = ("name", "fine_tuned", "weights", "dropout", "loss")
SCHEDULE = tuple(field.name for field in dataclasses.fields(Recipe) if field.name not in _OF_NETWORK)


def recipe_for[R: Recipe](source: R, settings: Mapping[str, Any]) -> R:
    """The source's network and preprocessing, on its application's fine-tuning schedule, with the user's changes."""
    schedule, adjustments = source.fine_tuning()
    start = {key: getattr(schedule, key) for key in SCHEDULE} | adjustments
    base = dataclasses.replace(source, fine_tuned=True, **start)
    recipe = recipes.changed(base, settings)
    free = {*SCHEDULE, *source.SPLIT_SETTINGS, *source.ADAPTABLE}
    for key in settings:
        if key not in free and getattr(recipe, key) != getattr(base, key):
            raise InputError(f"setting {key} belongs to the model that --from names, and cannot change. Leave it out.")
        recipes.require_effect(key, base, [recipe])
    return recipe


@dataclass(frozen=True)
class Start:
    """One member of a trained model, for one fold to go on from."""

    model: TrainedModel[Any]
    member: int

    def network(self, classes: Sequence[str], partner: bool) -> Model:
        """A fresh copy of its first network, or of that one's partner. Classes that it knows keep their weights."""
        from common.networks import graphs

        member = self.model.in_float32()[self.member]
        nearest = [self.model.recipe.nearest_class(name, self.model.classes) for name in classes]
        known = [self.model.classes.index(name) if name else None for name in nearest]
        return graphs.with_new_head(member, graphs.heads(member)[1 if partner else 0], known)
