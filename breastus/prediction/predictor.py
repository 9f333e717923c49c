"""A trained model's answer for one lesion."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from breastus.lesions.regions import Lesion, centre
from breastus.recipes import BreastRecipe
from common.arguments import Location
from common.errors import InputError
from common.networks import inference
from common.networks.trained import TrainedModel

MOST_COLOUR = 0.25  # of the region; calipers and text take far less


@dataclass(frozen=True, eq=False)
class View:
    """What the networks need of one image."""

    region: np.ndarray
    measures: np.ndarray
    objection: str  # why it is plainly no B-mode image, if so


class Predictor:
    """Answers for one lesion at a time, loading the model once. A cross-validation's folds answer as an ensemble.

    Args:
        run: A `Run`, a run folder or a model file.
    """

    def __init__(self, run: Location) -> None:
        self.model = TrainedModel.open(run, BreastRecipe)

    @cached_property
    def _members(self) -> list[tuple[Any, dict[str, np.ndarray]]]:
        """Each network with its textures as a second output, and the training images' spread of those."""
        from breastus.classifier import novelty
        from common.networks import graphs

        return [
            (
                graphs.submodel(network.input, [network.output, novelty.textures(network)]),
                {key: np.array(value) for key, value in about["novelty"].items()},
            )
            for network, about in zip(self.model.networks, self.model.abouts, strict=True)
        ]

    @cached_property
    def _grad_cams(self) -> list[Any]:
        from breastus.classifier.networks import branches
        from breastus.prediction.explain import grad_cam

        return [grad_cam(branch) for network in self.model.networks for branch in branches(network)]

    def __call__(self, *lesions: Lesion) -> dict[str, Any]:
        """The answer for one lesion.

        Args:
            lesions: One or more views of it, each from `read_lesion`.

        Returns:
            The columns of `predict`, without `id`.
        """
        if not lesions or not all(isinstance(lesion, Lesion) for lesion in lesions):
            raise InputError("a Predictor takes one or more results of read_lesion(image, mask=, box=).")
        return self.answer([self.view(lesion) for lesion in lesions])

    def view(self, lesion: Lesion) -> View:
        picture, recipe = lesion.picture, self.model.recipe
        region, objection = centre(lesion.region(recipe), recipe.input_px), ""
        coloured = picture.coloured is not None and (
            centre(lesion.region(recipe, picture.coloured), recipe.input_px).mean() > MOST_COLOUR
        )
        if picture.modality not in (None, "", "US", "OT"):
            objection = f"a {picture.modality} image, not ultrasound"
        elif coloured:
            objection = "in colour, not B-mode ultrasound"
        elif region.std() < 2:
            objection = "blank"
        return View(region, lesion.measures(), objection)

    def answer(self, views: Sequence[View]) -> dict[str, Any]:
        """The mean over the views. If any is unlike the training data there is no answer, and `flag` says why."""
        model = self.model
        of_views, objections = zip(*map(self._scored, views), strict=True)
        flag = next(filter(None, objections), "")
        probabilities = np.full(len(model.classes), np.nan) if flag else np.mean(of_views, axis=0, dtype=float)
        answer: dict[str, Any] = {"prediction": None if flag else model.classes[probabilities.argmax()]}
        answer |= {f"p_{name}": float(p) for name, p in zip(model.classes, probabilities, strict=True)}
        if model.positive_classes:
            likelihood = float(probabilities[np.isin(model.classes, model.positive_classes)].sum())
            suspicious = None if flag or model.threshold is None else likelihood >= model.threshold
            answer |= {"malignancy": likelihood, "threshold": model.threshold, "suspicious": suspicious}
        return answer | {"unfamiliar": bool(flag), "flag": flag, "synthetic": model.synthetic}

    def _scored(self, view: View) -> tuple[np.ndarray, str]:
        """The probabilities, and any objection to the view."""
        from breastus.classifier import networks, novelty

        flip = self.model.recipe.flip
        probabilities, strangeness = [], []
        for network, familiar in self._members:
            batch = networks.inputs(network, view.region[None], view.measures[None])
            of_views, textures = network.predict_on_batch(inference.with_flipped(batch, flip))
            probabilities.append(inference.mean_of_views(of_views, flip)[0])
            strangeness.append(novelty.strangeness(familiar, textures[0]))
        unfamiliar = "unlike the training images" if np.mean(strangeness) > 1 else ""
        return np.mean(probabilities, axis=0), view.objection or unfamiliar

    def heat_map(self, view: View, answer: dict[str, Any]) -> np.ndarray:
        """A BGR picture of a view with the Grad-CAM of its answer."""
        from breastus.prediction.explain import picture

        footer = "For research; not a medical device."
        if answer["synthetic"]:
            footer = f"Synthetic model. {footer}"
        if answer["unfamiliar"]:
            return picture(view.region, None, [f"No answer: {answer['flag']}", footer])
        name = answer["prediction"]
        label = self.model.classes.index(name)
        heat = np.mean([grad_cam(view.region, label) for grad_cam in self._grad_cams], axis=0)
        caption = f"{name} {answer[f'p_{name}']:.0%}"
        if "malignancy" in answer and name != "malignant":
            caption += f", likelihood of malignancy {answer['malignancy']:.0%}"
        return picture(view.region, heat, [caption, footer])
