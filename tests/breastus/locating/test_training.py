"""`best` with a finder of its own, from random weights and for a few steps on phantoms."""

import numpy as np
import pytest

from breastus import api
from breastus.classifier.preparing import prepare
from breastus.locating import views
from breastus.locating.training import Outlining, Searching
from breastus.phantom import write_phantoms
from breastus.recipes import BEST, BreastRecipe
from common.networks.trained import TrainedModel
from common.recipes import changed
from tests.builders import manifest_of, saved

TINY = {"weights": "", "partner_weights": "", "input_px": 32, "epochs": 1, "epoch_size": 16, "batch_size": 8}


def test_a_view_and_its_inverse_keep_the_place():
    image = np.zeros((300, 400), np.uint8)
    image[100:160, 50:250] = 255
    matrix = views.view_matrix((50, 100, 200, 60), 96, 1.6)
    view = views.warped(image, matrix, 96)
    assert view[19:77, 19:77].min() == 255 and np.count_nonzero(view > 127) == 60 * 60
    assert np.count_nonzero((views.unwarped(view, matrix, image.shape) > 127) != (image > 0)) < 8


def test_masks_follow_their_images_and_test_patients_are_never_drawn(breast_data):
    (task,) = prepare(breast_data, [changed(BEST, {"finder": True, "epoch_size": 32})])
    split, scenes = task.splits(3, 0)[0], task.lesions.scenes
    for index, scene in enumerate(scenes):
        scene.grey[:] = 100 * scene.mask([scene.outline]) * (index in split.train)
    keys, cancers = list(task.samples.table["id"]), task.lesions.sides == "malignant"
    for learner in (Outlining(task.recipe, scenes), Searching(task.recipe, scenes, keys, task.samples.groups, cancers)):
        images, masks = next(learner.feed(split, 0).batches(32, np.random.default_rng(0)))
        inside = [image[mask > 0.9].mean() for image, mask in zip(images, masks, strict=True) if mask.max() > 0.9]
        assert len(inside) > 24 and min(inside) > 40 and images[masks < 0.1].mean() < 5


@pytest.mark.parametrize("marking", ["mask", "box"])
def test_the_outliner_and_the_finder_stay_with_the_model(breast_data, tmp_path, marking):
    table = manifest_of(breast_data)[:32]
    if marking == "box":
        table = table.drop(columns="mask").assign(x=110, y=70, width=100, height=90)
    run = api.train(
        saved(table, tmp_path), tmp_path / "run", recipe="best", settings=TINY | {"finder": marking == "mask"}
    )
    source = TrainedModel.open(run, BreastRecipe)
    assert set(source.companions) == ({"outliner", "finder"} if marking == "mask" else {"outliner"})
    assert ("dice" in run.metrics["further"]) == source.abouts[0]["companions"]["learned_masks"] == (marking == "mask")
    if marking == "mask":
        site = write_phantoms(tmp_path / "site", patients=12, seed=3)
        tuned = api.train(site, tmp_path / "tuned", start_from=run, settings={"epochs": 1, "epoch_size": 32})
        exported = TrainedModel.open(api.export(tuned, tmp_path / "model.keras"), BreastRecipe)
        assert exported.companions == source.companions and exported.abouts[0]["companions"]["learned_masks"]
