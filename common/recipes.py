"""The settings that every run has, changing them by name, and describing them for a methods text."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

from common.errors import InputError, unknown

Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
STRICT = ConfigDict(allow_inf_nan=False, extra="forbid")


class Paper(NamedTuple):
    citation: str
    figures: str  # what it reports, for context


class Finding(NamedTuple):
    """The words for what a run's positive classes have in common, and for what is done about it."""

    name: str = "disease"  # as in "risk of …"
    case: str = "disease"  # as in "patients with …"
    cases: str = "cases"
    action: str = "treatment"
    actions: str = "treatments"


@dataclass(frozen=True, kw_only=True, config=STRICT)
class Recipe:
    """Every setting of a run. Each application has a subclass, registered under the entry point `imaging.recipes`."""

    APPLICATION: ClassVar[str]  # its name in that entry point
    SAMPLE_NOUN: ClassVar[str]  # in the plural
    FINDING: ClassVar[Finding] = Finding()
    REPORT_PARTS: ClassVar[str] = ""  # as "module:function", which gives a run's further parts of the report
    # What decides the samples and their splits, so that all rows of a study must share it.
    SPLIT_SETTINGS: ClassVar[tuple[str, ...]] = ("fold_by", "validation_share")
    ADAPTABLE: ClassVar[tuple[str, ...]] = ()  # besides the schedule and those, what fine-tuning may change
    SOURCE: ClassVar[Paper | None] = None
    BUILTIN: ClassVar[Path | None] = None  # the model file that the word `builtin` stands for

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
    fold_by: str = ""  # a kept column, such as device, whose values are left out in turn
    precision: Literal["auto", "float32"] = "auto"
    fine_tuned: bool = False  # from another model, by `--from`

    @property
    def shares_patients(self) -> bool:
        """Whether samples are split at random, so that a patient may be in both training and test."""
        return False

    @property
    def trainings(self) -> int:
        """How many networks a fold trains."""
        return 1

    @property
    def labels_pixels(self) -> bool:
        """Whether its network gives a map, and not one answer for a sample."""
        return False

    @property
    def flip(self) -> tuple[int, ...]:
        """The axes of (sample, row, column, channel) along which a second view is flipped, to average with."""
        return ()

    def idle_settings(self) -> set[str]:
        """The settings that have no effect, given the others."""
        return {"per_class"} if self.epoch_size else set()

    def all_settings_but(self, *names: str) -> set[str]:
        return {field.name for field in dataclasses.fields(self)} - set(names)

    def pretrained(self) -> list[str]:
        """The sources of the weights that its networks start from."""
        loaded = self.weights and not self.fine_tuned and "weights" not in self.idle_settings()
        return [self.weights] if loaded else []

    def fine_tuning(self) -> tuple[Recipe, dict[str, Any]]:
        """The recipe whose schedule fine-tunes a model of this one, and further changes for that."""
        return self, {}

    def nearest_class(self, name: str, classes: Sequence[str]) -> str | None:
        """Which of a trained model's `classes` a class starts from in fine-tuning, if any."""
        return name if name in classes else None

    def model_phrase(self) -> str:
        """What one fold's model is, to follow "The model was"."""
        raise NotImplementedError

    def as_variant(self, phrase: str, original: Recipe, settings: Collection[str]) -> str:
        """The phrase for `original`'s network, saying which of these settings differ from it."""
        changes = [f"{key} {getattr(self, key)}" for key in settings if getattr(self, key) != getattr(original, key)]
        return f"a variant ({', '.join(changes)}) of {phrase}" if changes else phrase

    def training_sentences(self, info: Mapping[str, Any]) -> list[str]:
        """What the training did beyond these shared settings, given the run's `run.json`."""
        return []


def recipe_class(application: str) -> type[Recipe]:
    registered = entry_points(group="imaging.recipes")
    if application not in registered.names:
        raise unknown("application", application, sorted(registered.names))
    return registered[application].load()


def choose[R: Recipe](recipes: Mapping[str, R], name: str, settings: Mapping[str, Any] | None = None) -> R:
    if name not in recipes:
        raise unknown("recipe", name, recipes)
    return changed(recipes[name], settings or {})


def changed[R: Recipe](recipe: R, settings: Mapping[str, Any]) -> R:
    """A copy with some settings replaced. Values may be text, as typed after `--set`."""
    known = [field.name for field in dataclasses.fields(recipe) if field.name not in ("name", "fine_tuned")]
    for key in settings:
        if key not in known:
            raise unknown("setting", key, known)
    values: dict[str, Any] = {key: str(value) if isinstance(value, Path) else value for key, value in settings.items()}
    try:
        return dataclasses.replace(recipe, **values)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"setting {fault['loc'][0]} cannot be {fault['input']!r}. {fault['msg']}.") from None


def require_effect(key: str, base: Recipe, results: Collection[Recipe]) -> None:
    """Refuse a change to `base` that does nothing in any of the recipes that it led to."""
    if not results or any(key not in recipe.idle_settings() for recipe in results):
        return
    recipe = next(iter(results))
    if getattr(recipe, key) not in (getattr(base, key), defaults(base).get(key)):
        raise InputError(
            f"setting {key} has no effect with these settings, whose model is {recipe.model_phrase()}. Leave it out."
        )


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
