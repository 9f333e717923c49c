from dataclasses import replace

import numpy as np
import pytest

from common.networks.trained import TrainedModel
from common.training import cross_validation
from lungild import phantom
from lungild.builtin import lung_painting
from lungild.builtin.lung_augmentation import SHAPE, augmented
from lungild.builtin.lung_rules import aerated_lungs
from lungild.builtin.lung_slices import LungSlice
from lungild.builtin.lung_task import SegmenterTask
from lungild.lungs.recipe import SEGMENTER, SegmenterRecipe
from tests.builders import dice


@pytest.fixture(scope="module")
def healthy():
    """A slice with the trachea, at 1 mm."""
    scan, lungs, _ = phantom.chest(np.random.default_rng(0), [], 3, 340)
    return LungSlice("tcga", "a", "a", scan.hu[2], lungs[2], (170, 170))


def test_the_rules_find_aerated_lung_without_the_trachea(healthy):
    found = aerated_lungs(healthy.hu)
    assert min(dice(found == side, healthy.labels == side) for side in (1, 2)) > 0.98
    assert not found[(healthy.labels == 0) & (healthy.hu < -950)].any()


@pytest.mark.parametrize("seed", range(8))
def test_painted_disease_stays_lung_and_painted_fluid_does_not(healthy, seed):
    before, lungs = healthy.hu[::2, ::2].astype(np.float32), healthy.labels[::2, ::2]
    for painter in (lung_painting.consolidation, lung_painting.mass, lung_painting.effusion):
        hu, labels = before.copy(), lungs.copy()
        painter(hu, labels, 1, np.random.default_rng(seed))
        assert np.array_equal(hu[:, 85:], before[:, 85:])  # the left side
        assert (hu - before > 600).sum() > 10
        lost = labels != lungs
        if painter is lung_painting.effusion:
            assert abs(np.median(hu[lost])) < 30 and np.nonzero(lost)[0].mean() > np.nonzero(lungs)[0].mean()
        else:
            assert not lost.any()


def test_augmented_slices_keep_the_right_lung_on_the_left_of_the_picture(healthy):
    rng = np.random.default_rng(0)
    for _ in range(60):
        hu, labels = augmented(healthy, rng, aorta_share=0.5)
        assert hu.shape == labels.shape == SHAPE and np.isfinite(hu).all()
        if (labels == 1).any() and (labels == 2).any():
            assert np.nonzero(labels == 1)[1].mean() < np.nonzero(labels == 2)[1].mean()


def test_the_task_trains_into_a_run_folder(healthy, tmp_path):
    empty = replace(healthy, hu=np.where(healthy.labels, 40, healthy.hu), labels=0 * healthy.labels)
    slices = [
        replace(one, patient=name, name=f"{name}{n}") for name in "abcd" for n, one in enumerate((healthy, empty))
    ]
    recipe = replace(SEGMENTER, epochs=1, epoch_size=4, batch_size=2, unet_width=2)
    task = SegmenterTask.of(recipe, slices, {"c": "val", "d": "test"})
    (run,) = cross_validation.fit({tmp_path / "run": task}, folds=None, seed=0)
    assert [run.info["splits"][0][part] for part in ("train", "validation", "test")] == [["a", "b"], ["c"], ["d"]]
    assert list(run.metrics["dice"]) == ["no_lung", "right_lung", "left_lung"]
    assert TrainedModel.open(run, SegmenterRecipe).recipe == recipe


def test_a_continued_task_starts_from_the_models_weights(healthy):
    model = TrainedModel.open("builtin", SegmenterRecipe)
    task = SegmenterTask.of(SEGMENTER, [healthy], {})
    continued = task.continued(model, SEGMENTER)
    assert continued.samples.fingerprint != task.samples.fingerprint
    assert all(map(np.array_equal, continued.network().get_weights(), model.networks[0].get_weights(), strict=True))
