"""The settings that every run has, and changing them by name."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

from common.errors import InputError, unknown

Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
STRICT = ConfigDict(allow_inf_nan=False, extra="forbid")


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Recipe:
    name: str
    epochs: Count  # at most
    batch_size: Count
    epoch_size: Annotated[int, Field(ge=0)] = 0  # augmented samples per epoch; 0 leaves it to `per_class`
    per_class: Annotated[int, Field(ge=0)] = 0  # the same, per class on average; 0 leaves it to the data
    learning_rate: Positive = 1e-3
    schedule: Literal["constant", "one_cycle"] = "constant"
    optimizer: Literal["adam", "sgd", "adagrad"] = "adam"
    weight_decay: Amount = 0
    loss: Literal["cross_entropy", "mse", "cross_entropy_and_dice"] = "cross_entropy"
    dropout: Share = 0.5
    monitor: Literal["f_avg", "loss"] = "f_avg"  # on the validation set
    patience: Count = 200
    least_gain: Amount = 0  # relative
    balance: Annotated[float, Field(ge=0, le=1)] = 1  # 0 keeps the data's class shares, 1 makes them equal
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    calibrate: bool = False
    weights: str = ""  # pretrained: a Hugging Face name, a folder or a safetensors file
    fold_by: str = ""  # a subgroup column, such as device, whose values are left out in turn
    precision: Literal["auto", "float32"] = "auto"


R = TypeVar("R", bound=Recipe)


def choose(recipes: Mapping[str, R], name: str, settings: Mapping[str, Any] | None = None) -> R:
    if name not in recipes:
        raise unknown("recipe", name, recipes)
    return changed(recipes[name], settings or {})


def changed(recipe: R, settings: Mapping[str, Any]) -> R:
    """A copy with some settings replaced. Values may be text, as typed after `--set`."""
    known = [field.name for field in dataclasses.fields(recipe) if field.name != "name"]
    for key in settings:
        if key not in known:
            raise unknown("setting", key, known)
    try:
        return dataclasses.replace(recipe, **settings)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"setting {fault['loc'][0]} cannot be {fault['input']!r}. {fault['msg']}.") from None


def defaults(recipe: Recipe) -> dict[str, Any]:
    """What a run did about the settings that came after it was made."""
    return {
        field.name: field.default for field in dataclasses.fields(recipe) if field.default is not dataclasses.MISSING
    }


def stored(recipe: Recipe) -> dict[str, Any]:
    """For a run's files, which get shared: a path of this computer is cut to its last two parts."""
    return {
        key: "/".join(Path(value).parts[-2:]) if isinstance(value, str) and Path(value).is_absolute() else value
        for key, value in dataclasses.asdict(recipe).items()
    }
