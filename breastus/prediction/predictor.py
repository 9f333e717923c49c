"""A trained run's answer for new lesions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from breastus.data import layouts
from breastus.data.dataset import sample_ids
from breastus.lesions.regions import Box, Lesion, centre, lesion_of_row, read_lesion
from breastus.recipes import BreastRecipe
from common import console
from common.errors import InputError, require_no_problems
from common.files import file_name, write_bytes
from common.loaders.manifests import Manifest, open_manifest
from common.report.style import encoded
from common.runs import Run
from common.training.one_fold import joint_threshold

MOST_COLOUR = 0.25  # of the region; calipers and text take far less


@dataclass(frozen=True, eq=False)
class View:
    """What the networks need of one image."""

    region: np.ndarray
    measures: np.ndarray
    objection: str  # why it is plainly no B-mode image, if so


class Predictor:
    """Loads a run once. A cross-validation's folds answer as an ensemble."""

    def __init__(self, run: str | Path) -> None:
        self.run = Run.open(run, "breastus")
        self.recipe = self.run.recipe(BreastRecipe)
        self._files = self.run.model_files

    @cached_property
    def _members(self) -> list[tuple[Any, Any, dict[str, Any]]]:
        from breastus.classifier import novelty
        from common.networks import models

        members = []
        for file in self._files:
            model, about = models.load(file, self.recipe.precision)
            about["novelty"] = {key: np.array(value) for key, value in about["novelty"].items()}
            members.append((model, models.part(model.input, [model.output, novelty.textures(model)]), about))
        return members

    @cached_property
    def _heaters(self) -> list[Any]:
        from breastus.classifier.networks import branches
        from breastus.prediction.explain import grad_cam

        return [grad_cam(branch) for model, _, _ in self._members for branch in branches(model)]

    def view(self, lesion: Lesion) -> View:
        picture, size = lesion.picture, self.recipe.input_px
        region, objection = centre(lesion.region(self.recipe), size), ""
        if picture.modality not in (None, "", "US", "OT"):
            objection = f"a {picture.modality} image, not ultrasound"
        elif (
            picture.coloured is not None
            and centre(lesion.region(self.recipe, picture.coloured), size).mean() > MOST_COLOUR
        ):
            objection = "in colour, not B-mode ultrasound"
        elif region.std() < 2:
            objection = "blank"
        return View(region, lesion.measures(), objection)

    def __call__(self, *lesions: Lesion) -> dict[str, Any]:
        """The answer for one lesion, from one or more views of it."""
        return self.answer([self.view(lesion) for lesion in lesions])

    def answer(self, views: Sequence[View]) -> dict[str, Any]:
        """The mean over the views. If any is unlike the training data there is no answer, and `flag` says why."""
        classes = self.run.classes
        scored, objections = zip(*map(self._scored, views), strict=True)
        flag = next(filter(None, objections), "")
        probabilities = np.mean(scored, axis=0, dtype=float) * (np.nan if flag else 1)
        answer: dict[str, Any] = {"prediction": None if flag else classes[probabilities.argmax()]}
        answer |= {f"p_{name}": float(p) for name, p in zip(classes, probabilities, strict=True)}
        if (malignant := np.isin(classes, self.run.info["positive_classes"])).any():
            answer["malignancy"] = likelihood = float(probabilities[malignant].sum())
            answer["threshold"] = threshold = joint_threshold([about for _, _, about in self._members])
            answer["suspicious"] = None if flag or threshold is None else likelihood >= threshold
        return answer | {"unfamiliar": bool(flag), "flag": flag, "synthetic": self.run.info["synthetic"]}

    def _scored(self, view: View) -> tuple[np.ndarray, str]:
        from breastus.classifier import networks, novelty

        images = np.stack([view.region, view.region[:, ::-1]][: 1 + self.recipe.mirror_average])
        probabilities, strangeness = [], []
        for model, both, about in self._members:
            own, textures = both.predict_on_batch(
                networks.inputs(model, images, np.tile(view.measures, (len(images), 1)))
            )
            probabilities.append(own.mean(axis=0))
            strangeness.append(novelty.strangeness(about["novelty"], textures[0]))
        return np.mean(probabilities, axis=0), view.objection or "unlike the training images" * bool(
            np.mean(strangeness) > 1
        )

    def heat_map(self, view: View, answer: dict[str, Any]) -> np.ndarray:
        """A BGR picture of a view with the Grad-CAM of its answer."""
        from breastus.prediction.explain import picture

        footer = "Synthetic model. " * answer["synthetic"] + "For research; not a medical device."
        if answer["unfamiliar"]:
            return picture(view.region, None, [f"No answer: {answer['flag']}", footer])
        name = answer["prediction"]
        heat = np.mean([heater(view.region, self.run.classes.index(name)) for heater in self._heaters], axis=0)
        caption = f"{name} {answer[f'p_{name}']:.0%}"
        if "malignancy" in answer and name != "malignant":
            caption += f", likelihood of malignancy {answer['malignancy']:.0%}"
        return picture(view.region, heat, [caption, footer])


def predict(
    run: str | Path,
    images: str | Path | Sequence[str | Path],
    *,
    boxes: Sequence[Box] = (),
    masks: Sequence[str | Path] = (),
    frame: int | None = None,
    combine: bool = False,
    heatmaps: str | Path | None = None,
) -> pd.DataFrame:
    """A row per image, or with `combine` per lesion. `images` may instead be one manifest or data set folder."""
    predictor = Predictor(run)
    paths = [Path(images)] if isinstance(images, str | Path) else [Path(image) for image in images]
    if len(paths) == 1 and (paths[0].is_dir() or paths[0].suffix.lower() in (".csv", ".xlsx")):
        if boxes or masks or frame:
            raise InputError("a manifest gives its own boxes, masks and frames. Leave those options out.")
        manifest = open_manifest(paths[0], ["image", *["lesion"] * combine], layouts.PUBLISHED)
        views = manifest.read_each(lambda row: predictor.view(lesion_of_row(manifest, row)))
        require_no_problems(manifest.name, manifest.problems)
    else:
        for option, given in (("--box", boxes), ("--mask", masks)):
            if given and (len(given) != len(paths) or (boxes and masks)):
                raise InputError(
                    f"there are {len(paths)} images and {len(given)} {option}. Give each one box or one mask."
                )
        manifest = Manifest(
            Path(), pd.DataFrame({"image": list(map(str, paths)), "lesion": "1"}, range(1, len(paths) + 1))
        )
        views = {
            at + 1: predictor.view(read_lesion(path, masks[at] if masks else None, boxes[at] if boxes else None, frame))
            for at, path in enumerate(paths)
        }

    ids, rows = sample_ids(manifest), manifest.rows
    keys = ids
    if combine:
        if "lesion" not in rows:
            raise InputError("--combine needs a manifest with a lesion column, naming each image's lesion.")
        keys = (rows.get("patient", "") + "\n" + rows["lesion"]).where(rows["lesion"] != "", ids)
    groups, answers = ids.groupby(keys, sort=False), []
    for _, own in console.track(groups, "Predicting", groups.ngroups):
        answer = predictor.answer([views[number] for number in own.index])
        patient = {"patient": rows.loc[own.index[0], "patient"]} if "patient" in rows else {}
        answers.append({"id": "+".join(own)} | patient | answer)
        for number, name in own.items() if heatmaps else ():
            target = Path(heatmaps or "") / f"{file_name(name)}-heatmap.png"
            write_bytes(target, encoded(predictor.heat_map(views[number], answer)))
    return pd.DataFrame(answers)
